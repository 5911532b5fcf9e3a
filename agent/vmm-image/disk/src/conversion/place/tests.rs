//! Disks that the usual tools have made, and that they must still accept afterwards.

use std::{fs, process::Command};

use falsework_vmm_cipher::Xts;
use fastrand::Rng;

use super::*;
use crate::{DiskError, Geometry};

const MIB: usize = 1 << 20;

#[derive(Clone, PartialEq)]
struct Memory(Vec<u8>);

impl BlockDevice for Memory {
    fn geometry(&self) -> Geometry {
        let size_bytes = self.0.len() as u64;
        Geometry {
            size_bytes,
            sector_size: 512,
        }
    }

    fn read(&mut self, offset: u64, into: &mut [u8]) -> Result<(), DiskError> {
        into.copy_from_slice(&self.0[offset as usize..][..into.len()]);
        Ok(())
    }

    fn write(&mut self, offset: u64, data: &[u8]) -> Result<(), DiskError> {
        self.0[offset as usize..][..data.len()].copy_from_slice(data);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), DiskError> {
        Ok(())
    }
}

/// Runs a script on a file `disk` that holds `before`, and returns what it holds afterwards.
fn shell(before: &[u8], script: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("disk"), before).unwrap();
    let script = format!("PATH=$PATH:/usr/sbin:/sbin; {script}");
    let output = Command::new("sh")
        .args(["-ec", &script])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    fs::read(folder.path().join("disk")).unwrap()
}

/// One EFI partition, which holds a file, from 1 MiB on.
fn installed(label: &str, fat_bits: u8, mib: usize, file_kib: usize) -> Memory {
    let script = format!(
        "echo 1MiB,{mib}MiB,U | sfdisk --quiet --label {label} disk
         mkfs.fat -F {fat_bits} -s 1 --offset 2048 disk {}
         yes | head -c {file_kib}K | mcopy -i disk@@1M - ::file",
        mib << 10
    );
    Memory(shell(&vec![0; (mib + 2) * MIB], &script))
}

fn with_used_gap(mut disk: Memory) -> Memory {
    disk.0[34 * 512..MIB].fill(0xb0);
    disk
}

#[test]
fn the_gap_is_taken_as_far_as_it_is_zeros_and_nothing_is_written() {
    for label in ["gpt", "dos"] {
        let mut disk = installed(label, 16, 4, 1);
        assert_eq!(
            find(&mut disk, &Lens::default()),
            Ok(extent(20480..1 << 20))
        );
        // A boot loader.
        disk.0[20_000..100_000].fill(0xb0);
        let before = disk.clone();
        assert_eq!(
            find(&mut disk, &Lens::default()),
            Ok(extent(102_400..1 << 20))
        );
        assert!(disk == before);
    }
}

#[test]
fn without_a_gap_clusters_are_set_aside_that_no_file_gets() {
    for (fat_bits, mib) in [(12, 2), (16, 4), (32, 34)] {
        let mut disk = with_used_gap(installed("gpt", fat_bits, mib, 300));

        let place = find(&mut disk, &Lens::default()).unwrap();

        assert_eq!(place.length, 1 << 20);
        assert_eq!(find(&mut disk, &Lens::default()), Ok(place));
        let journal = place.offset as usize - MIB..place.end() as usize - MIB;
        let volume = &mut disk.0[MIB..][..mib * MIB];
        volume[journal.clone()].fill(0x77);
        let filled = shell(
            volume,
            "fsck.fat -n disk
             free=$(mdir -i disk :: | sed -n 's/bytes free//p' | tr -d ' ')
             head -c $((free - 512)) /dev/zero | mcopy -i disk - ::more
             [ $(mtype -i disk ::file | tr -dc y | wc -c) = 153600 ]
             fsck.fat -n disk",
        );
        assert!(filled[journal].iter().all(|&byte| byte == 0x77));
    }
}

#[test]
fn an_encrypted_disk_is_searched_through_its_key() {
    let [lens, wrong] = [1, 2].map(|byte| Lens::keyed(Xts::new(&[byte; 64], 512)));
    let plain = installed("gpt", 16, 4, 1);
    for mut plain in [plain.clone(), with_used_gap(plain)] {
        let mut disk = plain.clone();
        lens.seal(0, &mut disk.0);
        assert_eq!(find(&mut disk, &wrong), Err(Refusal::NoTable));

        assert_eq!(find(&mut disk, &lens), find(&mut plain, &Lens::default()));

        lens.open(0, &mut disk.0);
        assert!(disk == plain);
    }
}

#[test]
fn a_disk_with_no_room_or_with_a_conversion_under_way_is_refused_untouched() {
    let full = with_used_gap(installed("gpt", 16, 4, 3900));
    let mut midway = installed("gpt", 16, 4, 1);
    let record = Record {
        conversion: [1; 16],
        journal: extent(20480..1 << 20),
        disk_bytes: midway.0.len() as u64,
        sequence: 2,
        position: 512,
        pending_bytes: 0,
        pending_sum: 0,
    };
    midway.write(record.offset(), &record.to_slot()).unwrap();
    for (before, cause) in [(full, "no such room"), (midway, "has not ended")] {
        let mut disk = before.clone();
        let refusal = find(&mut disk, &Lens::default()).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
        assert!(disk == before);
    }
}

#[test]
fn damaged_tables_and_volumes_are_refused_or_give_a_place_on_the_disk() {
    let mut rng = Rng::with_seed(1);
    for label in ["gpt", "dos"] {
        let sound = with_used_gap(installed(label, 12, 2, 1));
        for _ in 0..600 {
            let mut disk = sound.clone();
            for _ in 0..rng.u8(1..4) {
                let fields = [446..512, 512..604, 1024..1072, MIB + 11..MIB + 50];
                let at = rng.choice(fields).unwrap();
                disk.0[rng.usize(at)] = rng.u8(..) & rng.choice([0, 3, 255]).unwrap();
            }
            if let Ok(place) = find(&mut disk, &Lens::default()) {
                assert!(place.length >= LEAST_BYTES && place.end() <= disk.0.len() as u64);
            }
        }
    }
}
