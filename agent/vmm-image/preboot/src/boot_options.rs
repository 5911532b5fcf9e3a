//! UEFI's boot entries (UEFI 2.10, 3.1.3) and their order.

use alloc::vec::Vec;

const MEDIA_HARD_DRIVE: [u8; 2] = [4, 1];

/// The entry numbers in a `BootOrder` variable.
pub fn parse_order(variable: &[u8]) -> Vec<u16> {
    variable
        .as_chunks()
        .0
        .iter()
        .map(|number| u16::from_le_bytes(*number))
        .collect()
}

/// A `BootOrder` variable.
pub fn encode_order(order: &[u16]) -> Vec<u8> {
    order
        .iter()
        .flat_map(|number| number.to_le_bytes())
        .collect()
}

/// `order` with `entry` at its head.
pub fn put_first(order: &[u16], entry: u16) -> Vec<u16> {
    [entry]
        .into_iter()
        .chain(order.iter().copied().filter(|&other| other != entry))
        .collect()
}

/// Whether a `Boot####` variable points into a partition, as those that an OS makes do.
/// Firmware's own entries name a whole device or a program in its flash.
pub fn names_a_partition(variable: &[u8]) -> bool {
    let Some(mut path) = device_path(variable) else {
        return false;
    };
    while let [kind, subkind, low, high, ..] = *path {
        if [kind, subkind] == MEDIA_HARD_DRIVE {
            return true;
        }
        path = path
            .get(usize::from(u16::from_le_bytes([low, high])).max(4)..)
            .unwrap_or_default();
    }
    false
}

fn device_path(variable: &[u8]) -> Option<&[u8]> {
    let ([_, _, _, _, low, high], rest) = variable.split_first_chunk()?;
    let description = rest
        .as_chunks::<2>()
        .0
        .iter()
        .position(|unit| *unit == [0, 0])?;
    rest.get(2 * (description + 1)..)?
        .get(..usize::from(u16::from_le_bytes([*low, *high])))
}
