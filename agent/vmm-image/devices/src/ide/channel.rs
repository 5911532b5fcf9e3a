//! The real channel's registers.

use core::{ops::Range, time::Duration};

use falsework_vmm_disk::DiskError;

use super::Seat;
use crate::Ports;

const STATUS_ERROR: u8 = 1;
const STATUS_DATA_REQUEST: u8 = 1 << 3;
const STATUS_FAULT: u8 = 1 << 5;
pub const STATUS_READY: u8 = 1 << 6;
pub const STATUS_BUSY: u8 = 1 << 7;
/// What a drive that is absent may read as.
const STATUS_FLOATING: u8 = 0xff;

pub const ERROR_NO_SUCH_SECTOR: u8 = 1 << 4;

pub const DEVICE_1: u8 = 1 << 4;
pub const CONTROL_NO_INTERRUPT: u8 = 1 << 1;
pub const CONTROL_RESET: u8 = 1 << 2;
/// Reads of the command block give what was written before the last value.
pub const CONTROL_HIGH_BYTES: u8 = 1 << 7;

pub const MASTER_START: u8 = 1;
pub const MASTER_TO_MEMORY: u8 = 1 << 3;
pub const MASTER_ACTIVE: u8 = 1;
pub const MASTER_ERROR: u8 = 1 << 1;
const MASTER_INTERRUPT: u8 = 1 << 2;
/// Writing ones clears these.
pub const MASTER_EVENTS: u8 = MASTER_ERROR | MASTER_INTERRUPT;

/// The first ports of each channel's command block. Its control register lies at a fixed distance.
const COMMAND_BLOCKS: [u16; 2] = [0x1f0, 0x170];
const CONTROL_DISTANCE: u16 = 0x206;
const BLOCK_PORTS: u16 = 8;
/// A status is not valid for 400 ns after a command or a selection. This many reads take as long.
const SETTLING_READS: usize = 4;
const RESET_PULSE: Duration = Duration::from_micros(5);
const RESET_SETTLING: Duration = Duration::from_millis(2);
const RESET_LIMIT: Duration = Duration::from_secs(31);

/// One byte of the channel's ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Data,
    /// Features or, when read, the error; the count; and three bytes of the address.
    Parameter(usize),
    Device,
    /// The command when written. Reading it withdraws the drive's interrupt.
    Status,
    /// The status when read, without that effect.
    Control,
    MasterCommand,
    MasterStatus,
    /// A byte of the table's address.
    MasterTable(usize),
}

pub struct Channel<P> {
    pub platform: P,
    /// [`DEVICE_1`], if the disk is that.
    pub disk: u8,
    block: u16,
    master: u16,
}

impl<P: Ports> Channel<P> {
    pub fn new(platform: P, seat: Seat, bus_master: u16) -> Self {
        Self {
            platform,
            disk: if seat.is_device_1 { DEVICE_1 } else { 0 },
            block: COMMAND_BLOCKS[usize::from(seat.is_secondary)],
            master: bus_master + BLOCK_PORTS * u16::from(seat.is_secondary),
        }
    }

    pub fn ports(&self) -> [Range<u16>; 3] {
        let control = self.port(Register::Control);
        [
            self.block..self.block + BLOCK_PORTS,
            control..control + 1,
            self.master..self.master + BLOCK_PORTS,
        ]
    }

    pub fn port(&self, register: Register) -> u16 {
        match register {
            Register::Data => self.block,
            Register::Parameter(at) => self.block + 1 + at as u16,
            Register::Device => self.block + 6,
            Register::Status => self.block + 7,
            Register::Control => self.block + CONTROL_DISTANCE,
            Register::MasterCommand => self.master,
            Register::MasterStatus => self.master + 2,
            Register::MasterTable(at) => self.master + 4 + at as u16,
        }
    }

