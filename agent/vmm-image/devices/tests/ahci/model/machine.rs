//! The mediator in its place between the guest and the controller.

use std::{
    cell::{Cell, RefCell, RefMut},
    rc::Rc,
    time::Duration,
};

use falsework_vmm_devices::{Mediator, Platform, ahci::Ahci};
use falsework_vmm_disk::{Controller, Event, Request, Tag};
use fastrand::Rng;

use super::{
    drive::GEOMETRY,
    hba::{Hba, PORT},
    memory::{self, Pages},
};

/// The controller as a [`Platform`]. Time passes, and the controller may move, at every access.
#[derive(Clone)]
pub struct Board {
    hba: Rc<RefCell<Hba>>,
    pub clock: Rc<Cell<Duration>>,
    rng: Rc<RefCell<Rng>>,
    /// How often the controller moves.
    speed: f64,
}

impl Board {
    pub fn hba(&self) -> RefMut<'_, Hba> {
        self.hba.borrow_mut()
    }

    pub fn wait_a_moment(&self, moment: Duration) {
        self.clock.set(self.clock.get() + moment);
        if self.rng.borrow_mut().f64() < self.speed {
            self.hba().turn();
        }
    }
}

const ACCESS: Duration = Duration::from_micros(50);

impl Platform for Board {
    type Dma = Pages;

    fn read(&self, register: usize) -> u32 {
        self.wait_a_moment(ACCESS);
        self.hba().read(register)
    }

    fn write(&self, register: usize, value: u32) {
        self.wait_a_moment(ACCESS);
        self.hba().write(register, value);
    }

    fn allocate(&self, length: usize) -> Pages {
        Pages::new(length)
    }

    fn address_of(&self, buffer: &[u8]) -> u64 {
        memory::lend(buffer)
    }

    fn is_guest_memory(&self, address: u64, length: usize) -> bool {
        self.hba().memory.guest(address, length).is_some()
    }

    fn read_guest(&self, address: u64, into: &mut [u8]) {
        if let Some(bytes) = self.hba().memory.guest(address, into.len()) {
            into.copy_from_slice(bytes);
        }
    }

    fn write_guest(&self, address: u64, data: &[u8]) {
        if let Some(bytes) = self.hba().memory.guest(address, data.len()) {
            bytes.copy_from_slice(data);
        }
    }

    fn now(&self) -> Duration {
        self.clock.get()
    }
}

pub struct Machine {
    pub board: Board,
    pub ahci: Ahci<Board>,
    /// The VMM has gone, and the guest reaches the controller directly.
    pub is_bare: bool,
}

impl Machine {
    pub fn new(rng: &mut Rng) -> Self {
        let board = Board {
            hba: Rc::new(RefCell::new(Hba::new(rng.fork()))),
            clock: Rc::default(),
            rng: Rc::new(RefCell::new(rng.fork())),
            speed: super::pick(rng, &[0.1, 0.5, 1.0]),
        };
        Self {
            ahci: Ahci::attach(board.clone(), PORT, GEOMETRY, true).unwrap(),
            board,
            is_bare: false,
        }
    }

    pub fn hba(&self) -> RefMut<'_, Hba> {
        self.board.hba()
    }

    /// The guest reads a register. As at any exit, the mediator is polled afterwards.
    pub fn read(&mut self, register: usize) -> u32 {
        if self.is_bare {
            return self.board.read(register);
        }
        let value = self.ahci.read(register);
        self.ahci.poll();
        value
    }

    pub fn write(&mut self, register: usize, value: u32) {
        if self.is_bare {
            return self.board.write(register, value);
        }
        self.ahci.write(register, value, !0);
        self.ahci.poll();
    }

    /// The guest runs for a while, and then exits for some other reason.
    pub fn step(&mut self) {
        self.board.wait_a_moment(Duration::from_micros(300));
        self.ahci.poll();
    }

    /// Runs for long enough that all which can happen does.
    pub fn settle(&mut self) {
        (0..2000).for_each(|_| self.step());
    }

    pub fn events(&mut self) -> Vec<Event> {
        std::iter::from_fn(|| self.ahci.next_event()).collect()
    }

    /// The command that was issued since the events were last taken, which must be all that happened.
    pub fn issued(&mut self) -> (Tag, Request) {
        match &self.events()[..] {
            [Event::Issued(tag, request)] => (*tag, request.clone()),
            other => panic!("expected one command, and got {other:?}"),
        }
    }
}
