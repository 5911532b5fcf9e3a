//! Whole deployments, cut off again and again.

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use falsework_orders::{FailureCode, Profile};
use fastrand::Rng;

use super::{
    deployment::Plan,
    guest::{StateWrites, Workload},
    machine::Flush,
    network::Weather,
    node::Node,
    pick, seeds,
};
use crate::{Guest, Need, Verdict, errand::Owner};

/// The guest falls quiet and the faults end after this many steps of one boot.
const STORM_STEPS: u32 = 400;

/// Five reads, two flushes, of which each counts twice, and two writes.
const FIRMWARE_COMMANDS_TO_LBA_0: u32 = 11;

/// When a boot is cut off. The windows that matter are a few commands wide, so most cuts are aimed.
#[derive(Clone, Copy, Debug)]
enum Cut {
    InFirmware { commands: u32 },
    AfterSteps(u32),
    AfterErrands(Owner, usize),
    Never,
}

impl Cut {
    fn random(rng: &mut Rng) -> Self {
        match rng.u8(..10) {
            0..2 => Self::InFirmware {
                commands: rng.u32(..14),
            },
            2 => Self::AfterSteps(rng.u32(..20)),
            3..5 => Self::AfterSteps(rng.u32(..200)),
            5..7 => Self::AfterErrands(Owner::Committer, rng.usize(1..10)),
            7 => Self::AfterErrands(Owner::Carrier, rng.usize(1..8)),
            _ => Self::AfterErrands(Owner::Finish, rng.usize(2..12)),
        }
    }
}

struct Run {
    node: Node,
    error_rate: f64,
    /// A guest has had the state area to itself before the control plane knew of the finish.
    state_at_risk: bool,
}

impl Run {
    fn new(seed: u64, ignored_flush: Option<Flush>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut node = Node::new(Plan::random(&mut rng), rng.fork());
        node.machine.ignored_flush = ignored_flush;
        Self {
            node,
            error_rate: pick(&mut rng, &[0.0, 0.0, 0.0, 0.0, 0.05, 0.4]),
            state_at_risk: false,
        }
    }

    fn play(&mut self) {
        for _ in 0..self.node.rng.u8(1..7) {
            let cut = Cut::random(&mut self.node.rng);
            if self.node.boots_by_itself() && self.node.rng.bool() {
                self.boot_from_disk();
            } else {
                self.boot_from_network(cut);
            }
            let loses_power = self.node.rng.u8(..4) > 0;
            self.node.stop(loses_power);
        }
        self.boot_from_network(Cut::Never);
        assert!(self.node.network.backend.is_filled() || self.state_at_risk);
        self.node.check_disk(|_| true);
        self.node.stop(true);
    }

    fn boot_from_disk(&mut self) {
        self.state_at_risk |= self.node.rng.u8(..4) == 0;
        self.run_bare_guest(self.state_at_risk);
    }

    fn boot_from_network(&mut self, cut: Cut) {
        let node = &mut self.node;
        node.network.weather = Weather::random(&mut node.rng);
        node.network.backend.control_plane_away = false;
        node.machine.firmware_fuse = match cut {
            Cut::InFirmware { commands } => Some(commands),
            _ => None,
        };
        let mut orders = node.orders();
        // Fresh orders that come late must do no harm while the state is there.
        orders.fresh |= !self.state_at_risk && node.rng.u8(..10) == 0;
        orders.moderation.max_bytes_per_second = pick(&mut node.rng, &[None, None, Some(100_000)]);
        let runs =
            (0..pick(&mut node.rng, &[0, 0, 30])).map(|_| (node.rng.u64(..250), node.rng.u64(..9)));
        orders.profile = Profile(runs.collect());
        match node.boot(orders).map_err(|failure| (failure.code, failure)) {
            Ok(()) if node.vmm.is_some() => self.run_guest(cut),
            Ok(()) => self.run_bare_guest(true),
            Err((FailureCode::DiskError, _)) if matches!(cut, Cut::InFirmware { .. }) => {}
            Err((FailureCode::StateMissing, _)) if self.state_at_risk => {}
            Err((_, failure)) => panic!("the boot failed: {}", failure.message),
        }
    }

    fn run_bare_guest(&mut self, writes_state: bool) {
        let node = &mut self.node;
        node.expose_state();
        let mut workload = Workload::random(&mut node.rng);
        let state_writes = match writes_state {
            true => StateWrites::MayLand,
            false => StateWrites::Avoided,
        };
        for _ in 0..pick(&mut node.rng, &[0, 5, 40]) {
            workload.act(&mut node.machine, state_writes, &mut node.rng);
            node.machine.pass_all();
            node.machine.turn_disk();
        }
    }

