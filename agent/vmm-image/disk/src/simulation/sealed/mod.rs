//! Nodes whose VMM is their cipher, cut off again and again.

mod conversions;
mod fills;

use std::{rc::Rc, sync::Arc, time::Duration};

use falsework_aoe_wire::Client;
use falsework_vmm_cipher::Xts;
use fastrand::Rng;

use super::{
    deployment::Deployment,
    guest::{StateWrites, Workload},
    machine::Machine,
    network::{Backend, Network, Weather},
    pick,
};
use crate::{Duty, Guest, Lens, Need, Verdict, veil::Form};

/// The guest falls quiet and the faults end after this many steps of one boot.
const STORM_STEPS: u32 = 300;

fn key(number: u8, sector_bytes: u64) -> Xts {
    Xts::new(
        &std::array::from_fn(|at| at as u8 ^ number),
        sector_bytes as usize,
    )
}

/// Key 0 is none.
fn form(number: u8, sector_bytes: u64) -> Form {
    Form((number > 0).then(|| Arc::new(key(number, sector_bytes))))
}

struct Node {
    machine: Machine,
    network: Network,
    error_rate: f64,
    rng: Rng,
}

impl Node {
    fn new(deployment: Deployment, mut rng: Rng) -> Self {
        let (root, objects) = (deployment.orders.root, deployment.objects.clone());
        Self {
            machine: Machine::new(Rc::new(deployment), rng.fork()),
            network: Network::new(root, objects, rng.fork()),
            error_rate: pick(&mut rng, &[0.0, 0.0, 0.0, 0.05, 0.3]),
            rng,
        }
    }

    /// Readies a boot, which may lose its power in firmware unless it is the last.
    fn power_on(&mut self, is_last: bool) -> Client {
        self.network.weather = Weather::random(&mut self.rng);
        self.network.backend.control_plane_away = false;
        self.network.backend.is_steady = false;
        let is_cut = !is_last && self.rng.u8(..4) == 0;
        self.machine.firmware_fuse = is_cut.then(|| self.rng.u32(..50));
        self.network.new_client()
    }

    /// Runs the guest until it is cut off, or in the last boot until the VMM has nothing left to do.
    /// `is_open` tells whether the guest may have been given the state area.
    fn run_guest(
        &mut self,
        mut duty: Duty,
        mut client: Client,
        is_last: bool,
        is_open: fn(&Backend) -> bool,
    ) {
        let (machine, network, rng) = (&mut self.machine, &mut self.network, &mut self.rng);
        let mut workload = Workload::random(rng);
        let (activity, idleness) = (rng.f64(), pick(rng, &[0.0, 0.5, 1.0]));
        let (disk_speed, most_steps) = (rng.u32(1..6), pick(rng, &[30, 100, 400]));
        let cut = if is_last {
            u32::MAX
        } else {
            rng.u32(..most_steps)
        };
        machine.outcomes.clear();
        for step in 0..cut {
            assert!(step < 30_000, "the work does not end");
            let is_stormy = step < STORM_STEPS;
            machine.error_rate = if is_stormy { self.error_rate } else { 0.0 };
            network.backend.control_plane_away ^= rng.u8(..100) == 0;
            network.backend.control_plane_away &= is_stormy;
            while is_stormy && rng.f64() < activity * 0.7 {
                let state_writes = match is_open(&network.backend) {
                    true => StateWrites::MayLand,
                    false => StateWrites::MustFail,
                };
                workload.act(machine, state_writes, rng);
            }
            let guest = match !is_stormy || rng.f64() < idleness {
                true => Guest::Idle,
                false => Guest::Busy,
            };
            let now = network.now();
            let need = duty.poll(machine, &mut client, network, now, guest);
            (0..rng.u32(..=disk_speed)).for_each(|_| _ = machine.turn_disk());
            let longest = if need == Need::Nothing { 300_000 } else { 2000 };
            network.wait(Duration::from_micros(rng.u64(1..longest)));

            if duty.is_complete() {
                duty.say_farewell();
            }
            if (duty.is_dismissed() || network.backend.is_steady) && machine.queued().len() == 0 {
                break;
            }
        }
        machine.error_rate = 0.0;
        for tag in workload.forbidden {
            let outcome = machine.outcomes.remove(&tag);
            assert!(
                outcome.is_none_or(|(verdict, _)| verdict == Verdict::Fail),
                "the guest wrote the state area"
            );
        }
        if self.error_rate == 0.0 && !is_open(&network.backend) {
            assert!(
                machine
                    .outcomes
                    .values()
                    .all(|(verdict, _)| *verdict != Verdict::Fail)
            );
            assert_eq!(network.backend.failures, []);
        }
    }

    /// A millisecond in which the guest idles, and the disk does nothing.
    fn poll(&mut self, duty: &mut Duty, client: &mut Client) {
        let (machine, now) = (&mut self.machine, self.network.now());
        duty.poll(machine, client, &mut self.network, now, Guest::Idle);
        self.network.wait(Duration::from_millis(1));
    }

    /// Has the disk carry out one command after each poll, until `is_done` holds.
    fn run_until(
        &mut self,
        duty: &mut Duty,
        client: &mut Client,
        is_done: impl Fn(&Self, &Duty) -> bool,
    ) {
        while !is_done(self, duty) {
            assert!(self.network.now().as_secs() < 60, "it never happens");
            self.poll(duty, client);
            self.machine.turn_disk();
        }
    }

    fn stop(&mut self, loses_power: bool) {
        self.machine.reset();
        self.machine.oracle.may_revert = !loses_power;
        if loses_power {
            self.machine.disk.lose_power(&mut self.rng);
        }
    }

    /// One sector of the raw disk, as cryptsetup would show it.
    fn sector(&self, lba: usize, lens: &Lens) -> Vec<u8> {
        let mut sector = self.machine.disk.visible[lba].to_vec();
        lens.open((lba * sector.len()) as u64, &mut sector);
        sector
    }

    fn check_disk(&self, lens: &Lens, is_wanted: impl Fn(usize) -> bool) {
        for lba in (0..self.machine.disk.visible.len()).filter(|&lba| is_wanted(lba)) {
            assert!(
                self.machine.oracle.allows(lba, &self.sector(lba, lens)),
                "LBA {lba} is wrong"
            );
        }
    }

    /// Whether a sector looks like most that the image and the guest have, and no ciphertext does.
    fn is_plaintext(&self, lba: usize) -> bool {
        let middle = &self.machine.disk.visible[lba][100..132];
        middle[0] != 0 && middle.iter().all(|&byte| byte == middle[0])
    }
}
