//! The instructions by which a guest reads and writes a device's registers.
//!
//! Drivers reach registers through accessors that compile to plain moves, so only those are known.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind, Register};

/// The longest instruction.
pub const MAX_BYTES: usize = 15;

/// The general registers, in the order of their encoding: RAX, RCX, RDX, RBX, RSP and so on.
pub type Registers = [u64; 16];

/// A general register, or the part of one that an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    index: usize,
    shift: u32,
    bytes: usize,
}

/// Which way an access goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// The value read goes here, extended with zeros.
    Load(Operand),
    /// This is written.
    Store(u64),
}

/// One decoded access to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// The length of the instruction.
    pub length: usize,
    /// The width of the access: 1, 2, 4 or 8.
    pub bytes: usize,
    /// Its direction.
    pub transfer: Transfer,
}

/// All ones, in a value that is `bytes` wide.
pub const fn mask(bytes: usize) -> u64 {
    u64::MAX >> (64 - 8 * bytes)
}

impl Operand {
    /// AL, AX, EAX or RAX.
    pub const fn accumulator(bytes: usize) -> Self {
        Self {
            index: 0,
            shift: 0,
            bytes,
        }
    }

    /// The operand's value.
    pub fn get(self, registers: &Registers) -> u64 {
        registers[self.index] >> self.shift & mask(self.bytes)
    }

    /// Writes the operand as the CPU does: a 32-bit write clears the upper half, and a narrower
    /// one keeps the rest.
    pub fn set(self, registers: &mut Registers, value: u64) {
        let kept = match self.bytes {
            1 | 2 => registers[self.index] & !(mask(self.bytes) << self.shift),
            _ => 0,
        };
        registers[self.index] = kept | (value & mask(self.bytes)) << self.shift;
    }

    fn of(register: Register) -> Option<Self> {
        use Register::{AH, AL, AX, BH, BL, EAX, R15, R15D, R15L, R15W, RAX, SPL};
        [
            (AL, BL, 0, 0, 1),
            (AH, BH, 0, 8, 1),
            (SPL, R15L, 4, 0, 1),
            (AX, R15W, 0, 0, 2),
            (EAX, R15D, 0, 0, 4),
            (RAX, R15, 0, 0, 8),
        ]
        .into_iter()
        .find(|(first, last, ..)| (first..=last).contains(&&register))
        .map(|(first, _, index, shift, bytes)| Self {
            index: index + register as usize - first as usize,
            shift,
            bytes,
        })
    }
}

/// Decodes the instruction at the start of `code`, in a code segment of 16, 32 or 64 `bits`.
/// `None` if it is not a move between memory and a general register or a constant.
///
/// The first call builds the decoder's tables on the heap. Later ones allocate nothing.
pub fn decode(code: &[u8], bits: u32, registers: &Registers) -> Option<Access> {
    let instruction = Decoder::try_new(bits, code, DecoderOptions::AMD)
        .ok()?
        .decode();
    if !matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Movzx) {
        return None;
    }
    use iced_x86::MemorySize::{UInt8, UInt16, UInt32, UInt64};
    let bytes = match instruction.memory_size() {
        UInt8 => 1,
        UInt16 => 2,
        UInt32 => 4,
        UInt64 => 8,
        _ => return None,
    };
    let transfer = match (instruction.op0_kind(), instruction.op1_kind()) {
        (OpKind::Register, OpKind::Memory) => {
            Transfer::Load(Operand::of(instruction.op0_register())?)
        }
        (OpKind::Memory, OpKind::Register) => {
            Transfer::Store(Operand::of(instruction.op1_register())?.get(registers))
        }
        (OpKind::Memory, _) => Transfer::Store(instruction.try_immediate(1).ok()? & mask(bytes)),
        _ => return None,
    };
    Some(Access {
        length: instruction.len(),
        bytes,
        transfer,
    })
}
