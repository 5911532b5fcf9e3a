//! A target's answers, on a medium that is short of breath, fails and loses power.

use std::{
    io::{self, IoSlice, IoSliceMut, Read, Write},
    sync::Arc,
};

use falsework_aoe::{
    port::Interface,
    target::{Access, Disk, Medium, Responder, Target},
};
use falsework_aoe_wire::{Mac, frame::Address};
use fastrand::Rng;
use parking_lot::Mutex;

use crate::{
    ata::*,
    segment::{CLIENT, SERVER},
};

const SECTORS: u64 = 200;
const OTHER: Mac = [2, 0, 0, 0, 0, 2];

#[derive(Default)]
struct Platter {
    cached: Vec<u8>,
    durable: Vec<u8>,
    bad_sector: Option<u64>,
    sync_fails: bool,
    calls: usize,
}

impl Platter {
    /// What one call moves: at most 20,000 bytes, and nothing from a bad sector on.
    fn reach(&mut self, offset: u64) -> io::Result<&mut [u8]> {
        self.calls += 1;
        let bad = self
            .bad_sector
            .filter(|&bad| bad >= offset / 512)
            .unwrap_or(SECTORS);
        match (bad * 512).saturating_sub(offset).min(20_000) {
            0 => Err(io::Error::other("bad sector")),
            length => Ok(&mut self.cached[offset as usize..][..length as usize]),
        }
    }
}

struct Shared(Arc<Mutex<Platter>>);

impl Medium for Shared {
    fn read(&self, offset: u64, parts: &mut [IoSliceMut]) -> io::Result<usize> {
        (&*self.0.lock().reach(offset)?).read_vectored(parts)
    }

    fn write(&self, offset: u64, parts: &[IoSlice]) -> io::Result<usize> {
        self.0.lock().reach(offset)?.write_vectored(parts)
    }

    fn sync(&self) -> io::Result<()> {
        let platter = &mut *self.0.lock();
        if std::mem::take(&mut platter.sync_fails) {
            return Err(io::Error::other("no sync"));
        }
        platter.durable.clone_from(&platter.cached);
        Ok(())
    }
}

struct Rig {
    target: Target,
    platter: Arc<Mutex<Platter>>,
}

impl Rig {
    fn new(access: Access, allowed: &[Mac]) -> Self {
        let content = noise(&mut Rng::with_seed(0), SECTORS as usize * 512);
        let platter = Arc::new(Mutex::new(Platter {
            cached: content.clone(),
            durable: content,
            ..Platter::default()
        }));
        let disk = Disk::new(Shared(platter.clone()), SECTORS, access);
        let target = Target::new(disk, Address { shelf: 7, slot: 3 }, allowed.to_vec());
        Self { target, platter }
    }

    fn batch(&mut self, frames: &[Vec<u8>]) -> Vec<Vec<u8>> {
        let (interface, mut replies) = (
            Interface {
                index: 1,
                mac: SERVER,
                mtu: 9000,
            },
            Vec::new(),
        );
        Responder::new(&self.target).answer(
            interface,
            frames.iter().map(Vec::as_slice),
            |outgoing| {
                replies.extend(outgoing.since(0).map(|frame| frame.to_vec()));
                outgoing.retract(0);
                Vec::new()
            },
        );
        replies
    }

    fn ask(&mut self, frame: Vec<u8>) -> Option<Vec<u8>> {
        self.batch(&[frame]).pop()
    }

    fn status(&mut self, frame: Vec<u8>) -> (u8, u8) {
        status(&self.ask(frame).unwrap())
    }

    fn refusal(&mut self, frame: Vec<u8>) -> Option<u8> {
        refusal(&self.ask(frame).unwrap())
    }
}

fn with(at: usize, bytes: &[u8], mut frame: Vec<u8>) -> Vec<u8> {
    frame[at..][..bytes.len()].copy_from_slice(bytes);
    frame
}

