//! The heap that the largest deployment takes, under a guest that makes it work.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use falsework_disk_tree::{HOLE, Hash, ROOT_LEVEL, Root, hash};
use falsework_orders::{DiskIdentity, Patch, StreamOrders};
use fastrand::Rng;

use super::{
    deployment::{Objects, served},
    network::Network,
    script::write,
};
use crate::{
    BlockDevice, Controller, DiskError, Event, Extent, Geometry, Guest, Io, IoId, Request, Start,
    Tag, Verdict, begin,
};

const MIB: u64 = 1 << 20;
const CHUNK: u64 = 64 << 10;
const IMAGE: u64 = 2 << 40;
const DISK: u64 = IMAGE + 64 * MIB;
/// The image is holes but for islands of data, enough of them to fill the cache of tree nodes.
const ISLANDS: u64 = 80;
const QUEUE_DEPTH: usize = 32;

fn island(number: u64) -> Extent {
    Extent {
        offset: number * (IMAGE / 128),
        length: if number < 2 { 6 * MIB } else { 2 * CHUNK },
    }
}

/// Built from the islands up, since the store's builder would visit every hole.
fn sparse_tree(rng: &mut Rng) -> (Hash, Objects) {
    let mut chunk = vec![0; CHUNK as usize];
    rng.fill(&mut chunk);
    let (object, name) = (served(&chunk), hash(&chunk));
    let islands = (0..ISLANDS).map(island);
    let indexes = islands.flat_map(|at| at.offset / CHUNK..at.end() / CHUNK);
    let mut names: BTreeMap<u64, Hash> = indexes.map(|index| (index, name)).collect();
    let mut objects: Objects = names.keys().map(|&at| ((0, at), object.clone())).collect();
    let mut root = Root {
        size_bytes: IMAGE,
        padding_bytes: 0,
        chunk_bytes: CHUNK as u32,
        fanout: 512,
        top: HOLE,
    };
    for level in 1..=root.height() {
        let mut nodes = BTreeMap::new();
        for (index, name) in std::mem::take(&mut names) {
            let empty = || vec![0; root.object_len(level, index / 512).unwrap()];
            let node = nodes.entry(index / 512).or_insert_with(empty);
            node.as_chunks_mut().0[index as usize % 512] = name;
        }
        for (index, node) in nodes {
            names.insert(index, hash(&node));
            objects.insert((level, index), served(&node));
        }
    }
    root.top = names[&0];
    objects.insert((ROOT_LEVEL, 0), served(&root.to_bytes()));
    (hash(&root.to_bytes()), objects)
}

/// With as much overlay as is allowed.
fn orders(root: Hash) -> StreamOrders {
    let extent = |offset, length| Extent { offset, length };
    let patch = |offset, length| Patch {
        offset,
        data: vec![1; length as usize],
    };
    StreamOrders {
        deployment: [1; 16],
        fresh: true,
        filled: false,
        disk: DiskIdentity {
            size_bytes: DISK,
            sector_size: 512,
            ..DiskIdentity::default()
        },
        zeroed: true,
        root,
        image_bytes: IMAGE,
        state: extent(IMAGE + MIB, MIB + IMAGE / (256 << 10)),
        withheld: vec![extent(0, 34 * 512), extent(DISK - 33 * 512, 33 * 512)],
        overlay: vec![patch(IMAGE - MIB, MIB), patch(DISK - 4 * MIB, 3 * MIB)],
        ..StreamOrders::default()
    }
}

/// A disk that keeps nothing, and is slow enough for the VMM's commands to pile up.
#[derive(Default)]
struct Sink {
    events: VecDeque<Event>,
    errands: VecDeque<(IoId, Io)>,
    held: usize,
}

impl Sink {
    fn turn(&mut self) {
        if let Some((id, io)) = self.errands.pop_front() {
            let data = match io {
                Io::Read(extent) => vec![0; extent.length as usize],
                _ => Vec::new(),
            };
            self.events.push_back(Event::Completed(id, Ok(data)));
        }
    }
}

impl Controller for Sink {
    fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn answer(&mut self, tag: Tag, verdict: Verdict) {
        self.held -= 1;
        assert_ne!(verdict, Verdict::Fail);
        if verdict == Verdict::Pass {
            self.events.push_back(Event::Finished(tag, Ok(())));
        }
    }

    fn copy_to_guest(&mut self, _: Tag, _: u64, _: &[u8]) {}

    fn copy_from_guest(&mut self, _: Tag, _: u64, _: &mut [u8]) -> bool {
        true
    }

    fn start(&mut self, id: IoId, io: Io) {
        self.errands.push_back((id, io));
    }
}

impl BlockDevice for Sink {
    fn geometry(&self) -> Geometry {
        Geometry {
            size_bytes: DISK,
            sector_size: 512,
        }
    }

    fn read(&mut self, _: u64, into: &mut [u8]) -> Result<(), DiskError> {
        into.fill(0);
        Ok(())
    }

    fn write(&mut self, _: u64, _: &[u8]) -> Result<(), DiskError> {
        Ok(())
    }

    fn flush(&mut self) -> Result<(), DiskError> {
        Ok(())
    }
}

/// The guest's commands: long reads, writes all over the disk, and trims of 512 ranges each.
fn request(number: u64, rng: &mut Rng) -> Request {
    let mut anywhere = || Extent {
        offset: rng.u64(1..IMAGE / CHUNK) * CHUNK,
        length: CHUNK,
    };
    match number {
        ..ISLANDS => Request::Read(Extent {
            length: 32 * MIB,
            ..island(ISLANDS - 1 - number)
        }),
        ISLANDS..120 => Request::Trim((0..512).map(|_| anywhere()).collect()),
        _ => write(anywhere()),
    }
}

#[test]
fn an_image_of_two_tebibytes_takes_at_most_sixteen_mebibytes_of_heap() {
    let mut rng = Rng::with_seed(1);
    let (root, objects) = sparse_tree(&mut rng);
    let mut network = Network::new(root, objects, rng.fork());
    // The client's heap counts. So do the simulated server's and the frames on the wire.
    let heap = allocation_counter::measure(|| {
        let (mut client, mut disk) = (network.new_client(), Sink::default());
        let clock = network.clock.clone();
        let mut tick = || {
            clock.set(clock.get() + Duration::from_micros(100));
            clock.get()
        };
        let start = begin(
            orders(root),
            &mut disk,
            &mut client,
            &mut network,
            &mut tick,
            0,
        );
        let Ok(Start::Stream(mut stream)) = start else {
            panic!("the deployment did not start");
        };
        let mut commands = (0..10_000).map(|at| Event::Issued(Tag(at), request(at, &mut rng)));
        for step in 0.. {
            assert!(step < 2_000_000, "the fill does not end");
            for command in commands.by_ref().take(QUEUE_DEPTH - disk.held) {
                disk.held += 1;
                disk.events.push_back(command);
            }
            stream.poll(&mut disk, &mut client, &mut network, tick(), Guest::Idle);
            if step % 8 == 0 {
                disk.turn();
            }
            if stream.is_complete() {
                break;
            }
        }
    });
    println!("the heap peaked at {} KiB", heap.bytes_max >> 10);
    assert!(heap.bytes_max <= 16 * MIB);
}
