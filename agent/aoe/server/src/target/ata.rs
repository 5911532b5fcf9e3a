//! ATA commands (AoE r11, section 3.1; ACS-3 for their meaning).

use std::io::{self, IoSlice, IoSliceMut};

use falsework_aoe_wire::frame::{ETHERNET_BYTES, HEADER_BYTES};

use super::{
    disk::{Access, Disk, SECTOR_BYTES},
    identity,
    reply::Reply,
};
use crate::{port::Outgoing, rate::complain};

/// Flags, feature or error, sector count, command or status, six bytes of LBA and two spare.
type Registers = [u8; 12];
const ERROR: usize = 1;
const COUNT: usize = 2;
const STATUS: usize = 3;

const DATA_OFFSET: usize = HEADER_BYTES + size_of::<Registers>();

const READY: u8 = 0x40;
const FAILED: u8 = 0x01;
/// What CHECK POWER MODE puts in the count.
const ACTIVE: u8 = 0xff;

/// Bits of the error register.
#[derive(Clone, Copy)]
enum Failure {
    Aborted = 0x04,
    NoSuchSector = 0x10,
    Unreadable = 0x40,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Command {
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
    command: Command,
    lba: u64,
    /// What a write writes.
    data: &'a [u8],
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

    pub fn is_identify(&self) -> bool {
        self.command == Command::Identify
    }

    fn is_transfer(&self) -> bool {
        matches!(self.command, Command::Read | Command::Write)
    }

    fn bytes(&self) -> usize {
        usize::from(self.registers[COUNT]) * SECTOR_BYTES
    }

    fn end(&self) -> u64 {
        self.lba + u64::from(self.registers[COUNT])
    }

    /// The registers after the command. The count is of the sectors that were not moved.
    fn registers_after(&self, outcome: Result<(), Failure>) -> Registers {
        let mut registers = self.registers;
        (registers[STATUS], registers[ERROR], registers[COUNT]) = match outcome {
            Ok(()) if self.command == Command::CheckPowerMode => (READY, 0, ACTIVE),
            Ok(()) => (READY, 0, 0),
            Err(failure) => (READY | FAILED, failure as u8, registers[COUNT]),
        };
        registers
    }
}

/// Reads, or writes, of neighbouring sectors. They reach the disk in one system call.
pub struct Run<'a> {
    disk: &'a Disk,
    requests: Vec<(Reply, Request<'a>)>,
}

impl<'a> Run<'a> {
    pub fn new(disk: &'a Disk) -> Self {
        Self {
            disk,
            requests: Vec::new(),
        }
    }

    pub fn bytes(&self) -> usize {
        let ends = self.requests.first().zip(self.requests.last());
        ends.map_or(0, |((_, first), (_, last))| {
            (last.end() - first.lba) as usize * SECTOR_BYTES
        })
    }

    pub fn is_continued_by(&self, next: &Request) -> bool {
        self.requests
            .last()
            .is_some_and(|(_, last)| (last.command, last.end()) == (next.command, next.lba))
            && next.end() <= self.disk.sectors()
    }

    /// Takes a request that continues the run, or any if the run is finished.
    pub fn add(&mut self, reply: Reply, request: Request<'a>, outgoing: &mut Outgoing) {
        let outcome = match request.command {
            Command::Read | Command::Write if request.end() > self.disk.sectors() => {
                Err(Failure::NoSuchSector)
            }
            Command::Write if self.disk.access() == Access::ReadOnly => Err(Failure::Aborted),
            Command::Read | Command::Write => return self.requests.push((reply, request)),
            Command::Identify => {
                let page = identity::page(self.disk, reply.address());
                return reply
                    .start(&request.registers_after(Ok(())), page.len(), outgoing)
                    .copy_from_slice(&page);
            }
            Command::Flush => self.disk.sync().map_err(|error| {
                complain!("the disk cannot be flushed: {error}");
                Failure::Aborted
            }),
            Command::CheckPowerMode => Ok(()),
            Command::Unknown => Err(Failure::Aborted),
        };
        reply.send(&request.registers_after(outcome), outgoing);
    }

    /// Moves the data and adds the replies.
    pub fn finish(&mut self, outgoing: &mut Outgoing) {
        if transfer(self.disk, &self.requests, outgoing).is_err() {
            // One bad sector must not fail its neighbours.
            for alone @ (reply, request) in &self.requests {
                if let Err(error) = transfer(self.disk, std::slice::from_ref(alone), outgoing) {
                    let (verb, failure) = match request.command {
                        Command::Read => ("read", Failure::Unreadable),
                        _ => ("written", Failure::Aborted),
                    };
                    complain!("sector {} cannot be {verb}: {error}", request.lba);
                    reply.send(&request.registers_after(Err(failure)), outgoing);
                }
            }
        }
        self.requests.clear();
    }
}

/// Answers all of a run, or none of it. Reads land straight in their replies.
fn transfer(disk: &Disk, run: &[(Reply, Request)], outgoing: &mut Outgoing) -> io::Result<()> {
    let Some((_, first)) = run.first() else {
        return Ok(());
    };
    for (reply, request) in run {
        let data_bytes = if request.command == Command::Read {
            request.bytes()
        } else {
            0
        };
        reply.start(&request.registers_after(Ok(())), data_bytes, outgoing);
    }
    let result = if first.command == Command::Read {
        let parts = outgoing
            .last(run.len())
            .map(|frame| IoSliceMut::new(&mut frame[DATA_OFFSET..]));
        disk.read(first.lba, &mut parts.collect::<Vec<_>>())
    } else {
        let parts = run.iter().map(|(_, request)| IoSlice::new(request.data));
        disk.write(first.lba, &mut parts.collect::<Vec<_>>())
    };
    result.inspect_err(|_| outgoing.retract(run.len()))
}
