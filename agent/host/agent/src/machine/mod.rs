//! A machine's keeper: the process that starts its QEMU, and lives for as long as the machine.

mod boot;
mod console;
pub mod links;
pub mod seed;
mod tpm;

use std::time::{Duration, Instant};
use std::{fs, io, thread};

use uuid::Uuid;

pub use self::boot::FIRMWARE;
use self::boot::{Boot, End};
use crate::TICK;
use crate::documents::{self, Bulletin, Watched};
use crate::folders::{self, Folders};
use crate::orders::{Machine, Orders, Power};
use crate::report::{MachineReport, MachineState};

const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Returns once the machine is discarded. If its orders cease, the last ones hold.
pub fn keep(folders: &Folders, id: Uuid) -> io::Result<()> {
    let guests = folders::listen(&boot::serial_socket(folders, id))?;
    console::start(guests, folders::listen(&folders.console(id))?);
    let mut orders = Watched::<Orders>::new(folders.orders());
    let mut bulletin = Bulletin::new(folders.report(id));
    let (mut keeper, mut machine) = (Keeper::new(folders, id), None);
    loop {
        let orders = orders.latest();
        if orders.discard.contains(&id) {
            return Ok(());
        }
        machine = orders.machine(id).cloned().or(machine);
        if let Some(machine) = &machine {
            bulletin.post(&keeper.follow(machine, &orders));
        }
        thread::sleep(TICK);
    }
}

struct Keeper<'f> {
    folders: &'f Folders,
    boot: Option<Boot>,
    /// The `start` that is being followed.
    start: u64,
    /// The `start` after which the guest switched itself off. It outlasts a restart of the host.
    halted: Option<u64>,
    failure: Option<(String, Instant)>,
}

impl<'f> Keeper<'f> {
    fn new(folders: &'f Folders, id: Uuid) -> Self {
        let halted = fs::read_to_string(folders.machine(id).join("halted"));
        Self {
            folders,
            boot: None,
            start: 0,
            halted: halted.ok().and_then(|text| text.parse().ok()),
            failure: None,
        }
    }

    fn follow(&mut self, machine: &Machine, orders: &Orders) -> MachineReport {
        if machine.power == Power::Off || machine.start != self.start {
            (self.boot, self.failure, self.start) = (None, None, machine.start);
        }
        if let Some(ended) = self.boot.take_if(|boot| !boot.follow(machine.power)) {
            match ended.end() {
                End::Reset => {}
                End::SwitchedOff => {
                    let note = self.folders.machine(machine.id).join("halted");
                    let _ = documents::store(&note, self.start.to_string().as_bytes());
                    self.halted = Some(self.start);
                }
                End::Crashed(cause) => self.failure = Some((cause, Instant::now())),
            }
        }
        let (state, trouble) = match &self.boot {
            Some(boot) => (boot.state, String::new()),
            None => self.power_on(machine, orders),
        };
        MachineReport {
            id: machine.id,
            start: self.start,
            state,
            trouble,
            boot: self.boot.as_ref().map_or(Uuid::nil(), |boot| boot.id),
            measurement: self.boot.as_ref().and_then(Boot::measurement),
        }
    }

    fn power_on(&mut self, machine: &Machine, orders: &Orders) -> (MachineState, String) {
        if machine.power != Power::On || self.halted == Some(self.start) {
            return (MachineState::Off, String::new());
        }
        self.failure.take_if(|(_, at)| at.elapsed() > RETRY_AFTER);
        if let Some((cause, _)) = &self.failure {
            return (MachineState::Failed, cause.clone());
        }
        let client = links::client_volume(self.folders, machine, orders);
        if let Some(lacking) = Boot::lacks(self.folders, machine, client.as_deref()) {
            return (MachineState::Waiting, format!("It waits for {lacking}."));
        }
        match Boot::start(self.folders, machine, client.as_deref()) {
            Ok(boot) => self.boot = Some(boot),
            Err(error) => self.failure = Some((error.to_string(), Instant::now())),
        }
        (MachineState::Waiting, String::new())
    }
}
