//! The local APIC's interrupt command register (AMD64 manual, volume 2, 16.5).

/// The register's low half, as an offset into an xAPIC's page.
pub const COMMAND: u64 = 0x300;
/// An xAPIC's registers are this far apart.
const REGISTER_STRIDE: u64 = 16;

const VECTOR: u32 = 0xff;
const INIT: u32 = 5;
const LOGICAL: u32 = 1 << 11;
const ASSERT: u32 = 1 << 14;
const LEVEL_TRIGGERED: u32 = 1 << 15;

/// What an access to an xAPIC's page has to do with the register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    /// It is an access to the register.
    Whole,
    /// Its effect is undefined, and an APIC may take it for a command.
    Askew,
}

/// How an access at this offset of an xAPIC's page touches the register, if it does.
pub fn touch(offset: u64, bytes: usize) -> Option<Touch> {
    let overlaps = offset < COMMAND + REGISTER_STRIDE && COMMAND < offset + bytes as u64;
    overlaps.then_some(match (offset, bytes) {
        (COMMAND, 4) => Touch::Whole,
        _ => Touch::Askew,
    })
}

/// What a command does to the CPUs that get it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Resets them, and they then wait for a startup.
    Init,
    /// Starts those that wait, in real mode at the page with this number.
    Startup(u8),
    /// Leaves them running what they run.
    Other,
}

/// One interrupt command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ipi {
    /// The register's low half.
    pub command: u32,
    /// An APIC id, or all ones for every CPU.
    pub destination: u32,
}

impl Ipi {
    /// From the two registers of an xAPIC.
    pub fn from_xapic(command: u32, high: u32) -> Self {
        let destination = match high >> 24 {
            0xff => u32::MAX,
            id => id,
        };
        Self {
            command,
            destination,
        }
    }

    /// From the one register of an x2APIC.
    pub fn from_x2apic(value: u64) -> Self {
        Self {
            command: value as u32,
            destination: (value >> 32) as u32,
        }
    }

    /// An ordinary interrupt for one CPU.
    pub fn fixed(vector: u8, destination: u32) -> Self {
        Self {
            command: u32::from(vector) | ASSERT,
            destination,
        }
    }

    /// A reset of one CPU.
    pub fn init(destination: u32) -> Self {
        Self {
            command: INIT << 8 | ASSERT,
            destination,
        }
    }

    /// What it does.
    pub fn kind(self) -> Kind {
        let is_deassert = self.command & (ASSERT | LEVEL_TRIGGERED) == LEVEL_TRIGGERED;
        match self.command >> 8 & 7 {
            INIT if !is_deassert => Kind::Init,
            6 => Kind::Startup(self.command as u8),
            _ => Kind::Other,
        }
    }

    /// The same command with another vector.
    pub fn with_vector(self, vector: u8) -> Self {
        Self {
            command: self.command & !VECTOR | u32::from(vector),
            ..self
        }
    }

    /// Whether it names its CPUs by their logical addresses.
    pub fn is_logical(self) -> bool {
        self.command & LOGICAL != 0 && self.command >> 18 & 3 == 0
    }

    /// Whether the CPU `id` may get it from the CPU `sender`. Only each CPU knows its own logical
    /// address, so a logical destination may be any other CPU.
    pub fn may_reach(self, id: u32, sender: u32) -> bool {
        match self.command >> 18 & 3 {
            0 if self.is_logical() => id != sender,
            0 => self.destination == id || self.destination == u32::MAX,
            1 => id == sender,
            2 => true,
            _ => id != sender,
        }
    }
}
