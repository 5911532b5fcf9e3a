use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

use falsework_disk_tree::hash;
use fastrand::Rng;
use tempfile::TempDir;
use uuid::Uuid;

use super::run::{Entry, Run};
use super::*;

fn open(dir: &TempDir) -> io::Result<Objects> {
    Objects::open(Arc::new(Folder::open(dir.path(), 0)?), None)
}

/// Even numbers give objects that compress, and odd ones objects that do not.
fn object(number: u64) -> Vec<u8> {
    let mut bytes = number.to_le_bytes().repeat(50);
    if number % 2 == 1 {
        Rng::with_seed(number).fill(&mut bytes);
    }
    bytes
}

fn put(transaction: &mut Transaction, numbers: impl IntoIterator<Item = u64>) {
    for bytes in numbers.into_iter().map(object) {
        transaction.put(&hash(&bytes), &bytes).unwrap();
    }
}

fn add(objects: &Objects, numbers: impl IntoIterator<Item = u64>) {
    let writer = objects.writer();
    let mut transaction = Transaction::begin(objects, &writer).unwrap();
    put(&mut transaction, numbers);
    transaction.commit().unwrap();
}

fn has(objects: &Objects, number: u64) -> bool {
    let bytes = object(number);
    let stored = objects.get(&hash(&bytes)).unwrap();
    stored
        .inspect(|stored| assert_eq!(stored.bytes, bytes))
        .is_some()
}

fn sweep(objects: &Objects, wanted: &BTreeSet<u64>) {
    let walk: sweep::Walk = &|visit| {
        wanted
            .iter()
            .try_for_each(|&number| visit(&hash(&object(number))))
    };
    objects.sweep(objects.horizon(), walk).unwrap();
}

#[test]
fn wanted_objects_survive_any_order_of_writes_sweeps_and_restarts() {
    let dir = TempDir::new().unwrap();
    let mut objects = open(&dir).unwrap();
    let (mut random, mut wanted) = (Rng::with_seed(1), BTreeSet::new());
    for _ in 0..40 {
        let numbers = Vec::from_iter((0..random.usize(..200)).map(|_| random.u64(..1000)));
        // A sweep falls in the middle of each transaction.
        let (early, late) = numbers.split_at(numbers.len() / 2);
        let writer = objects.writer();
        let mut transaction = Transaction::begin(&objects, &writer).unwrap();
        put(&mut transaction, early.iter().copied());
        wanted.retain(|_| random.u8(..4) > 0);
        sweep(&objects, &wanted);
        objects.combine().unwrap();
        put(&mut transaction, late.iter().copied());
        if random.u8(..4) > 0 {
            transaction.commit().unwrap();
            wanted.extend(numbers);
        } else {
            drop(transaction);
        }
        drop(writer);
        if random.bool() {
            drop(objects);
            objects = open(&dir).unwrap();
        }
        assert!(wanted.iter().all(|&number| has(&objects, number)));
    }
    sweep(&objects, &BTreeSet::new());
    assert_eq!(objects.count(), 0);
}

#[test]
fn a_writer_does_not_lean_on_a_condemned_pack() {
    let dir = TempDir::new().unwrap();
    let objects = open(&dir).unwrap();
    add(&objects, 0..10);
    // The second walk is the one that copies, when the packs are already condemned.
    let walks = std::cell::Cell::new(0);
    let walk: sweep::Walk = &|_| {
        if walks.replace(walks.get() + 1) == 1 {
            add(&objects, 0..5);
        }
        Ok(())
    };
    objects.sweep(objects.horizon(), walk).unwrap();
    assert!((0..10).all(|number| has(&objects, number) == (number < 5)));
}

