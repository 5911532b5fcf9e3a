//! Disks that any release's VMM has left in the midst of a fill, or of a conversion.

use std::{fs, path::Path, rc::Rc, sync::Arc};

use falsework_orders::{ConversionOrders, Phase, StreamOrders, decode, encode};
use falsework_vmm_cipher::Xts;
use fastrand::Rng;

use super::{
    deployment::{Deployment, Plan, build_tree},
    disk::Sector,
    machine::Machine,
    node::Node,
    releases,
    script::{SECOND, write},
};
use crate::{
    BlockDevice, Extent, Guest, Request,
    conversion::{begin::begin, journal::Journal},
    layout, script,
    veil::Form,
};

const SECTOR_BYTES: usize = 512;
const PLAN: Plan = Plan {
    sector_bytes: SECTOR_BYTES as u64,
    chunk_sectors: 2,
    fanout: 4,
    image_bytes: 12 * 1024,
    ..Plan::PLAIN
};

/// The disk in the midst of the fill, and after each later write of its header or of LBA 0.
const STAGES: [&str; 5] = ["filling", "placeholder", "closing", "masked", "finished"];

fn sectors(disk: &[u8]) -> Vec<Sector> {
    disk.chunks(SECTOR_BYTES).map(Rc::from).collect()
}

fn make_fill(folder: &Path) {
    let keep = |name: &str, bytes: &[u8]| fs::write(folder.join(name), bytes).unwrap();
    let line = |number| format!("image {:09}\n", number / 32).into_bytes();
    let image = Vec::from_iter((0..PLAN.image_bytes / 16).flat_map(line));
    let deployment = Deployment::of(PLAN, image.clone(), &mut Rng::with_seed(1));
    keep("image.raw", &image);
    keep("orders.json", &encode(&deployment.orders));
    let header = deployment.lbas(deployment.orders.state).start;

    let mut node = Node::with(deployment, Rng::with_seed(1));
    node.resume();
    node.run(write(node.sectors(1..2)));
    node.run(Request::Read(node.chunks(4..5)));
    node.run(Request::Trim(vec![node.chunks(9..11)]));
    node.run(write(node.chunks(6..8)));
    node.run(Request::Flush);
    node.run_for(3 * SECOND, Guest::Idle);

    node.limit_copy(None);
    for stage in STAGES {
        let marks = |node: &Node| [0, header].map(|lba| node.machine.disk.visible[lba].clone());
        if stage != STAGES[0] {
            let last = marks(&node);
            node.run_until(|node| marks(node) != last);
        }
        keep(&format!("{stage}.raw"), &node.machine.disk.visible.concat());
    }
    node.check_disk(|_| true);
}

#[test]
fn samples_of_every_release_are_filled_around_what_the_guest_wrote() {
    releases::check("vmm-state", make_fill, |folder| {
        let file = |name: &str| fs::read(folder.join(name)).unwrap();
        for stage in STAGES {
            let deployment = Deployment {
                plan: PLAN,
                orders: decode(&file("orders.json")).unwrap(),
                objects: build_tree(&PLAN, &file("image.raw")).1,
                before: sectors(&file(&format!("{stage}.raw"))),
                promised: sectors(&file("finished.raw")),
            };
            let mut node = Node::with(deployment, Rng::with_seed(1));
            node.network.backend.phase = Some(Phase::Streaming);
            node.resume();

            assert_eq!(node.vmm.is_some(), STAGES[..2].contains(&stage), "{stage}");
            if node.vmm.is_some() {
                node.finish();
            }
            node.check_disk(|_| true);
            let kept = [4, 6, 7, 9, 10];
            assert!(
                !node.fetched().iter().any(|it| kept.contains(it)),
                "{stage}"
            );
        }
    });
}

const JOURNAL: Extent = Extent {
    offset: 5 * 4096,
    length: 3 * 4096,
};

/// Each sector says which it is, and the first ends as a partition table does.
fn plaintext() -> Vec<u8> {
    let sector = |lba| format!("{lba:07}\n").repeat(SECTOR_BYTES / 8).into_bytes();
    let mut disk = Vec::from_iter((0..104).flat_map(sector));
    disk[446..510].fill(0);
    disk[510..512].copy_from_slice(&[0x55, 0xaa]);
    disk
}

/// Boots a node that is to encrypt this disk. `journal` is where its orders say that one is.
fn boot(disk: &[u8], key: &[u8], journal: Option<Extent>) -> (Machine, Journal) {
    let deployment = Deployment {
        plan: PLAN,
        orders: StreamOrders {
            state: JOURNAL,
            ..PLAN.orders([0; 32], &mut Rng::with_seed(1))
        },
        objects: Default::default(),
        before: sectors(disk),
        promised: Vec::new(),
    };
    let mut machine = Machine::new(deployment.into(), Rng::with_seed(1));
    let orders = ConversionOrders {
        id: [7; 16],
        new_key: None,
        journal,
        converted: false,
    };
    let key = Xts::new(key.try_into().unwrap(), SECTOR_BYTES);
    let forms = [Form(None), Form(Some(Arc::new(key)))];
    let journal = begin(&orders, JOURNAL, forms, &mut machine, |_| {}).unwrap();
    (machine, journal)
}

/// The tables are encrypted, and so is one more unit, whose record still says that it is pending.
fn make_conversion(folder: &Path) {
    let key = Vec::from_iter(1..=64);
    let (mut machine, journal) = boot(&plaintext(), &key, None);
    let unit = journal.next_unit().unwrap();
    let mut steps = journal.convert(unit, machine.read_extent(unit).unwrap());
    steps.truncate(steps.len() - 2);
    script::run(steps, &mut machine).unwrap();
    fs::write(folder.join("key"), key).unwrap();
    fs::write(folder.join("plain.raw"), plaintext()).unwrap();
    fs::write(folder.join("disk.raw"), machine.disk.visible.concat()).unwrap();
}

#[test]
fn samples_of_every_release_are_read_half_encrypted() {
    releases::check("vmm-journal", make_conversion, |folder| {
        let file = |name| fs::read(folder.join(name)).unwrap();
        let plain = file("plain.raw");

        let (machine, journal) = boot(&file("disk.raw"), &file("key"), Some(JOURNAL));

        assert_eq!(journal.next_unit().unwrap().offset, JOURNAL.end());
        for bytes in [0..JOURNAL.offset, JOURNAL.end()..plain.len() as u64] {
            let mut data = machine.disk.read(layout::extent(bytes.clone()));
            let expected = &plain[bytes.start as usize..bytes.end as usize];
            assert!(data != expected);
            journal.lens().open(bytes.start, &mut data);
            assert!(data == expected);
        }
    });
}
