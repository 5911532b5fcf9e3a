//! Seeded properties of the tree, and the format's fixed points.

use std::collections::HashMap;

use falsework_disk_tree::{
    Builder, Codec, HOLE, Hash, ROOT_LEVEL, Root, RootError, Shape, child, decode, encode, hash,
};
use fastrand::Rng;

type Objects = HashMap<(u8, u64), Vec<u8>>;

fn cases() -> u64 {
    std::env::var("FALSEWORK_FUZZ_CASES").map_or(300, |count| count.parse().unwrap())
}

fn build(shape: Shape, pieces: &[Vec<u8>]) -> (Hash, Root, Objects) {
    let mut objects = Objects::new();
    let mut builder = Builder::new(shape, |object| {
        let twice = objects.insert((object.level, object.index), object.bytes.to_vec());
        twice.map_or(Ok(()), Err)
    });
    for piece in pieces {
        if piece.iter().all(|&byte| byte == 0) {
            builder.write_zeros(piece.len() as u64).unwrap();
        } else {
            builder.write(piece).unwrap();
        }
    }
    let (name, root) = builder.finish().unwrap();
    (name, root, objects)
}

fn read(root: &Root, objects: &Objects, level: u8, index: u64, name: Hash) -> Vec<u8> {
    let length = root.object_len(level, index).unwrap();
    assert_eq!(objects.contains_key(&(level, index)), name != HOLE);
    let bytes = objects
        .get(&(level, index))
        .cloned()
        .unwrap_or(vec![0; length]);
    assert_eq!(bytes.len(), length);
    assert!(name == HOLE || name == hash(&bytes));
    if level == 0 {
        return bytes;
    }
    (0..)
        .map_while(|slot| child(&bytes, slot))
        .zip(index * u64::from(root.fanout)..)
        .flat_map(|(name, index)| read(root, objects, level - 1, index, name))
        .collect()
}

#[test]
fn a_tree_reads_back_as_written_however_the_writes_were_cut() {
    for seed in 0..cases() {
        let mut rng = Rng::with_seed(seed);
        let shape = Shape::new(512 * rng.u32(1..4), rng.u32(2..6)).unwrap();
        let unit = [1, 512][rng.usize(..2)];
        let pieces: Vec<Vec<u8>> = (0..rng.usize(1..9))
            .map(|_| vec![rng.u8(..3); rng.usize(1..8192 / unit) * unit])
            .collect();
        let mut disk = pieces.concat();

        let (name, root, objects) = build(shape, &pieces);

        assert_eq!(name, build(shape, &[disk.clone()]).0, "seed {seed}");
        assert_eq!(Root::parse(&objects[&(ROOT_LEVEL, 0)]), Ok(root));
        assert_eq!(root.unpadded_bytes(), disk.len() as u64);
        disk.resize(disk.len().next_multiple_of(512), 0);
        assert_eq!(
            read(&root, &objects, root.height(), 0, root.top),
            disk,
            "seed {seed}"
        );
        assert_eq!(root.object_len(0, root.chunk_count()), None);
        assert_eq!(root.object_len(root.height() + 1, 0), None);
    }
}

#[test]
fn the_root_format_never_changes() {
    let (_, root, objects) = build(Shape::default(), &[vec![0; 1000]]);
    let header = b"FWDISK\r\n\x01\0\x18\0\0\0\x01\0\0\x02\0\0\0\x04\0\0\0\0\0\0";
    assert_eq!(root.to_bytes(), [&header[..], &HOLE].concat());
    assert_eq!(objects.len(), 1, "a disk of zeros is only a root");

    let mut newer = root.to_bytes();
    newer[8] = 2;
    assert_eq!(Root::parse(&newer), Err(RootError::Version(2)));
}

#[test]
fn any_root_that_parses_has_sound_arithmetic() {
    let (_, root, _) = build(Shape::default(), &[vec![1; 512]]);
    for seed in 0..cases() * 20 {
        let mut rng = Rng::with_seed(seed);
        let mut bytes = root.to_bytes();
        for _ in 0..rng.u8(1..4) {
            bytes[rng.usize(8..28)] = rng.u8(..);
        }
        let Ok(root) = Root::parse(&bytes) else {
            continue;
        };
        assert_eq!(root.to_bytes(), bytes);
        assert_eq!(root.object_count(root.height()), 1);
        for level in 0..=root.height() {
            let last = root
                .object_len(level, root.object_count(level) - 1)
                .unwrap();
            assert!((1..=1 << 20).contains(&last), "seed {seed}");
        }
    }
}

#[test]
fn codecs_restore_an_object_and_never_one_of_another_length() {
    for seed in 0..cases() {
        let mut rng = Rng::with_seed(seed);
        let (expected, most) = [(Codec::Lz4, 1), (Codec::Raw, 255)][rng.usize(..2)];
        let object: Vec<u8> = (0..rng.usize(2048..4096))
            .map(|_| rng.u8(..=most))
            .collect();
        let (codec, mut body) = encode(&object);
        assert_eq!(Codec::try_from(codec as u8), Ok(expected));
        assert_eq!(decode(codec, body.clone(), object.len()).unwrap(), object);
        assert!(decode(codec, body.clone(), object.len() + 1).is_err());
        assert!(decode(codec, body.clone(), object.len() - 1).is_err());

        let at = rng.usize(..body.len());
        body[at] = rng.u8(..);
        if let Ok(damaged) = decode(codec, body, object.len()) {
            assert_eq!(damaged.len(), object.len());
        }
    }
}
