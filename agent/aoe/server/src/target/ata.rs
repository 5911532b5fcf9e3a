//! ATA commands (AoE r11, section 3.1; ACS-3 for their meaning).

use std::ops::Range;

use falsework_aoe_wire::frame::{ETHERNET_BYTES, HEADER_BYTES};

use super::disk::SECTOR_BYTES;

/// Flags, feature or error, sector count, command or status, six bytes of LBA and two spare.
pub type Registers = [u8; 12];
const ERROR: usize = 1;
const COUNT: usize = 2;
const STATUS: usize = 3;

pub const DATA_OFFSET: usize = HEADER_BYTES + size_of::<Registers>();

const READY: u8 = 0x40;
const FAILED: u8 = 0x01;
/// What CHECK POWER MODE puts in the count.
const ACTIVE: u8 = 0xff;

/// Bits of the error register.
#[derive(Clone, Copy)]
pub enum Failure {
    Aborted = 0x04,
    NoSuchSector = 0x10,
    Unreadable = 0x40,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Read,
    Write,
    Flush,
    Identify,
    CheckPowerMode,
    Unknown,
}

pub fn sectors_per_frame(mtu: usize) -> u8 {
    ((ETHERNET_BYTES + mtu - DATA_OFFSET) / SECTOR_BYTES)
        .try_into()
        .unwrap_or(u8::MAX)
}

pub struct Request<'a> {
    registers: Registers,
    pub command: Command,
    pub lba: u64,
    /// What a write writes.
    pub data: &'a [u8],
}

impl<'a> Request<'a> {
    /// A request whose data, or whose reply, fits in its frame.
    pub fn parse(arguments: &'a [u8], max_sectors: u8) -> Option<Self> {
        let (&registers, rest) = arguments.split_first_chunk()?;
        let [_, _, count, code, a, b, c, d, e, f, _, _] = registers;
        let (command, lba_bits) = match code {
            0x20 => (Command::Read, 28),
            0x24 => (Command::Read, 48),
            0x30 => (Command::Write, 28),
            0x34 => (Command::Write, 48),
            0xe5 => (Command::CheckPowerMode, 0),
            0xe7 | 0xea => (Command::Flush, 0),
            0xec => (Command::Identify, 0),
            _ => (Command::Unknown, 0),
        };
        let lba = u64::from_le_bytes([a, b, c, d, e, f, 0, 0]) & ((1 << lba_bits) - 1);
        let mut request = Self {
            registers,
            command,
            lba,
            data: &[],
        };
        if command == Command::Write {
            request.data = rest.get(..request.bytes())?;
        }
        (!request.is_transfer() || (1..=max_sectors).contains(&count)).then_some(request)
    }

    fn is_transfer(&self) -> bool {
        matches!(self.command, Command::Read | Command::Write)
    }

    pub fn bytes(&self) -> usize {
        usize::from(self.registers[COUNT]) * SECTOR_BYTES
    }

    /// Its bytes on the disk.
    pub fn span(&self) -> Range<u64> {
        self.lba * SECTOR_BYTES as u64..self.end() * SECTOR_BYTES as u64
    }

    pub fn end(&self) -> u64 {
        self.lba + u64::from(self.registers[COUNT])
    }

    /// The registers after the command. The count is of the sectors that were not moved.
    pub fn registers_after(&self, outcome: Result<(), Failure>) -> Registers {
        let mut registers = self.registers;
        (registers[STATUS], registers[ERROR], registers[COUNT]) = match outcome {
            Ok(()) if self.command == Command::CheckPowerMode => (READY, 0, ACTIVE),
            Ok(()) => (READY, 0, 0),
            Err(failure) => (READY | FAILED, failure as u8, registers[COUNT]),
        };
        registers
    }
}