#[test]
fn a_batch_acts_as_its_requests_would_one_by_one_and_a_flush_makes_them_durable() {
    for seed in 0..200 {
        let (mut random, mut rig) = (Rng::with_seed(seed), Rig::new(Access::WriteBack, &[]));
        let mut model = rig.platter.lock().cached.clone();
        let (mut flushed, mut next, mut code) = (model.clone(), 0, READ);
        let (mut requests, mut expected) = (Vec::new(), Vec::new());
        for _ in 0..100 {
            if random.u8(..4) == 0 {
                code = random.choice([READ, READ, WRITE, WRITE, FLUSH]).unwrap();
                next = if random.bool() {
                    random.u64(..SECTORS)
                } else {
                    next
                };
            }
            let count = random.u8(1..=17);
            let data = noise(
                &mut random,
                if code == WRITE {
                    usize::from(count) * 512
                } else {
                    0
                },
            );
            requests.push(ata(code, next, count, &data));
            expected.push(
                match (
                    code,
                    model.get_mut(next as usize * 512..(next as usize + usize::from(count)) * 512),
                ) {
                    (FLUSH, _) => {
                        flushed.clone_from(&model);
                        (DONE, vec![0; 24])
                    }
                    (_, None) => (NO_SUCH_SECTOR, vec![0; 24]),
                    (READ, Some(sectors)) => (DONE, sectors.to_vec()),
                    (_, Some(sectors)) => {
                        sectors.copy_from_slice(&data);
                        (DONE, vec![0; 24])
                    }
                },
            );
            next += u64::from(count);
        }
        let replies = rig.batch(&requests);
        assert!(
            replies.iter().map(|reply| outcome(reply)).eq(expected),
            "seed {seed}"
        );
        let platter = rig.platter.lock();
        assert!(
            platter.cached == model && platter.durable == flushed,
            "seed {seed}"
        );
    }
}

#[test]
fn neighbours_share_a_system_call_but_not_a_failure() {
    let mut rig = Rig::new(Access::WriteBack, &[]);
    let reads: Vec<_> = (0..10).map(|lba| ata(READ, lba, 1, &[])).collect();
    let writes: Vec<_> = (0..10).map(|lba| write(lba, &[1; 512])).collect();
    rig.batch(&[&reads[..], &writes].concat());
    assert_eq!(rig.platter.lock().calls, 2);

    rig.platter.lock().bad_sector = Some(4);
    for (requests, failure) in [(reads, UNREADABLE), (writes, ABORTED)] {
        let expected = (0..10).map(|lba| if lba == 4 { failure } else { DONE });
        assert!(
            rig.batch(&requests)
                .iter()
                .map(|reply| status(reply))
                .eq(expected)
        );
    }
}

#[test]
fn after_a_failed_sync_no_flush_succeeds() {
    let mut rig = Rig::new(Access::WriteBack, &[]);
    rig.platter.lock().sync_fails = true;
    assert_eq!(rig.status(ata(FLUSH, 0, 0, &[])), ABORTED);
    assert_eq!(rig.status(ata(FLUSH, 0, 0, &[])), ABORTED);
}

#[test]
fn with_sync_a_write_is_durable_when_it_is_acknowledged() {
    let mut rig = Rig::new(Access::WriteThrough, &[]);
    assert_eq!(rig.status(write(0, &[1; 512])), DONE);
    assert_eq!(rig.platter.lock().durable[..512], [1; 512]);
    rig.platter.lock().sync_fails = true;
    assert_eq!(rig.status(write(0, &[2; 512])), ABORTED);
}

