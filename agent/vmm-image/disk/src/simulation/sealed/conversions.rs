//! Encryption, decryption and change of key, in place.

use std::{
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
};

use falsework_aoe_wire::{Call, Client, server::Source};
use falsework_orders::{ConversionOrders, ConversionStage, Extent, Moderation, encode};
use fastrand::Rng;

use super::{Node, form};
use crate::{
    Duty, Lens, Request,
    conversion::{
        Converter, Refusal,
        begin::begin,
        record::{RECORDS_BYTES, SLOT_BYTES},
    },
    simulation::{
        deployment::{Deployment, Plan, is_bootable, unique_sector},
        machine::Flush,
        network::Backend,
        pick, seeds,
    },
    veil::{Form, Veil},
};

fn is_settled(backend: &Backend) -> bool {
    backend
        .conversion
        .as_ref()
        .is_some_and(|it| it.stage == ConversionStage::Settled)
}

/// A disk that is full but for its journal, which stands in the state area's place.
fn full_disk(sector_bytes: u64, old: &Form, rng: &mut Rng) -> Deployment {
    let plan = Plan {
        sector_bytes,
        ..Plan::PLAIN
    };
    let slots = |sectors: u64| (sectors * sector_bytes).next_multiple_of(SLOT_BYTES);
    let journal = Extent {
        offset: slots(34 + pick(rng, &[0, 0, 20])),
        length: RECORDS_BYTES + slots(rng.u64(1..24)),
    };
    let mut orders = plan.orders([0; 32], rng);
    orders.state = journal;
    let end = journal.end() + (33 + rng.u64(..80)) * sector_bytes;
    let (mut before, mut promised) = (Vec::new(), Vec::new());
    for offset in (0..end).step_by(sector_bytes as usize) {
        let mut sector = unique_sector(rng, sector_bytes);
        if (journal.offset..journal.end()).contains(&offset) {
            sector.fill(0);
        }
        promised.push(sector[..].into());
        old.seal(offset, &mut sector);
        before.push(sector.into());
    }
    let objects = Default::default();
    Deployment {
        plan,
        orders,
        objects,
        before,
        promised,
    }
}

fn play(seed: u64, ignored_flush: Option<Flush>) {
    let mut rng = Rng::with_seed(seed);
    let sector_bytes = pick(&mut rng, &[512, 512, 512, 512, 512, 4096]);
    let forms = [[0, 1], [1, 0], [1, 2]][seed as usize % 3].map(|key| form(key, sector_bytes));
    let mut node = Node::new(full_disk(sector_bytes, &forms[0], &mut rng), rng.fork());
    (node.machine.converts, node.machine.ignored_flush) = (true, ignored_flush);
    let deployment = node.machine.deployment.clone();
    let journal = deployment.orders.state;

    for boots_left in (0..rng.u8(2..8)).rev() {
        let (is_last, client) = (boots_left == 0, node.power_on(boots_left == 0));
        // The last boot's reports have arrived only now.
        if is_settled(&node.network.backend) {
            break;
        }
        let backend = &mut node.network.backend;
        let stage = backend.conversion.as_ref().map(|it| it.stage);
        let orders = ConversionOrders {
            id: [7; 16],
            new_key: None,
            journal: stage.map(|_| journal),
            converted: stage >= Some(ConversionStage::Converted),
        };
        let report = |report: &_| _ = backend.call(0, Call::Report, &encode(report));
        match begin(&orders, journal, forms.clone(), &mut node.machine, report) {
            Ok(found) => {
                // So little that many commands must wait for it, and some be carried.
                let veil =
                    Veil::with_memory(found.lens(), sector_bytes * pick(&mut rng, &[16, 4096]));
                let moderation = Moderation {
                    cpu_percent: Some(100),
                    ..Moderation::default()
                };
                let duty = Duty::keeping(veil, Some(Converter::new(found, moderation)));
                node.run_guest(duty, client, is_last, is_settled);
            }
            Err(refusal) => {
                assert!(refusal == Refusal::Disk && node.machine.firmware_fuse.is_some())
            }
        }
        node.stop(is_last || rng.u8(..4) > 0);

        let lba_0 = &node.machine.disk.visible[0];
        if is_bootable(lba_0) && node.machine.oracle.allows(0, lba_0) {
            node.check_disk(&Lens::default(), |lba| !deployment.is_state(lba));
        }
        if !is_settled(&node.network.backend) {
            assert!(
                !deployment.lbas(journal).any(|lba| node.is_plaintext(lba)),
                "the journal holds plaintext"
            );
        }
    }
    assert!(is_settled(&node.network.backend));
    node.check_disk(&Lens::uniform(forms[1].clone()), |_| true);
}

