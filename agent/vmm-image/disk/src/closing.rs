//! How LBA 0 reaches the disk, which makes the disk boot by itself.
//!
//! A write shows in the disk's cache before it is durable. After a reset an OS may boot from an LBA 0
//! that is only there, overwrite the state area, and then lose power. So what the write replaces must be
//! enough to make LBA 0 again: it is LBA 0 itself, under a mask that keeps it from booting.

use alloc::{vec, vec::Vec};

use falsework_disk_tree::hash;

use crate::Io;

const SIGNATURE_AT: usize = 510;
const SIGNATURE: [u8; 2] = [0x55, 0xaa];
/// The first byte of each partition's entry, which is zero but for the bit that says "active".
const FLAGS_AT: [usize; 4] = [446, 462, 478, 494];
const ACTIVE: u8 = 0x80;

/// The writes and flushes that put `lba_0` in its place. All else must be durable.
pub fn steps(lba_0: &[u8], deployment: &[u8; 16]) -> Vec<Io> {
    let masked = is_boot_record(lba_0).then(|| mask(lba_0, deployment));
    let versions = masked.into_iter().chain([lba_0.to_vec()]);
    versions.flat_map(durably).collect()
}

/// The steps that are left, if `found` is an LBA 0 under this deployment's mask.
pub fn steps_after(found: &[u8], deployment: &[u8; 16]) -> Option<Vec<Io>> {
    let lba_0 = mask(found, deployment);
    is_boot_record(&lba_0).then(|| durably(lba_0))
}

fn durably(data: Vec<u8>) -> Vec<Io> {
    vec![Io::Write { offset: 0, data }, Io::Flush]
}

/// A master boot record, such as every GPT begins with. Noise passes once in 2^44 times.
fn is_boot_record(sector: &[u8]) -> bool {
    sector[SIGNATURE_AT..].starts_with(&SIGNATURE)
        && FLAGS_AT.iter().all(|&at| sector[at] & !ACTIVE == 0)
}

/// Is its own inverse. It flips each byte's lowest bit, so a boot record never becomes one, nor zeros.
fn mask(sector: &[u8], deployment: &[u8; 16]) -> Vec<u8> {
    let noise = (0_u32..).flat_map(|block| hash(&[deployment, &block.to_le_bytes()[..]].concat()));
    (sector.iter().zip(noise))
        .map(|(byte, noise)| byte ^ (noise | 1))
        .collect()
}
