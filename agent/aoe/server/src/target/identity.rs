//! The answer to IDENTIFY DEVICE (ACS-3, section 7.12.7).

use falsework_aoe_wire::frame::Address;

use super::disk::{Access, Disk, SECTOR_BYTES};

const MAX_LBA28_SECTORS: u64 = (1 << 28) - 1;
/// Says that a word's other bits mean something.
const VALID: u16 = 1 << 14;
const LBA: u16 = 1 << 9;
const WRITE_CACHE: u16 = 1 << 5;
/// 48-bit addresses, FLUSH CACHE and FLUSH CACHE EXT.
const FEATURES: u16 = 1 << 10 | 1 << 12 | 1 << 13;
const CHECKSUM_SIGNATURE: u8 = 0xa5;

pub fn page(disk: &Disk, Address { shelf, slot }: Address) -> [u8; SECTOR_BYTES] {
    let cache = if disk.access() == Access::WriteBack {
        WRITE_CACHE
    } else {
        0
    };
    let mut page = [0; SECTOR_BYTES];
    let mut put =
        |word: usize, bytes: &[u8]| page[2 * word..][..bytes.len()].copy_from_slice(bytes);
    put(10, &text(&format!("e{shelf}.{slot}"), 20));
    put(23, &text(env!("CARGO_PKG_VERSION"), 8));
    put(27, &text("Falsework AoE", 40));
    put(
        60,
        &(disk.sectors().min(MAX_LBA28_SECTORS) as u32).to_le_bytes(),
    );
    put(100, &disk.sectors().to_le_bytes());
    put(255, &[CHECKSUM_SIGNATURE]);
    // Words 82 to 84 say what is supported, and 85 to 87 what is on.
    for (word, value) in [
        (49, LBA),
        (50, VALID),
        (82, cache),
        (83, VALID | FEATURES),
        (84, VALID),
        (85, cache),
        (86, FEATURES),
        (87, VALID),
    ] {
        put(word, &value.to_le_bytes());
    }
    page[SECTOR_BYTES - 1] = page.iter().fold(0_u8, |sum, &byte| sum.wrapping_sub(byte));
    page
}

/// Padded with spaces, and with each pair of bytes swapped.
fn text(text: &str, length: usize) -> Vec<u8> {
    (0..length)
        .map(|at| *text.as_bytes().get(at ^ 1).unwrap_or(&b' '))
        .collect()
}
