//! The mediator in its place, and a driver that works as Linux's libata or as EDK II does.

use std::{
    cell::{Cell, RefCell, RefMut},
    rc::Rc,
    time::Duration,
};

use falsework_vmm_devices::{
    Mediator, Platform, Ports,
    ide::{Ide, Seat},
};
use falsework_vmm_disk::{Controller, Event, Tag};
use fastrand::Rng;

use super::{
    channel::{self, BUS_MASTER, Channel},
    drive::{Drive, GEOMETRY, is_pio_in},
    memory::{self, GUEST, Pages},
    operation::Operation,
};

pub const TABLE: u64 = GUEST.start;
/// Each piece of a buffer lies in a 64 KiB of its own, from here on.
const BUFFERS: u64 = GUEST.start + 0x1_0000;

/// The channel as a [`Platform`]. Time passes, and the drive may move, at every access.
#[derive(Clone)]
pub struct Board(Rc<(RefCell<Channel>, RefCell<Rng>, Cell<Duration>)>);

impl Board {
    pub fn channel(&self) -> RefMut<'_, Channel> {
        self.0.0.borrow_mut()
    }

    fn busy_channel(&self) -> RefMut<'_, Channel> {
        if self.0.1.borrow_mut().u8(..12) == 0 {
            self.channel().turn();
        }
        self.channel()
    }

    pub fn pass(&self, time: Duration) {
        self.0.2.set(self.0.2.get() + time);
    }
}

impl Ports for Board {
    fn read_port(&self, port: u16, bytes: usize) -> u32 {
        self.busy_channel().read(port, bytes)
    }

    fn write_port(&self, port: u16, bytes: usize, value: u32) {
        self.busy_channel().write(port, bytes, value);
    }
}

impl Platform for Board {
    type Dma = Pages;

    fn read(&self, _: usize) -> u32 {
        panic!("an IDE controller has no registers in memory")
    }

    fn write(&self, register: usize, _: u32) {
        self.read(register);
    }

    fn now(&self) -> Duration {
        self.pass(Duration::from_micros(100));
        self.0.2.get()
    }

    fn is_guest_memory(&self, address: u64, length: usize) -> bool {
        GUEST.start <= address && address + length as u64 <= GUEST.end
    }

    fn address_of(&self, buffer: &[u8]) -> u64 {
        memory::lend(buffer)
    }

    fn read_guest(&self, address: u64, into: &mut [u8]) {
        if self.is_guest_memory(address, into.len()) {
            into.copy_from_slice(&self.channel().memory.read(address, into.len()));
        }
    }

    fn allocate(&self, length: usize) -> Pages {
        Pages::new(length)
    }

    fn write_guest(&self, address: u64, data: &[u8]) {
        if self.is_guest_memory(address, data.len()) {
            self.channel().memory.write(address, data);
        }
    }
}

/// What a command brought, or `None` if it failed.
pub type Outcome = Option<Vec<u8>>;

