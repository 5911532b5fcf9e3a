//! Carries out the guest's trapped accesses to memory, ports and model-specific registers.

use falsework_vmm_guest::{
    instruction::{self, Access, MAX_BYTES, Operand, Transfer},
    ipi::Ipi,
    msr,
    paging::{self, PAGE_BYTES},
};

use super::{Core, RAX, RCX, RDI, RDX, RSI};
use crate::{
    console::say,
    cpu::{
        apic,
        instructions::{Refused, try_read_msr, try_write_msr},
        state::{FLAGS_DOWNWARD, State},
    },
};

/// The most that one exit does of a repeated string instruction, which then runs again for the rest.
const MOST_REPEATS: u64 = 256;

/// An IN or OUT instruction, or one of their string forms.
#[derive(Clone, Copy)]
pub struct PortAccess {
    pub port: u16,
    pub bytes: usize,
    pub is_read: bool,
    pub is_string: bool,
    pub is_repeated: bool,
}

/// Has the decoder build its tables now. Exits on other CPUs must not allocate, since an INIT
/// could leave the heap locked.
pub fn prepare_decoder() {
    instruction::decode(&[], 64, &[0; _]);
}

impl Core {
    /// Not every CPU helps with decoding, so the VMM reads the instruction itself. Returns its length.
    pub fn access_memory(&mut self, guest: &State, address: u64) -> Result<usize, Refused> {
        let Some(Access {
            length,
            bytes,
            transfer,
        }) = self.decode(guest)
        else {
            say!(
                "the instruction at {:#x} reaches {address:#x} in a way that the VMM does not know",
                guest.rip
            );
            return Err(Refused);
        };
        match transfer {
            Transfer::Load(into) => {
                into.set(&mut self.registers, self.machine.read(address, bytes))
            }
            Transfer::Store(value) => self.machine.write(self.cpu, address, bytes, value),
        }
        Ok(length)
    }

    fn translate(&self, guest: &State, linear: u64) -> Option<u64> {
        paging::translate(guest.cr3, guest.paging_levels()?, linear, |address| {
            let mut entry = [0; 8];
            self.machine.layout.read_guest(address, &mut entry);
            u64::from_le_bytes(entry)
        })
    }

    fn decode(&self, guest: &State) -> Option<Access> {
        let (mut code, mut length) = ([0; MAX_BYTES], 0);
        // The second page need not be there, if the instruction ends in the first.
        while length < MAX_BYTES
            && let linear = guest.code_address().wrapping_add(length as u64)
            && let Some(physical) = self.translate(guest, linear)
        {
            let end = MAX_BYTES.min(length + (PAGE_BYTES - linear % PAGE_BYTES) as usize);
            (self.machine.layout).read_guest(physical, &mut code[length..end]);
            length = end;
        }
        instruction::decode(&code[..length], guest.code_bits(), &self.registers)
    }

    /// True if the instruction is over.
    pub fn access_port(
        &mut self,
        access: PortAccess,
        guest: impl FnOnce() -> State,
    ) -> Result<bool, Refused> {
        if access.is_string {
            return self.move_string(access, &guest());
        }
        let PortAccess { port, bytes, .. } = access;
        let operand = Operand::accumulator(bytes);
        if access.is_read {
            let value = self.machine.read_port(port, bytes);
            operand.set(&mut self.registers, value.into());
        } else {
            let value = operand.get(&self.registers);
            self.machine.write_port(port, bytes, value as u32);
        }
        Ok(true)
    }

    /// Only for a 64-bit kernel, whose buffers are mapped and whose segments are flat.
    fn move_string(&mut self, access: PortAccess, guest: &State) -> Result<bool, Refused> {
        if !guest.is_64_bit_kernel() {
            return Err(Refused);
        }
        let (PortAccess { port, bytes, .. }, layout) = (access, self.machine.layout);
        let pointer = if access.is_read { RDI } else { RSI };
        let step = match guest.flags & FLAGS_DOWNWARD {
            0 => bytes as u64,
            _ => (bytes as u64).wrapping_neg(),
        };
        let count = match access.is_repeated {
            true => self.registers[RCX],
            false => 1,
        };
        for _ in 0..count.min(MOST_REPEATS) {
            let mut places = [0; 4];
            for (place, at) in places[..bytes].iter_mut().zip(0..) {
                let linear = self.registers[pointer].wrapping_add(at);
                *place = self.translate(guest, linear).ok_or(Refused)?;
            }
            let places = places.into_iter().take(bytes).enumerate();
            if access.is_read {
                let value = self.machine.read_port(port, bytes).to_le_bytes();
                places.for_each(|(at, place)| layout.write_guest(place, &value[at..=at]));
            } else {
                let mut value = [0; 4];
                places.for_each(|(at, place)| layout.read_guest(place, &mut value[at..=at]));
                (self.machine).write_port(port, bytes, u32::from_le_bytes(value));
            }
            self.registers[pointer] = self.registers[pointer].wrapping_add(step);
            self.registers[RCX] -= u64::from(access.is_repeated);
        }
        Ok(count <= MOST_REPEATS)
    }

    /// The number in ECX, and the value in EDX and EAX.
    pub fn numbered_value(&self) -> (u32, u64) {
        let value = self.registers[RDX] << 32 | self.registers[RAX] & u64::from(u32::MAX);
        (self.registers[RCX] as u32, value)
    }

    /// Writes a register that the CPU's virtualization does not itself depend on.
    pub fn write_msr(&self, number: u32, value: u64) -> Result<(), Refused> {
        // SAFETY: the registers that the VMM depends on are pinned, and the guest owns the rest.
        let write = |value| unsafe { try_write_msr(number, value) };
        match number {
            apic::COMMAND_MSR => {
                let with = |command| value >> 32 << 32 | u64::from(command);
                self.machine
                    .send_ipi(self.cpu, Ipi::from_x2apic(value), |command| {
                        write(with(command))
                    })
            }
            _ if msr::may_write(number, value, || try_read_msr(number).ok()) => write(value),
            _ => Err(Refused),
        }
    }
}