fn survives(seed: u64, ignored_flush: Option<Flush>) -> bool {
    catch_unwind(AssertUnwindSafe(|| play(seed, ignored_flush))).is_ok()
}

fn assert_all_survive(seeds: Range<u64>) {
    for seed in seeds {
        assert!(survives(seed, None), "FALSEWORK_SEED={seed} fails");
    }
}

#[test]
fn no_cut_in_a_conversion_loses_a_byte() {
    assert_all_survive(seeds(900));
}

#[test]
#[ignore = "long"]
fn no_cut_in_a_conversion_loses_a_byte_in_many_more_runs() {
    assert_all_survive(900..12_000);
}

#[test]
fn every_flush_of_a_unit_is_needed() {
    use Flush::*;
    for flush in [UnitCopy, PendingRecord, Unit, RetiredRecord] {
        let seed = (0..2000).find(|&seed| !survives(seed, Some(flush)));
        let seed = seed.unwrap_or_else(|| panic!("nothing is lost without {flush:?}"));
        assert!(survives(seed, None), "seed {seed} fails with every flush");
    }
}

/// One boot of a change of key, which a test leads by the hand.
struct Rekeying {
    node: Node,
    duty: Duty,
    client: Client,
    /// The first unit that this boot converts beneath the guest.
    unit: Extent,
}

impl Rekeying {
    /// The converter has completed so many commands. A unit takes nine: its read, and four writes with their flushes.
    fn after(commands: usize) -> Self {
        let mut rng = Rng::with_seed(1);
        let mut node = Node::new(full_disk(512, &form(1, 512), &mut rng), rng);
        node.machine.converts = true;
        let mut this = Self::boot(node, false, None);
        this.run_until(|node| node.machine.completed.len() == commands);
        this
    }

    fn boot(mut node: Node, has_begun: bool, max_bytes_per_second: Option<u64>) -> Self {
        let place = node.machine.deployment.orders.state;
        let orders = ConversionOrders {
            id: [7; 16],
            new_key: None,
            journal: has_begun.then_some(place),
            converted: false,
        };
        let forms = [1, 2].map(|key| form(key, 512));
        let journal = begin(&orders, place, forms, &mut node.machine, |_| {}).unwrap();
        let moderation = Moderation {
            max_bytes_per_second,
            ..Moderation::default()
        };
        Self {
            unit: journal.next_unit().unwrap(),
            duty: Duty::keeping(
                Veil::new(journal.lens()),
                Some(Converter::new(journal, moderation)),
            ),
            client: node.network.new_client(),
            node,
        }
    }

    fn run_until(&mut self, is_done: impl Fn(&Node) -> bool) {
        (self.node).run_until(&mut self.duty, &mut self.client, |node, _| is_done(node));
    }

    /// Ends the conversion. True if every sector is then as the guest was told.
    fn ends_well(mut self) -> bool {
        self.run_until(|node| is_settled(&node.network.backend));
        let (lens, machine) = (Lens::uniform(form(2, 512)), &self.node.machine);
        (0..machine.disk.visible.len())
            .all(|lba| machine.oracle.allows(lba, &self.node.sector(lba, &lens)))
    }
}

#[test]
fn a_write_whose_loss_fails_only_the_guests_flush_is_made_again() {
    for (commands, is_overtaken) in (1..=9).flat_map(|count| [(count, false), (count, true)]) {
        let mut run = Rekeying::after(commands);
        run.node.machine.issue(Request::Flush, Vec::new());
        run.node.poll(&mut run.duty, &mut run.client);
        run.node.machine.disk.lose_cache();
        if is_overtaken {
            run.node.machine.run_errands();
            run.node.poll(&mut run.duty, &mut run.client);
        }
        run.node.machine.reset_port();
        assert!(run.ends_well(), "after {commands}, {is_overtaken}");
    }
}

/// A reset leaves a unit's last record in the cache. The guest then writes the unit, and the power goes.
#[test]
fn the_flush_of_a_journal_that_is_found_is_needed() {
    for ignored_flush in [None, Some(Flush::FoundState)] {
        let Rekeying { mut node, unit, .. } = Rekeying::after(8);
        node.stop(false);
        node.machine.ignored_flush = ignored_flush;
        let mut run = Rekeying::boot(node, true, Some(0));
        let (extent, durable) = (
            Extent {
                length: 512,
                ..unit
            },
            true,
        );
        let data = unique_sector(&mut run.node.rng, 512);
        let tag = run
            .node
            .machine
            .issue(Request::Write { extent, durable }, data);
        run.run_until(|node| node.machine.outcomes.contains_key(&tag));
        run.node.machine.disk.lose_cache();
        run.node.stop(true);
        let run = Rekeying::boot(run.node, true, None);
        assert_eq!(run.ends_well(), ignored_flush.is_none());
    }
}
