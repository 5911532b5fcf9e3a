//! Feeds each parser damaged samples. It may accept or refuse one, but never crash or blame itself.

#[allow(dead_code)]
#[path = "../../tests/api/samples.rs"]
mod samples;

use std::collections::BTreeSet;
use std::io::Seek;
use std::os::unix::fs::FileExt;

use falsework_disk_tree::is_zero;
use fastrand::Rng;

use self::samples::*;
use super::*;
use crate::error::Error;
use crate::folder::Folder;

fn with_job(limits: Limits, work: impl FnOnce(&Job)) {
    let dir = tempfile::tempdir().unwrap();
    let folder = Folder::open(dir.path(), 0).unwrap();
    work(&Job::new(&folder, &Monitor::default(), limits, 0));
}

fn source(bytes: &[u8]) -> Source {
    let file = tempfile::tempfile().unwrap();
    sparse::append(&file, 0, bytes).unwrap();
    Source::new(file).unwrap()
}

/// Where fields are likely to be: in the first bytes of anything that follows zeros, and at the end.
fn fields(sample: &[u8]) -> Vec<usize> {
    let is_blank = |at: usize, length| is_zero(&sample[at.saturating_sub(length)..at]);
    let starts = (0..sample.len() - 16)
        .step_by(16)
        .filter(|&at| is_blank(at, 16) && !is_blank(at + 16, 16));
    let spans = starts
        .chain([sample.len().saturating_sub(128)])
        .map(|at| at..sample.len().min(at + 128));
    Vec::from_iter(spans.flatten().collect::<BTreeSet<_>>())
}

fn damage(random: &mut Rng) -> Vec<u8> {
    let width = 1 << random.usize(..4);
    match random.u8(..4) {
        0 => vec![0; width],
        1 => vec![0xff; width],
        2 => vec![1 << random.u8(..8)],
        _ => noise(random.u64(..), width),
    }
}

/// `FALSEWORK_FUZZ_FACTOR` multiplies the cases. Each is seeded by its number.
fn fuzz(sample: &[u8], cases: u64, mut parse: impl FnMut(Source) -> Result<()>) {
    let factor = std::env::var("FALSEWORK_FUZZ_FACTOR").map_or(1, |text| text.parse().unwrap());
    let (fields, Source { mut file, len }) = (fields(sample), source(sample));
    let mut refusals = 0;
    for case in 0..cases * factor {
        let mut random = Rng::with_seed(case);
        let mut damaged = Vec::new();
        for _ in 0..random.usize(1..=4) {
            let (at, bytes) = (fields[random.usize(..fields.len())], damage(&mut random));
            let span = at..sample.len().min(at + bytes.len());
            file.write_all_at(&bytes[..span.len()], at as u64).unwrap();
            damaged.push(span);
        }
        file.rewind().unwrap();
        let source = Source {
            file: file.try_clone().unwrap(),
            len: if random.u8(..8) == 0 {
                random.u64(..len)
            } else {
                len
            },
        };
        match parse(source) {
            Ok(()) => {}
            Err(Error::Refused(_)) => refusals += 1,
            Err(error) => panic!("case {case}: {error}"),
        }
        for span in damaged {
            file.write_all_at(&sample[span.clone()], span.start as u64)
                .unwrap();
        }
    }
    assert!(refusals > 0, "the damage never reached the parser");
}

#[test]
fn containers() {
    let samples = CONTAINERS.map(|(_, arguments)| converted(&DISK, arguments));
    with_job(Limits::default(), |job| {
        for sample in samples.iter().chain([&vmdk_with_footer()]) {
            fuzz(sample, 1000, |image| {
                container::examine(job, &image).map(drop)
            });
        }
    });
}

#[test]
fn partition_tables() {
    let mbr = partitioned(&vec![0; 2 * MIB], "label: dos\n2048,8,ef\n3000,,83");
    fuzz(&mbr, 3000, |disk| Layout::of(&disk).map(drop));
    fuzz(&DISK, 3000, |disk| {
        // With its checksums put right, the damage gets past them.
        let crc = |bytes: &[u8]| (partitions::crc32(bytes) as u32).to_le_bytes();
        let array = disk.peek(1024, 128 * 128)?;
        disk.file.write_all_at(&crc(&array), 512 + 88)?;
        disk.file.write_all_at(&[0; 4], 512 + 16)?;
        disk.file
            .write_all_at(&crc(&disk.peek(512, 92)?), 512 + 16)?;
        Layout::of(&disk).map(drop)
    });
}

#[test]
fn compressed_files() {
    let disk = &DISK[2 * MIB..][..8192];
    with_job(Limits::default(), |job| {
        for compressor in COMPRESSORS {
            fuzz(&compressed(disk, compressor), 500, |file| {
                let compression = Compression::of(&file.head()?);
                let image = decompress::decompress(job, file, compression)?;
                assert!(compression == Compression::None || *image.head()? == *disk);
                Ok(())
            });
        }
    });
}

#[test]
fn pages_and_archives() {
    let page = "\u{feff}<html>İ é 橋<TITLE>İ é 橋</TITLE></html>";
    let utf16 = page.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for sample in [page.into(), utf16, made_by("tar -cf out in", b"")] {
        fuzz(&sample, 2000, |file| {
            Ok(sniff::refuse_foreign(&file.head()?)?)
        });
    }
}

#[test]
fn a_bomb_is_stopped_but_zeros_expand_freely() {
    let limits = Limits {
        expanded_bytes: MIB as u64,
        ..Limits::default()
    };
    with_job(limits, |job| {
        let unpack = |byte| {
            let file = source(&compressed(&vec![byte; 4 * MIB], "zstd"));
            decompress::decompress(job, file, Compression::Zstd).map(drop)
        };
        assert!(matches!(unpack(1), Err(Error::Refused(Refusal::Bomb(_)))));
        assert!(unpack(0).is_ok());

        let qcow2 = source(&converted(&vec![1; 4 * MIB], "-O qcow2 -c"));
        let outcome = convert::to_raw(job, qcow2, Format::Qcow2, 4 * MIB as u64);
        assert!(matches!(outcome, Err(Error::Refused(Refusal::Bomb(_)))));
    });
}
