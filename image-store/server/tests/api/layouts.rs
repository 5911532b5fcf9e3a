//! GPT and MBR disks with an EFI partition stream. Any other disk is imported, and flagged.

use serde_json::json;

use crate::samples::*;
use crate::store::Store;

fn blank_with(table: &str) -> Vec<u8> {
    partitioned(&vec![0; 4 * MIB], table)
}

#[test]
fn disks_with_an_efi_partition_stream() {
    let store = Store::start();
    for (file, scheme) in [
        (DISK.clone(), "gpt"),
        (
            blank_with("label: gpt\nfirst-lba: 34\n34,100,L\n2048,,U"),
            "gpt",
        ),
        (blank_with("label: dos\n2048,2048,ef\n4096,,83,*"), "mbr"),
        // Firmware boots from the backup table when the primary is damaged.
        (patched(&DISK, 1024, b"rot"), "gpt"),
        // As after `qemu-img resize`, the backup is no longer at the end.
        ([&DISK[..], &[0; 4096]].concat(), "gpt"),
        // A disk that once held an installer.
        (patched(&DISK, 0x8000, b"\x01CD001"), "gpt"),
    ] {
        let disk = store.import(&file);
        let facts =
            ["partition_table", "sector_size", "streamable", "warnings"].map(|key| &disk[key]);
        assert_eq!(json!(facts), json!([scheme, 512, true, []]));
    }
}

#[test]
fn any_other_disk_is_kept_and_flagged() {
    let mbr = blank_with("label: dos\n2048,2048,ef");
    let both_damaged = patched(&patched(&DISK, 512, b"rot"), DISK.len() - 512, b"rot");
    let store = Store::start();
    for (file, scheme, words) in [
        (
            blank_with("label: gpt\n2048,,L"),
            "gpt",
            "no EFI system partition",
        ),
        (
            blank_with("label: dos\n2048,,83,*"),
            "mbr",
            "no EFI system partition",
        ),
        (
            blank_with("label: dos\n2048,8,ef\n3000,8\n4000,8\n5000,8"),
            "mbr",
            "no free primary",
        ),
        (both_damaged, "gpt", "both copies"),
        (patched(&DISK, 0, &[0; 512]), "none", "no partition table"),
        (patched(&mbr, 510, &[0; 2]), "none", "no partition table"),
        (
            made_by("mkfs.ext4 -q out 4M", b""),
            "none",
            "bare file system (ext",
        ),
        (
            made_by("mkfs.vfat -C out 4096", b""),
            "none",
            "bare file system (FAT",
        ),
        (noise(1, MIB), "none", "no partition table"),
        (vec![0; MIB], "none", "no partition table"),
        (b"pattern\n".repeat(MIB / 8), "none", "no partition table"),
    ] {
        let disk = store.import(&file);
        assert_eq!(disk["partition_table"], scheme, "{words}");
        assert_eq!(disk["streamable"], false, "{words}");
        assert!(
            disk["warnings"][0].as_str().unwrap().contains(words),
            "{disk}"
        );
        store.assert_holds(&disk, &file);
    }
}

#[test]
fn a_partition_that_overlaps_its_gpt_is_flagged() {
    let crc = |bytes: &[u8]| {
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        crc.sum().to_le_bytes()
    };
    let file = patched(&DISK, 1024 + 32, &20u64.to_le_bytes());
    let file = patched(&file, 512 + 88, &crc(&file[1024..][..128 * 128]));
    let file = patched(
        &file,
        512 + 16,
        &crc(&patched(&file[512..][..92], 16, &[0; 4])),
    );
    let disk = Store::start().import(&file);
    assert_eq!(disk["streamable"], false);
    assert!(disk["warnings"][0].as_str().unwrap().contains("overlaps"));
}

#[test]
fn the_sector_size_is_found() {
    let store = Store::start();
    for script in [
        "printf '%s\\n' g n 1 256 767 t uefi w | fdisk -b 4096 in",
        "printf '%s\\n' o n p 1 256 767 t ef w | fdisk -b 4096 in; mkfs.vfat -S 4096 --offset 256 in 2048",
    ] {
        let disk = store.import(&made_by(&format!("{script}; mv in out"), &vec![0; 4 * MIB]));
        assert_eq!(
            (&disk["sector_size"], &disk["streamable"]),
            (&json!(4096), &json!(true))
        );
        assert!(
            disk["warnings"][0]
                .as_str()
                .unwrap()
                .contains("4096-byte sectors")
        );
    }
}

#[test]
fn a_partial_last_sector_is_completed_on_a_disk_but_not_in_an_export() {
    let (store, file) = (Store::start(), noise(1, 100_001));
    let disk = store.import(&file);
    assert_eq!(
        (&disk["size_bytes"], &disk["export_bytes"]),
        (&json!(100_352), &json!(100_001))
    );
    store.assert_holds(&disk, &file);
}
