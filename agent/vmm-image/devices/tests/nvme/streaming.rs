//! Seeded deployments with the real disk logic on top, plain and encrypted: firmware, then an OS
//! that never rests, then bare metal. The disk's own simulation has the power cuts.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use falsework_disk_tree::Shape;
use falsework_orders::{DiskIdentity, StreamEncryption, StreamOrders, WrappedKey};
use falsework_vmm_cipher::Xts;
use falsework_vmm_disk::Duty;
use fastrand::Rng;

use crate::model::{
    controller::{DISK, LEFTOVER, SECTORS},
    driver::{Driver, Operation, Outcome, Reset, SLOTS},
    extent, for_each_seed,
    machine::{Logic, Machine},
    pick,
    server::Server,
    stamps::{self, IMAGE, STORM_STEPS, Stamp, sectors},
};

const STATE: Range<u64> = 1000..1022;
const WITHHELD: [Range<u64>; 2] = [0..4, SECTORS - 2..SECTORS];

fn first_stamp(lba: u64, is_encrypted: bool) -> Stamp {
    match stamps::of_image(lba) {
        Some(stamp) => stamp,
        _ if lba >= STATE.start || is_encrypted => 0,
        _ => Stamp::from_le_bytes([LEFTOVER; 4]),
    }
}

fn key() -> Xts {
    Xts::new(&std::array::from_fn(|at| at as u8), 512)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Reads,
    Writes(Stamp),
    /// It is advice, which may have no effect.
    Trims,
    None,
}

struct Run {
    machine: Machine,
    driver: Driver,
    /// What each sector may hold, by what the guest was told.
    allowed: Vec<Vec<Stamp>>,
    outstanding: BTreeMap<usize, (Range<u64>, Effect)>,
    is_encrypted: bool,
    /// Whether this run has errors and resets, and so commands that fail.
    is_rough: bool,
    rng: Rng,
}