pub struct Machine {
    pub board: Board,
    pub ide: Ide<Board>,
    pub ports: channel::Ports,
    /// Which drive is the mediated disk, and which the driver addresses.
    pub disk: usize,
    pub addressed: usize,
    /// The driver polls, and starts the bus master before the command.
    pub is_firmware: bool,
    /// The VMM has gone, and the guest reaches the channel directly.
    pub is_bare: bool,
    pub rng: Rng,
    /// The outstanding command, and where the pieces of its buffer are.
    outstanding: Option<(Operation, Vec<(u64, usize)>)>,
    interrupts_taken: u32,
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let seat = Seat {
            is_secondary: rng.bool(),
            is_device_1: rng.bool(),
        };
        let channel = Channel::new(seat.is_secondary);
        let (ports, disk) = (channel.ports, seat.is_device_1.into());
        let board = Board(Rc::new((
            channel.into(),
            rng.fork().into(),
            Cell::default(),
        )));
        Self {
            ide: Ide::attach(board.clone(), seat, BUS_MASTER, GEOMETRY, true),
            board,
            ports,
            disk,
            addressed: disk,
            is_firmware: false,
            is_bare: false,
            rng,
            outstanding: None,
            interrupts_taken: 0,
        }
    }

    pub fn drive(&self, number: usize) -> RefMut<'_, Drive> {
        RefMut::map(self.board.channel(), |channel| &mut channel.drives[number])
    }

    /// The guest reads a port. As at any exit, the mediator is polled afterwards.
    pub fn read(&mut self, port: u16, bytes: usize) -> u32 {
        if self.is_bare {
            return self.board.read_port(port, bytes);
        }
        let value = self.ide.read_port(port, bytes);
        self.ide.poll();
        value
    }

    pub fn write(&mut self, port: u16, bytes: usize, value: impl Into<u32>) {
        if self.is_bare {
            return self.board.write_port(port, bytes, value.into());
        }
        self.ide.write_port(port, bytes, value.into());
        self.ide.poll();
    }

    /// The guest runs for a while, and then exits for some other reason.
    pub fn step(&mut self) {
        self.board.pass(Duration::from_micros(300));
        drop(self.board.busy_channel());
        self.ide.poll();
    }

    pub fn settle(&mut self) -> Vec<Event> {
        (0..500).for_each(|_| self.step());
        self.events()
    }

    pub fn events(&mut self) -> Vec<Event> {
        std::iter::from_fn(|| self.ide.next_event()).collect()
    }

    /// Issues a command that the disk logic must be asked about.
    pub fn hold(&mut self, operation: &Operation) -> Tag {
        self.issue(operation);
        match self.events()[..] {
            [Event::Issued(tag, _)] => tag,
            ref other => panic!("expected one command, and got {other:?}"),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.outstanding.is_none()
    }

    pub fn issue(&mut self, operation: &Operation) {
        self.prepare(operation);
        self.launch();
    }

    /// Does all but write the command and start the bus master.
    pub fn prepare(&mut self, operation: &Operation) {
        let channel::Ports { block, master, .. } = self.ports;
        let (mut pieces, mut rest) = (Vec::new(), &operation.buffer[..]);
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.len().min(2 * self.rng.usize(2000..9000)));
            let address = BUFFERS + 0x1_0000 * pieces.len() as u64 + 2 * self.rng.u64(..99);
            let entry = address | (piece.len() as u64) << 32 | u64::from(after.is_empty()) << 63;
            self.board.write_guest(address, piece);
            (self.board).write_guest(TABLE + 8 * pieces.len() as u64, &entry.to_le_bytes());
            pieces.push((address, piece.len()));
            rest = after;
        }
        let fis = operation.fis;
        self.write(block + 6, 1, fis[7] | (self.addressed as u8) << 4);
        assert_eq!(self.read(block + 7, 1) & 0x88, 0, "the drive looks busy");
        self.write(master + 4, 4, TABLE as u32);
        self.write(master, 1, u8::from(!operation.is_outward) << 3);
        for half in [[11, 13, 8, 9, 10], [3, 12, 4, 5, 6]] {
            for (port, at) in (block + 1..).zip(half) {
                self.write(port, 1, fis[at]);
            }
        }
        self.outstanding = Some((operation.clone(), pieces));
    }

    pub fn launch(&mut self) {
        let (operation, _) = self.outstanding.clone().unwrap();
        let is_dma = !operation.buffer.is_empty() && !is_pio_in(&operation.fis);
        let start = (self.ports.master, u8::from(!operation.is_outward) << 3 | 1);
        let mut writes = vec![(self.ports.block + 7, operation.fis[2])];
        writes.extend(is_dma.then_some(start));
        if self.is_firmware {
            writes.reverse();
        }
        (writes.into_iter()).for_each(|(port, value)| self.write(port, 1, value));
    }

    /// Looks for the end of the command. An interrupt that does not mean its end fails the test.
    pub fn serve(&mut self) -> Option<Outcome> {
        let channel::Ports {
            block,
            control,
            master,
        } = self.ports;
        if self.is_firmware && !self.is_idle() {
            self.read(control, 1);
            if self.read(master + 2, 1) & 4 == 0 {
                return None;
            }
        } else if self.board.channel().interrupts == self.interrupts_taken {
            return None;
        }
        self.interrupts_taken += 1;
        assert_eq!(self.board.channel().interrupts, self.interrupts_taken);
        let (_, pieces) = self.outstanding.take().expect("an interrupt for nothing");
        assert_eq!(self.read(master + 2, 1) & 6, 4);
        // The data must be there by now.
        let read = |&(address, length)| self.board.channel().memory.read(address, length);
        let mut data = Vec::from_iter(pieces.iter().flat_map(read));
        self.write(master, 1, 0u8);
        let status = self.read(block + 7, 1);
        self.write(master + 2, 1, 4u8);
        assert_eq!(status & 0x80, 0, "an interrupt from a busy drive");
        if status & 8 != 0 {
            let words = (0..data.len() / 4).map(|_| self.read(block, 4));
            data = words.flat_map(u32::to_le_bytes).collect();
            assert_eq!(self.read(block + 7, 1) & 0x88, 0);
        }
        Some((status & 1 == 0).then_some(data))
    }

    pub fn finish(&mut self) -> Outcome {
        let outcome = (0..5000).find_map(|_| {
            self.step();
            self.serve()
        });
        outcome.expect("the command never ends")
    }

    /// As libata's error handler does it.
    pub fn reset(&mut self) {
        let channel::Ports {
            block,
            control,
            master,
        } = self.ports;
        for (port, value) in [(control, 2u8), (master, 0), (control, 6), (control, 2)] {
            self.write(port, 1, value);
        }
        let signature = [7, 2, 3, 4].map(|at| self.read(block + at, 1));
        assert_eq!(signature, [0x50, 1, 1, 0]);
        self.write(master + 2, 1, 6u8);
        self.write(control, 1, 0u8);
        (self.outstanding, self.interrupts_taken) = (None, self.board.channel().interrupts);
    }
}