#[test]
fn bad_requests_are_refused_and_others_frames_ignored() {
    let mut rig = Rig::new(Access::WriteBack, &[]);
    for request in [
        ata(READ, 0, 0, &[]),
        ata(READ, 0, 18, &[]),
        ata(WRITE, 0, 2, &[1; 1023]),
    ] {
        assert_eq!(rig.refusal(request), Some(2));
    }
    assert_eq!(rig.refusal(frame(9, &[])), Some(1));
    assert_eq!(rig.status(ata(0xb0, 0, 1, &[])), ABORTED);
    assert_eq!(rig.status(ata(READ, (1 << 48) - 1, 2, &[])), NO_SUCH_SECTOR);
    assert_eq!(
        rig.status(ata(0x20, 0xe000_0005, 1, &[])),
        DONE,
        "a 28-bit address shares a byte with flags"
    );

    // Another port, a multicast sender, a response, another version, another shelf, another slot.
    for (at, byte) in [(5, 9), (6, 3), (14, 0x18), (14, 0x20), (17, 8), (18, 4)] {
        assert_eq!(rig.ask(with(at, &[byte], write(0, &[1; 512]))), None);
    }
    let platter = rig.platter.lock();
    assert!(platter.cached == platter.durable);
}

#[test]
fn the_config_string_is_set_once_tested_and_forced() {
    let mut rig = Rig::new(Access::WriteBack, &[]);
    assert_eq!(rig.refusal(config(3, b"mine")), None);
    assert_eq!(rig.refusal(config(3, b"yours")), Some(4));
    assert!(rig.ask(config(1, b"mi")).is_none() && rig.ask(config(2, b"yo")).is_none());
    assert!(rig.ask(config(1, b"mine")).is_some() && rig.ask(config(2, b"mi")).is_some());
    assert_eq!(rig.refusal(config(4, &[1; 1025])), Some(2));
    assert_eq!(rig.refusal(config(4, b"yours")), None);
    assert_eq!(rig.ask(config(0, b"")).unwrap()[30..37], *b"\0\x05yours");
}

#[test]
fn masks_and_reservations_keep_other_clients_out() {
    let edit = |directive, mac: Mac| frame(2, &[&[0, 1, 0, 1, 0, directive], &mac[..]].concat());
    let from_other = |frame| with(6, &OTHER, frame);

    let mut rig = Rig::new(Access::WriteBack, &[]);
    assert_eq!(
        rig.ask(edit(1, CLIENT)).unwrap()[26..36],
        [&[0, 1, 0, 0], &CLIENT[..]].concat()
    );
    assert_eq!(rig.ask(from_other(config(0, b""))), None);
    rig.ask(edit(2, CLIENT));

    assert_eq!(
        rig.refusal(frame(3, &[&[1, 1], &CLIENT[..]].concat())),
        None
    );
    assert_eq!(rig.refusal(from_other(ata(READ, 0, 1, &[]))), Some(6));
    assert_eq!(rig.refusal(from_other(frame(3, &[1, 0]))), Some(6));
    assert_eq!(rig.status(from_other(ata(IDENTIFY, 0, 1, &[]))), DONE);
    assert_eq!(rig.refusal(from_other(frame(3, &[2, 0]))), None);
    assert_eq!(rig.status(from_other(ata(READ, 0, 1, &[]))), DONE);

    let mut rig = Rig::new(Access::WriteBack, &[CLIENT]);
    assert_eq!(
        rig.ask(edit(1, OTHER)).unwrap()[26],
        1,
        "the operator's list is fixed"
    );
    assert_eq!(rig.ask(from_other(config(0, b""))), None);
}

#[test]
fn no_frame_gets_a_malformed_reply_or_writes_to_a_read_only_disk() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let access = if random.bool() {
            Access::ReadOnly
        } else {
            Access::WriteBack
        };
        let mut rig = Rig::new(access, if random.bool() { &[CLIENT] } else { &[] });
        let before = rig.platter.lock().cached.clone();
        let frames: Vec<_> = (0..200).map(|_| mangled(&mut random)).collect();
        let replies = rig.batch(&frames);
        assert!(replies.len() <= frames.len());
        for reply in replies {
            assert!((60..=9014).contains(&reply.len()), "seed {seed}");
            assert!(
                reply[..12] == [CLIENT, SERVER].concat() && reply[14] & 0x08 != 0,
                "seed {seed}"
            );
        }
        assert!(
            access != Access::ReadOnly || rig.platter.lock().cached == before,
            "seed {seed}"
        );
    }
}
