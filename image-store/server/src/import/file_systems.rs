//! Tells what a partition holds by its magic number.

use super::source::Fields;

pub const EXT: &str = "ext2, ext3 or ext4";
/// Every magic number lies within this many bytes.
pub const HEAD_BYTES: u64 = 66 << 10;
/// The weakest magic number comes last.
const MAGIC_NUMBERS: [(usize, &[u8], &str); 12] = [
    (0, b"XFSB", "XFS"),
    (0, b"hsqs", "SquashFS"),
    (0, b"LUKS\xba\xbe", "LUKS"),
    (3, b"NTFS    ", "NTFS"),
    (3, b"EXFAT   ", "exFAT"),
    (54, b"FAT1", "FAT"),
    (82, b"FAT32", "FAT"),
    (536, b"LVM2 001", "LVM"),
    (1024, b"\xe2\xe1\xf5\xe0", "EROFS"),
    (4086, b"SWAPSPACE2", "swap"),
    (65600, b"_BHRfS_M", "Btrfs"),
    (1080, b"\x53\xef", EXT),
];

pub fn name_of(head: &Fields) -> Option<&'static str> {
    let mut known = MAGIC_NUMBERS.iter();
    Some(known.find(|(at, magic, _)| head.has(*at, magic))?.2)
}
