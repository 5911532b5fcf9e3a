//! A buffer that is scattered over the guest's memory.

use core::ops::Range;

use crate::Platform;

/// A piece of a command's buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub address: u64,
    pub length: usize,
}

/// Fills `into` from `at` bytes into the buffer.
pub fn read(platform: &impl Platform, buffer: &[Region], at: usize, into: &mut [u8]) {
    for (address, piece) in pieces(buffer, at, into.len()) {
        platform.read_guest(address, &mut into[piece]);
    }
}

/// Puts `data` at `at` bytes into the buffer.
pub fn write(platform: &impl Platform, buffer: &[Region], at: usize, data: &[u8]) {
    for (address, piece) in pieces(buffer, at, data.len()) {
        platform.write_guest(address, &data[piece]);
    }
}

/// Each piece of the `length` bytes at `at`: its address, and its place among those bytes.
fn pieces(
    buffer: &[Region],
    at: usize,
    length: usize,
) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut end = 0;
    buffer.iter().filter_map(move |region| {
        let start = end;
        end += region.length;
        let (from, to) = (start.max(at), end.min(at + length));
        (from < to).then(|| (region.address + (from - start) as u64, from - at..to - at))
    })
}