impl Run {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (mut machine, is_encrypted) = (Machine::new(&mut rng), rng.u8(..3) == 0);
        let first_stamp = |lba| first_stamp(lba, is_encrypted);
        let (image, clock) = (sectors(IMAGE.map(first_stamp)), machine.board.clock.clone());
        let mut server = Server::new(&image, Shape::new(4096, 8).unwrap(), clock.clone());
        let mut client = server.client();
        let orders = StreamOrders {
            deployment: [1; 16],
            fresh: true,
            encryption: is_encrypted.then(|| StreamEncryption {
                key: WrappedKey {
                    sender: [0; 32],
                    sealed: Vec::new(),
                },
                padded_bytes: STATE.start * 512,
            }),
            filled: false,
            disk: DiskIdentity {
                size_bytes: DISK.size_bytes,
                sector_size: DISK.sector_size,
                ..DiskIdentity::default()
            },
            zeroed: false,
            root: server.root,
            image_bytes: image.len() as u64,
            state: extent(STATE),
            withheld: WITHHELD.map(extent).into(),
            overlay: Vec::new(),
            ..StreamOrders::default()
        };
        let mut tick = || {
            clock.set(clock.get() + Duration::from_millis(1));
            clock.get()
        };
        let (key, network) = (is_encrypted.then(key), (&mut client, &mut server));
        let duty = Duty::stream(
            orders,
            key,
            &mut *machine.controller(),
            network,
            &mut tick,
            0,
        );
        machine.logic = Some(Logic {
            duty: duty.unwrap().unwrap(),
            client,
            server,
        });
        Self {
            machine,
            driver: Driver::new(rng.fork(), true),
            allowed: (0..SECTORS).map(|lba| vec![first_stamp(lba)]).collect(),
            outstanding: BTreeMap::new(),
            is_encrypted,
            is_rough: rng.bool(),
            rng,
        }
    }

    fn play(&mut self) {
        let (depth, firmware_steps) = (pick(&mut self.rng, &[1, 3, SLOTS]), self.rng.u32(..100));
        let error_rate = pick(&mut self.rng, &[0.0, 0.01, 0.1]);
        self.driver.start(&mut self.machine);
        let mut later_steps = 0;
        for step in 0.. {
            assert!(step < 100_000, "the fill or a command never ends");
            let is_stormy = self.is_rough && step < STORM_STEPS;
            self.machine.controller().error_rate = if is_stormy { error_rate } else { 0.0 };
            if self.driver.is_firmware && self.driver.is_idle() && step >= firmware_steps {
                self.driver.is_firmware = false;
                self.driver.reset(&mut self.machine, Reset::Disable);
            }
            if is_stormy && self.rng.u8(..100) == 0 {
                let reset = pick(&mut self.rng, &Reset::ALL);
                self.driver.reset(&mut self.machine, reset);
            }
            for (slot, outcome) in self.driver.serve(&mut self.machine) {
                self.end(slot, outcome);
            }
            let is_steady = self.machine.logic.as_ref().unwrap().duty.is_steady();
            later_steps += u32::from(self.machine.is_bare || is_steady);
            if later_steps > 100 && self.driver.is_idle() {
                break;
            }
            let is_changing_over = self.driver.is_firmware && step >= firmware_steps;
            for _ in 0..pick(&mut self.rng, &[1, 1, 1, 30]) {
                if later_steps <= 100 && self.outstanding.len() < depth && !is_changing_over {
                    self.issue();
                }
            }
            (0..self.rng.u8(1..6)).for_each(|_| self.machine.step());
        }
        let mut disk = self.machine.controller().sectors(0..SECTORS).to_vec();
        if self.is_encrypted {
            key().decrypt(0, &mut disk);
        }
        self.check(0..SECTORS, &disk);
        let neighbour = &self.machine.controller().namespaces[1];
        assert!(neighbour.iter().all(|&byte| byte == LEFTOVER));
    }

    fn issue(&mut self) {
        let rng = &mut self.rng;
        let (queue, anywhere) = (rng.usize(self.driver.io_queues()), rng.u64(..SECTORS));
        let start = pick(rng, &[0, anywhere, anywhere, anywhere & !7, anywhere & !7]);
        let count = pick(rng, &[1, 2, 8, 8, 17, 40]);
        let (lbas, stamp) = (start..SECTORS.min(start + count), rng.u32(..));
        let write = || Operation::write(start, sectors(lbas.clone().map(|_| stamp)));
        let (operation, effect) = match rng.u8(..20) {
            0..9 => (Operation::read(lbas.clone()), Effect::Reads),
            9..15 => (write(), Effect::Writes(stamp)),
            15 => (write().forced(), Effect::Writes(stamp)),
            16 => (Operation::on_sectors(0x08, lbas.clone()), Effect::Writes(0)),
            17 => (Operation::trim(lbas.clone()), Effect::Trims),
            _ => (Operation::flush(), Effect::None),
        };
        let overlaps = |other: &Range<u64>| other.start < lbas.end && lbas.start < other.end;
        let would_fail = matches!(effect, Effect::Writes(_)) && overlaps(&STATE);
        if !self.driver.has_room(queue)
            || self.outstanding.values().any(|(other, _)| overlaps(other))
            || (would_fail && !self.is_rough)
        {
            return;
        }
        for lba in lbas.clone() {
            self.allowed[lba as usize].extend(match effect {
                Effect::Writes(stamp) => Some(stamp),
                Effect::Trims => Some(0),
                _ => None,
            });
        }
        let slot = self.driver.issue(&mut self.machine, queue, &operation);
        self.outstanding.insert(slot, (lbas, effect));
    }

    fn end(&mut self, slot: usize, outcome: Outcome) {
        let (lbas, effect) = self.outstanding.remove(&slot).unwrap();
        match (outcome, effect) {
            (Err(status), _) => assert!(self.is_rough, "a command failed with {status:#x}"),
            (Ok(data), Effect::Reads) => self.check(lbas, &data),
            (Ok(_), Effect::Writes(stamp)) => {
                self.allowed[lbas.start as usize..lbas.end as usize].fill(vec![stamp]);
            }
            (Ok(_), _) => {}
        }
    }

    fn check(&self, lbas: Range<u64>, data: &[u8]) {
        for (lba, sector) in lbas.zip(data.chunks(512)) {
            let stamp = Stamp::from_le_bytes(sector[..4].try_into().unwrap());
            let is_right =
                self.allowed[lba as usize].contains(&stamp) && sector[4..] == sector[..508];
            assert!(is_right, "LBA {lba} holds {stamp:#x}");
        }
    }
}

#[test]
fn the_guest_reads_what_it_should_from_firmware_to_bare_metal() {
    for_each_seed(100, |seed| Run::new(seed).play());
}

#[test]
#[ignore = "long"]
fn the_guest_reads_what_it_should_in_many_more_runs() {
    for_each_seed(5000, |seed| Run::new(seed).play());
}