    /// Runs the guest under the VMM, until the cut or until the VMM has gone.
    fn run_guest(&mut self, cut: Cut) {
        let node = &mut self.node;
        let mut workload = Workload::random(&mut node.rng);
        let (activity, idleness) = (node.rng.f64(), pick(&mut node.rng, &[0.0, 0.5, 1.0]));
        let (disk_speed, mut linger) = (node.rng.u32(1..6), pick(&mut node.rng, &[0, 0, 1, 6]));
        node.machine.error_rate = self.error_rate;
        node.machine.completed.clear();
        node.machine.outcomes.clear();
        for step in 0.. {
            assert!(step < 30_000, "the fill does not end");
            let is_stormy = step < STORM_STEPS;
            if is_stormy {
                disturb_network(node);
            } else {
                node.machine.error_rate = 0.0;
                node.network.backend.control_plane_away = false;
            }
            while is_stormy && node.rng.f64() < activity * 0.7 {
                let state_writes = match node.network.backend.is_filled() {
                    true => StateWrites::MayLand,
                    false => StateWrites::MustFail,
                };
                workload.act(&mut node.machine, state_writes, &mut node.rng);
            }
            let is_idle = !is_stormy || node.rng.f64() < idleness;
            let need = node.poll(if is_idle { Guest::Idle } else { Guest::Busy });
            for _ in 0..node.rng.u32(..=disk_speed) {
                node.machine.turn_disk();
            }
            let longest = match need {
                Need::Urgent => 2,
                Need::Background => pick(&mut node.rng, &[2, 2, 40]),
                Need::Nothing => 1400,
            };
            let micros = node.rng.u64(1..longest * 1000);
            node.network.wait(Duration::from_micros(micros));

            if node.stream().is_complete() {
                node.stream().say_farewell();
            }
            let is_due = match cut {
                Cut::InFirmware { .. } => true,
                Cut::AfterSteps(steps) => step >= steps,
                Cut::AfterErrands(owner, count) => {
                    let completed = node.machine.completed.iter();
                    completed.filter(|(by, _)| *by == owner).count() >= count
                }
                Cut::Never => false,
            };
            if node.stream().is_dismissed() || (is_due && linger == 0) {
                break;
            }
            linger -= u32::from(is_due);
        }
        node.machine.error_rate = 0.0;
        for tag in workload.forbidden {
            let outcome = node.machine.outcomes.remove(&tag);
            let is_refused = outcome.is_none_or(|(verdict, _)| verdict == Verdict::Fail);
            assert!(is_refused, "the guest wrote the state area");
        }
        if self.error_rate == 0.0 && !node.network.backend.is_filled() {
            let mut outcomes = node.machine.outcomes.values();
            assert!(outcomes.all(|(verdict, _)| *verdict != Verdict::Fail));
            assert_eq!(node.network.backend.failures, []);
        }
    }
}

fn disturb_network(node: &mut Node) {
    let outage = Duration::from_millis(pick(&mut node.rng, &[0, 100, 100, 7000]));
    match node.rng.u16(..1000) {
        0 => node.network.restart_server(outage),
        1 => node.network.away_until = node.network.now() + outage,
        2..6 => node.network.backend.control_plane_away ^= true,
        _ => {}
    }
}

fn survives(seed: u64, ignored_flush: Option<Flush>) -> bool {
    catch_unwind(AssertUnwindSafe(|| Run::new(seed, ignored_flush).play())).is_ok()
}

fn assert_all_survive(seeds: Range<u64>) {
    for seed in seeds {
        assert!(survives(seed, None), "FALSEWORK_SEED={seed} fails");
    }
}

#[test]
fn no_cut_loses_a_byte() {
    assert_all_survive(seeds(2000));
}

#[test]
#[ignore = "long"]
fn no_cut_loses_a_byte_in_many_more_runs() {
    assert_all_survive(2000..100_000);
}

/// A reset once LBA 0 is written and before it is flushed, an OS that boots from it and ruins the state, and a
/// power cut. With `in_firmware`, an earlier power cut has left those last writes to the next boot.
fn survives_the_worst_finish(seed: u64, in_firmware: bool, ignored_flush: Option<Flush>) -> bool {
    let mut node = Node::new(Plan::PLAIN, Rng::with_seed(seed));
    node.machine.ignored_flush = ignored_flush;
    node.boot(node.orders()).unwrap();
    let last_flush = (Owner::Finish, Some(Flush::ClosingHeader));
    while !(node.boots_by_itself() || in_firmware && node.machine.completed.contains(&last_flush)) {
        node.poll(Guest::Idle);
        node.machine.turn_disk();
        node.network.wait(Duration::from_millis(1));
    }
    node.stop(in_firmware);
    if in_firmware {
        node.machine.firmware_fuse = Some(FIRMWARE_COMMANDS_TO_LBA_0);
        assert!(node.boot(node.orders()).is_err() && node.boots_by_itself());
        node.machine.firmware_fuse = None;
        node.stop(false);
    }

    let state = node.machine.deployment.orders.state;
    let ruins = vec![0xee; state.length as usize];
    node.machine.disk.write_through(state.offset, &ruins);
    node.stop(true);
    let _ = node.boot(node.orders());
    node.machine.oracle.allows(0, &node.machine.disk.visible[0])
}

#[test]
fn lba_0_outlasts_an_os_that_boots_from_the_cache_and_ruins_the_state() {
    for (in_firmware, flush) in [(false, Flush::MaskedLba0), (true, Flush::RecoveredMask)] {
        let all_survive =
            |ignored| (0..12).all(|seed| survives_the_worst_finish(seed, in_firmware, ignored));
        assert!(all_survive(None));
        assert!(!all_survive(Some(flush)));
    }
}

#[test]
fn every_flush_is_needed() {
    use Flush::*;
    for flush in [
        ZeroedTable,
        FirstState,
        FirstHeader,
        FoundState,
        RecoveredLba0,
        ChunksBeforeMap,
        Map,
        CarriedWrite,
        Table,
        ClosingHeader,
        Lba0,
    ] {
        let seed = (0..2000).find(|&seed| !survives(seed, Some(flush)));
        let seed = seed.unwrap_or_else(|| panic!("nothing is lost without {flush:?}"));
        println!("without {flush:?}, seed {seed} fails");
        assert!(survives(seed, None), "seed {seed} fails with every flush");
    }
}