#[test]
fn a_pack_that_has_gone_is_remembered_only_while_a_writer_may_have_seen_it() {
    let dir = TempDir::new().unwrap();
    let objects = open(&dir).unwrap();
    add(&objects, 0..10);
    let (writer, pack) = (objects.writer(), objects.shelf.list().unwrap()[0].0);
    for _ in 0..2 {
        sweep(&objects, &BTreeSet::new());
        assert!(objects.count() == 0 && !writer.lease(pack));
    }
    // This one seals a pack, which never arrives.
    put(&mut Transaction::begin(&objects, &writer).unwrap(), 0..60);
    drop(writer);

    (0..20).for_each(|number| add(&objects, [number]));
    objects.combine().unwrap();
    sweep(&objects, &BTreeSet::new());
    assert_eq!(objects.leases.remembered(), 0);
}

#[test]
fn a_reader_follows_an_object_that_moves_beneath_it() {
    let dir = TempDir::new().unwrap();
    let objects = open(&dir).unwrap();
    add(&objects, 0..10);
    let found = objects.get_where(&hash(&object(1)), |_| {
        sweep(&objects, &[1].into());
        true
    });
    assert_eq!(found.unwrap().unwrap().bytes, object(1));
}

#[test]
fn the_number_of_runs_stays_logarithmic() {
    let dir = TempDir::new().unwrap();
    let objects = open(&dir).unwrap();
    for number in 0..64 {
        add(&objects, [number]);
        assert!(objects.index.runs().len() <= 6);
    }
    assert_eq!(objects.count(), 64);
}

#[test]
fn a_run_finds_every_entry_however_its_hashes_cluster() {
    let dir = TempDir::new().unwrap();
    let folder = Folder::open(dir.path(), 0).unwrap();
    let mut random = Rng::with_seed(1);
    for (count, free_bytes) in [
        (0, 0..32),
        (64, 0..32),
        (65, 0..32),
        (3000, 0..32),
        (3000, 7..32),
        (3000, 31..32),
        (300, 0..0),
    ] {
        let mut any_hash = || {
            let mut hash = [0x80; 32];
            random.fill(&mut hash[free_bytes.clone()]);
            hash
        };
        let location = |offset| Location {
            pack: Uuid::nil(),
            offset,
            length: 1,
        };
        let mut entries = Vec::from_iter((0..count).map(|number| Entry {
            hash: any_hash(),
            location: location(number),
        }));
        entries.sort();
        Run::write(&folder, &folder.indexes, entries.iter().copied().map(Ok)).unwrap();
        let run = Run::open(folder::list(&folder.indexes).unwrap().remove(0)).unwrap();
        fs::remove_file(&run.path).unwrap();

        for hash in entries
            .iter()
            .map(|entry| entry.hash)
            .chain([[0; 32], [0xff; 32], any_hash()])
        {
            let expected = (0..).zip(&entries).filter(|(_, entry)| entry.hash == hash);
            let expected =
                Vec::from_iter(expected.map(|(position, entry)| (position, entry.location)));
            assert_eq!(run.find(&hash).unwrap(), expected);
        }
    }
}

#[test]
fn damaged_packs_and_runs_never_yield_wrong_bytes() {
    let dir = TempDir::new().unwrap();
    add(&open(&dir).unwrap(), 0..200);
    let files = ["packs", "indexes"].map(|name| folder::list(&dir.path().join(name)).unwrap());
    let (objects, mut random, mut losses) = (open(&dir).unwrap(), Rng::with_seed(1), 0);
    for case in 0..200 {
        let path = random.choice(&files[case % 2]).unwrap();
        let (sound, file) = (
            fs::read(path).unwrap(),
            fs::File::options().write(true).open(path).unwrap(),
        );
        for _ in 0..20 {
            file.write_all_at(&[random.u8(..)], random.u64(..sound.len() as u64))
                .unwrap();
        }
        if random.u8(..8) == 0 {
            file.set_len(random.u64(..sound.len() as u64)).unwrap();
        }
        let _ = objects.index.reload();
        for bytes in (0..200).map(object) {
            match objects.get(&hash(&bytes)) {
                Ok(Some(stored)) => assert_eq!(stored.bytes, bytes),
                _ => losses += 1,
            }
        }
        file.write_all_at(&sound, 0).unwrap();
    }
    assert!(losses > 0);
}