    pub fn register_at(&self, port: u16) -> Option<Register> {
        let offsets = [self.block, self.master].map(|first| port.wrapping_sub(first));
        Some(match offsets {
            [0, _] => Register::Data,
            [at @ 1..=5, _] => Register::Parameter(usize::from(at) - 1),
            [6, _] => Register::Device,
            [7, _] => Register::Status,
            [CONTROL_DISTANCE, _] => Register::Control,
            [_, 0] => Register::MasterCommand,
            [_, 2] => Register::MasterStatus,
            [_, at @ 4..=7] => Register::MasterTable(usize::from(at) - 4),
            _ => return None,
        })
    }

    pub fn read(&self, register: Register) -> u8 {
        self.platform.read_port(self.port(register), 1) as u8
    }

    pub fn write(&self, register: Register, value: u8) {
        (self.platform).write_port(self.port(register), 1, value.into());
    }

    /// Writes the device or the command register, and returns the status that follows.
    pub fn write_and_settle(&self, register: Register, value: u8) -> u8 {
        self.write(register, value);
        for _ in 0..SETTLING_READS {
            self.read(Register::Control);
        }
        self.read(Register::Control)
    }

    pub fn table(&self) -> u32 {
        (self.platform).read_port(self.port(Register::MasterTable(0)), 4)
    }

    /// Readies the bus master, which must be stopped.
    pub fn aim(&self, table: u32, command: u8) {
        (self.platform).write_port(self.port(Register::MasterTable(0)), 4, table);
        self.write(Register::MasterCommand, command & MASTER_TO_MEMORY);
    }

    pub fn stop_master(&self) {
        let command = self.read(Register::MasterCommand);
        self.write(Register::MasterCommand, command & !MASTER_START);
    }

    pub fn clear_master_events(&self, events: u8) {
        let kept = self.read(Register::MasterStatus) & !MASTER_EVENTS;
        self.write(Register::MasterStatus, kept | events & MASTER_EVENTS);
    }

    /// How the command that runs has ended, if it has. Asking the drive disturbs a transfer, so
    /// while one seems to go on, that is done only if `insist`.
    pub fn outcome(&self, insist: bool) -> Option<Result<(), DiskError>> {
        let master = self.read(Register::MasterStatus);
        let is_moving = master & (MASTER_ACTIVE | MASTER_EVENTS) == MASTER_ACTIVE;
        if is_moving && !insist {
            return None;
        }
        let status = self.read(Register::Control);
        if !is_idle(status) {
            None
        } else if status & (STATUS_ERROR | STATUS_FAULT) != 0 {
            Some(Err(DiskError))
        } else {
            // The drive may have ended just now, and its last bytes may be on their way to memory.
            match self.read(Register::MasterStatus) & (MASTER_ACTIVE | MASTER_EVENTS) {
                MASTER_ACTIVE => None,
                master if master & MASTER_ERROR != 0 => Some(Err(DiskError)),
                _ => Some(Ok(())),
            }
        }
    }

    /// Resets both drives, with their interrupts off, and selects the disk. That may be the second
    /// drive where there is no first (ATA/ATAPI-5, 9.16.2).
    pub fn reset(&self) {
        self.write(Register::Control, CONTROL_NO_INTERRUPT | CONTROL_RESET);
        self.platform.wait(RESET_PULSE, || false);
        self.write(Register::Control, CONTROL_NO_INTERRUPT);
        self.platform.wait(RESET_SETTLING, || false);
        self.platform.wait(RESET_LIMIT, || {
            let status = self.read(Register::Control);
            (status & STATUS_BUSY == 0 || status == STATUS_FLOATING)
                && is_idle(self.write_and_settle(Register::Device, self.disk))
        });
    }

    pub fn await_idle(&self) {
        (self.platform).wait(RESET_LIMIT, || is_idle(self.read(Register::Control)));
    }
}

/// Whether a drive with this status takes a command.
pub fn is_idle(status: u8) -> bool {
    status & (STATUS_BUSY | STATUS_DATA_REQUEST) == 0
}
