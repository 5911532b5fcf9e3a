//! A guest's driver. Like Linux's it ignores the head that completions report, takes the queues
//! that it can get, and reads completions for a last time after a reset.

use std::{collections::BTreeMap, ops::Range};

use falsework_vmm_devices::{Mediator, Platform};
use fastrand::Rng;

use super::{
    controller::Command,
    machine::Machine,
    memory::{GUEST, number},
    pick,
};

pub const ADMIN: usize = 0;
/// More than the mediator fetches at once.
pub const SLOTS: usize = 90;
/// Each slot has a page for lists, and then this many for data.
const DATA_PAGES: u64 = 6;
pub const FIRST_SLOT: u64 = GUEST.start + (256 << 10);

/// The data that a command read, or its status. Zero is for one that a reset cut off.
pub type Outcome = Result<Vec<u8>, u16>;

#[derive(Clone)]
pub struct Operation {
    pub command: Command,
    pub outward: Vec<u8>,
    pub inward_bytes: usize,
}

impl Operation {
    pub fn new(opcode: u8, namespace: u32, words: &[u32]) -> Self {
        let mut command = [0; 64];
        command[0] = opcode;
        command[4..8].copy_from_slice(&namespace.to_le_bytes());
        for (place, word) in command[40..].chunks_mut(4).zip(words) {
            place.copy_from_slice(&word.to_le_bytes());
        }
        Self {
            command,
            outward: Vec::new(),
            inward_bytes: 0,
        }
    }

    pub fn reading(self, inward_bytes: usize) -> Self {
        Self {
            inward_bytes,
            ..self
        }
    }

    pub fn writing(self, outward: Vec<u8>) -> Self {
        Self { outward, ..self }
    }

    pub fn on_sectors(opcode: u8, lbas: Range<u64>) -> Self {
        let last = (lbas.end - lbas.start - 1) as u32;
        Self::new(opcode, 1, &[lbas.start as u32, 0, last])
    }

    pub fn read(lbas: Range<u64>) -> Self {
        Self::on_sectors(0x02, lbas.clone()).reading(512 * lbas.count())
    }

    pub fn write(lba: u64, data: Vec<u8>) -> Self {
        Self::on_sectors(0x01, lba..lba + data.len() as u64 / 512).writing(data)
    }

    pub fn forced(mut self) -> Self {
        self.command[51] |= 0x40;
        self
    }

    pub fn trim(lbas: Range<u64>) -> Self {
        let range = u128::from(lbas.start) << 64 | u128::from(lbas.end - lbas.start) << 32;
        Self::new(0x09, 1, &[0, 4]).writing(range.to_le_bytes().into())
    }