/// Returns the one that holds 101, which has rotted, and 103.
fn add_small_packs(objects: &Objects) -> std::path::PathBuf {
    add(objects, [101, 103]);
    let rotten = folder::list(&objects.folder.packs).unwrap().remove(0);
    let file = fs::File::options().write(true).open(&rotten).unwrap();
    file.write_all_at(b"rot", 100).unwrap();
    (0..20).for_each(|number| add(objects, [number]));
    rotten
}

#[test]
fn combining_keeps_every_object_and_leaves_a_damaged_pack_alone() {
    let dir = TempDir::new().unwrap();
    let objects = open(&dir).unwrap();
    let rotten = add_small_packs(&objects);

    assert!(objects.combine().unwrap().moved_bytes > 0);
    assert!(rotten.exists());
    assert_eq!(objects.shelf.list().unwrap().len(), 2);
    assert!((0..20).chain([103]).all(|number| has(&objects, number)));
}

#[test]
fn what_a_begun_collection_must_spare_is_spared_after_combining() {
    let dir = TempDir::new().unwrap();
    let objects = open(&dir).unwrap();
    let horizon = objects.horizon();
    add_small_packs(&objects);

    objects.combine().unwrap();
    objects.sweep(horizon, &|_| Ok(())).unwrap();
    assert!((0..20).chain([103]).all(|number| has(&objects, number)));
}

#[test]
fn a_survey_and_a_new_index_find_just_the_objects_that_can_be_read() {
    let mut random = Rng::with_seed(1);
    for case in 0..30 {
        let dir = TempDir::new().unwrap();
        let objects = open(&dir).unwrap();
        add(&objects, 0..70);
        for path in folder::list(&objects.folder.packs).unwrap() {
            let mut bytes = fs::read(&path).unwrap();
            for _ in 0..random.usize(..10) {
                let (at, length) = (random.usize(..bytes.len() - 600), random.usize(..600));
                match random.bool() {
                    true => bytes[at] ^= random.u8(1..),
                    false => bytes[at..][..length].fill(0),
                }
            }
            bytes.truncate(bytes.len() - random.usize(..2) * random.usize(..500));
            fs::write(path, bytes).unwrap();
        }
        let names = Vec::from_iter((0..70).map(|number| hash(&object(number))));
        let readable = |objects: &Objects| {
            Vec::from_iter((names.iter()).map(|name| matches!(objects.get(name), Ok(Some(_)))))
        };
        let (before, survey) = (readable(&objects), objects.survey(&|_, _| {}).unwrap());
        let surveyed = Vec::from_iter(names.iter().map(|name| survey.has(name).unwrap()));
        assert_eq!(surveyed, before, "case {case}");
        let sound = before.iter().filter(|is_readable| **is_readable).count() as u64;
        assert_eq!(survey.bad_count, 70 - sound, "case {case}");

        assert_eq!(reindex(&objects.folder, None).unwrap().objects, sound);
        drop(objects);
        assert_eq!(readable(&open(&dir).unwrap()), before, "case {case}");
    }
}

#[test]
fn the_stored_formats_never_change() {
    let dir = TempDir::new().unwrap();
    let objects = open(&dir).unwrap();
    add(&objects, [1]);
    let (bytes, (id, _)) = (object(1), pack::list(&objects.folder.packs).unwrap()[0]);
    let (name, length) = (hash(&bytes), 400u32.to_le_bytes());
    assert_eq!(
        fs::read(pack::path(&objects.folder.packs, id)).unwrap(),
        [
            &b"FWPACK\r\n\x01\0\0\0"[..],
            &name,
            &length,
            &length,
            &[0],
            &bytes
        ]
        .concat()
    );
    let place = [
        &id.as_bytes()[..],
        &12u64.to_le_bytes(),
        &441u32.to_le_bytes(),
    ]
    .concat();
    assert_eq!(
        fs::read(&objects.index.runs()[0].path).unwrap(),
        [
            &b"FWINDX\r\n\x01\0\0\0"[..],
            &name,
            &place,
            &1u64.to_le_bytes()
        ]
        .concat()
    );
}