    pub fn flush() -> Self {
        Self::new(0x00, 1, &[])
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reset {
    Disable,
    DeleteQueues,
    ShutDown,
    /// Of the PCI function.
    Function,
}

impl Reset {
    pub const ALL: [Self; 4] = [
        Self::Disable,
        Self::DeleteQueues,
        Self::ShutDown,
        Self::Function,
    ];
}

struct Pair {
    sizes: [u64; 2],
    tail: u64,
    head: u64,
    phase: bool,
}

struct Outstanding {
    queue: usize,
    inward: Vec<(u64, usize)>,
}

pub struct Driver {
    /// It has one I/O queue, which raises no interrupts.
    pub is_firmware: bool,
    pairs: Vec<Pair>,
    outstanding: BTreeMap<usize, Outstanding>,
    ended: Vec<(usize, Outcome)>,
    last_result: u32,
    rng: Rng,
}

/// A machine with no disk logic, whose OS has its queues.
pub fn boot(seed: u64) -> (Machine, Driver) {
    let mut rng = Rng::with_seed(seed);
    let (mut machine, mut driver) = (Machine::new(&mut rng), Driver::new(rng.fork(), false));
    driver.start(&mut machine);
    (machine, driver)
}

fn addresses(queue: usize) -> [u64; 2] {
    [0, 0x2000].map(|at| GUEST.start + queue as u64 * 0x4000 + at)
}

impl Driver {
    pub fn new(rng: Rng, is_firmware: bool) -> Self {
        Self {
            is_firmware,
            pairs: Vec::new(),
            outstanding: BTreeMap::new(),
            ended: Vec::new(),
            last_result: 0,
            rng,
        }
    }

    pub fn io_queues(&self) -> Range<usize> {
        1..self.pairs.len()
    }

    pub fn is_idle(&self) -> bool {
        self.outstanding.is_empty() && self.ended.is_empty()
    }

    pub fn enable(&mut self, machine: &mut Machine) {
        let sizes = pick(&mut self.rng, &[[4, 4], [8, 8], [4, 6], [6, 3]]);
        self.pairs.clear();
        self.add_pair(machine, sizes);
        machine.write(0x24, ((sizes[1] - 1) << 16 | (sizes[0] - 1)) as u32);
        for (register, address) in [0x28, 0x30].into_iter().zip(addresses(ADMIN)) {
            machine.write(register, address as u32);
            machine.write(register + 4, 0);
        }
        // The controller takes CC.CRIME for a fault of the mediator's, which has to clear it.
        let before_media = u32::from(!machine.is_bare) << 24;
        machine.write(0x14, 0x46_0001 | before_media);
        Self::await_status(machine, 3, 1);
    }

    pub fn start(&mut self, machine: &mut Machine) {
        self.enable(machine);
        let mut wanted = 1;
        if !self.is_firmware {
            self.admin(machine, Operation::new(0x09, 0, &[7, 0x3_0003]))
                .unwrap();
            wanted = 4.min((self.last_result & 0xffff) + 1);
        }
        let longest = machine.read(0) & 0xffff;
        for id in 1..=wanted {
            let size = pick(&mut self.rng, &[1, 4, longest, longest]);
            let create = |opcode, address: u64, flags| {
                let mut operation = Operation::new(opcode, 0, &[size << 16 | id, flags]);
                operation.command[24..32].copy_from_slice(&address.to_le_bytes());
                operation
            };
            let [submissions, completions] = addresses(id as usize);
            let flags = if self.is_firmware { 1 } else { 3 };
            if self
                .admin(machine, create(0x05, completions, flags))
                .is_err()
            {
                break;
            }
            self.admin(machine, create(0x01, submissions, id << 16 | 1))
                .unwrap();
            self.add_pair(machine, [u64::from(size) + 1; 2]);
        }
    }

    pub fn reset(&mut self, machine: &mut Machine, how: Reset) {
        if matches!(how, Reset::DeleteQueues | Reset::ShutDown) {
            for id in self.io_queues() {
                self.admin(machine, Operation::new(0x00, 0, &[id as u32]))
                    .unwrap();
            }
            // Their buffers are the guest's again, and so is whatever they did not do.
            self.cancel(machine);
        }
        if how == Reset::ShutDown {
            machine.write(0x14, 0x46_4001);
            Self::await_status(machine, 0xc, 8);
        }
        if how == Reset::Function {
            machine.controller().vanish();
            machine.nvme.suspend();
            machine.nvme.resume();
        }
        machine.write(0x14, 0);
        Self::await_status(machine, 1, 0);
        self.cancel(machine);
        self.start(machine);
    }

    /// Runs an admin command to its end.
    pub fn admin(&mut self, machine: &mut Machine, operation: Operation) -> Outcome {
        let slot = self.issue(machine, ADMIN, &operation);
        self.wait_for(machine, slot)
            .expect("an admin command never ends")
    }

    pub fn wait_for(&mut self, machine: &mut Machine, slot: usize) -> Option<Outcome> {
        (0..100_000).find_map(|_| {
            machine.step();
            self.reap(machine, true);
            let index = self.ended.iter().position(|(ended, _)| *ended == slot)?;
            Some(self.ended.remove(index).1)
        })
    }

    pub fn has_room(&self, queue: usize) -> bool {
        let used = self.outstanding.values().filter(|it| it.queue == queue);
        (used.count() as u64) < self.pairs[queue].sizes[0] - 1
            && self.outstanding.len() + self.ended.len() < SLOTS - 1
    }

    pub fn issue(&mut self, machine: &mut Machine, queue: usize, operation: &Operation) -> usize {
        let (slot, command) = self.prepare(machine, queue, operation);
        self.submit(machine, queue, &command);
        slot
    }

    /// Lays a command's buffer out in one of the ways that there are.
    pub fn prepare(
        &mut self,
        machine: &mut Machine,
        queue: usize,
        operation: &Operation,
    ) -> (usize, Command) {
        let is_ended = |slot: &usize| self.ended.iter().any(|(ended, _)| ended == slot);
        let is_free = |slot: &usize| !self.outstanding.contains_key(slot) && !is_ended(slot);
        let slot = (0..SLOTS).find(is_free).unwrap();
        let (mut command, mut pieces) = (operation.command, Vec::new());
        command[2..4].copy_from_slice(&(slot as u16).to_le_bytes());
        let length = operation.outward.len().max(operation.inward_bytes);
        if length > 0 {
            pieces = self.scatter(list_page(slot), length);
            let board = &machine.board;
            let has_descriptors = queue != ADMIN && self.rng.bool();
            let pointers = match has_descriptors {
                true => self.describe(board, list_page(slot), &pieces),
                false => self.list(board, list_page(slot), &pieces),
            };
            command[1] |= u8::from(has_descriptors) << 6;
            command[24..40].copy_from_slice(&pointers.to_le_bytes());
            let mut data = operation.outward.clone();
            data.resize(length, 0xdd);
            let mut rest = &data[..];
            for &(address, length) in &pieces {
                board.write_guest(address, rest.split_off(..length).unwrap());
            }
        }
        let inward = if operation.inward_bytes > 0 {
            pieces
        } else {
            Vec::new()
        };
        self.outstanding.insert(slot, Outstanding { queue, inward });
        (slot, command)
    }

    pub fn submit(&mut self, machine: &mut Machine, queue: usize, command: &Command) {
        let pair = &mut self.pairs[queue];
        (machine.board).write_guest(addresses(queue)[0] + pair.tail * 64, command);
        pair.tail = (pair.tail + 1) % pair.sizes[0];
        let stride = machine.controller().stride;
        machine.write(0x1000 + 2 * queue * stride, pair.tail as u32);
    }

    /// The commands that have ended.
    pub fn serve(&mut self, machine: &mut Machine) -> Vec<(usize, Outcome)> {
        self.reap(machine, true);
        std::mem::take(&mut self.ended)
    }

    fn reap(&mut self, machine: &mut Machine, rings: bool) {
        for (queue, pair) in self.pairs.iter_mut().enumerate() {
            let mut has_moved = false;
            loop {
                let memory = &mut machine.controller().memory;
                let entry = memory.read(addresses(queue)[1] + pair.head * 16, 16);
                if (entry[14] & 1 != 0) != pair.phase {
                    break;
                }
                pair.head = (pair.head + 1) % pair.sizes[1];
                pair.phase ^= pair.head == 0;
                has_moved = true;

                let slot = number(&entry[12..14]) as usize;
                let command = self
                    .outstanding
                    .remove(&slot)
                    .expect("nobody asked for this");
                assert_eq!(command.queue, queue);
                if queue == ADMIN {
                    self.last_result = number(&entry[..4]) as u32;
                }
                let data = command
                    .inward
                    .iter()
                    .map(|&(at, bytes)| memory.read(at, bytes));
                let outcome = match number(&entry[14..]) as u16 >> 1 {
                    0 => Ok(Vec::from_iter(data).concat()),
                    status => Err(status),
                };
                self.ended.push((slot, outcome));
            }
            if has_moved && rings {
                let stride = machine.controller().stride;
                machine.write(0x1000 + (2 * queue + 1) * stride, pair.head as u32);
            }
        }
    }

    fn cancel(&mut self, machine: &mut Machine) {
        self.reap(machine, false);
        let cut_off = std::mem::take(&mut self.outstanding).into_keys();
        self.ended.extend(cut_off.map(|slot| (slot, Err(0))));
    }

    fn add_pair(&mut self, machine: &mut Machine, sizes: [u64; 2]) {
        let completions = addresses(self.pairs.len())[1];
        (machine.board).write_guest(completions, &vec![0; sizes[1] as usize * 16]);
        self.pairs.push(Pair {
            sizes,
            tail: 0,
            head: 0,
            phase: true,
        });
    }

    fn await_status(machine: &mut Machine, mask: u32, wanted: u32) {
        let is_reached = (0..1000).any(|_| machine.read(0x1c) & mask == wanted);
        assert!(is_reached, "the status never became {wanted:#x}");
    }

    fn scatter(&mut self, list: u64, mut length: usize) -> Vec<(u64, usize)> {
        let mut pages = Vec::from_iter((1..=DATA_PAGES).map(|page| list + page * 4096));
        if self.rng.bool() {
            self.rng.shuffle(&mut pages);
        }
        pages[0] += pick(&mut self.rng, &[0, 0, 4, 512, 4092]);
        let pieces = pages.into_iter().map(|address| {
            let piece = length.min(4096 - address as usize % 4096);
            length -= piece;
            (address, piece)
        });
        pieces.filter(|&(_, length)| length > 0).collect()
    }

    /// A list that starts near the end of its page goes on at that page's start.
    fn list(&mut self, board: &impl Platform, page: u64, pieces: &[(u64, usize)]) -> u128 {
        let mut later = Vec::from_iter(pieces[1..].iter().map(|&(address, _)| address));
        let mut second = later.first().copied().unwrap_or(0);
        if later.len() > 1 {
            let room = pick(&mut self.rng, &[1, 2, 3, 100]);
            let store = |at, pointers: &[u64]| {
                board.write_guest(
                    at,
                    &Vec::from_iter(pointers.iter().flat_map(|it| it.to_le_bytes())),
                )
            };
            if later.len() > room {
                store(page, &later.split_off(room - 1));
                later.push(page);
            }
            second = page + 4096 - 8 * room as u64;
            store(second, &later);
        }
        u128::from(second) << 64 | u128::from(pieces[0].0)
    }

    fn describe(&mut self, board: &impl Platform, page: u64, pieces: &[(u64, usize)]) -> u128 {
        let descriptor = |kind: u128, address: u64, length: usize| {
            kind << 120 | (length as u128) << 64 | u128::from(address)
        };
        let segment = |kind, at, descriptors: &[u128]| {
            let bytes = Vec::from_iter(descriptors.iter().flat_map(|it| it.to_le_bytes()));
            board.write_guest(at, &bytes);
            descriptor(kind, at, bytes.len())
        };
        let mut blocks = Vec::from_iter(pieces.iter().map(|&(at, bytes)| descriptor(0, at, bytes)));
        match (blocks.len(), self.rng.bool()) {
            (1, true) => blocks[0],
            (1, _) | (_, true) => segment(0x30, page, &blocks),
            _ => {
                let last = segment(0x30, page + 256, &blocks.split_off(1));
                segment(0x20, page, &[blocks[0], last])
            }
        }
    }
}

pub fn list_page(slot: usize) -> u64 {
    FIRST_SLOT + slot as u64 * (1 + DATA_PAGES) * 4096
}
