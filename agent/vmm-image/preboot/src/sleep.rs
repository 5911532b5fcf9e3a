//! Keeps a guest from suspending to RAM (ACPI 6.5, 4.8.3.2, 4.8.3.7 and 7.4.2).
//!
//! Firmware would wake the OS on the bare machine, where it would write to a disk that it cannot
//! read. So the OS is not told of those states, and a write that would enter one is dropped.

use alloc::vec::Vec;

use crate::acpi::{HEADER_BYTES, little_endian, mend_checksum};

/// The table that names the sleep registers and the DSDT.
pub const FIXED_TABLE: [u8; 4] = *b"FACP";
/// The tables that add definitions to the DSDT's.
pub const SECONDARY_TABLE: [u8; 4] = *b"SSDT";

/// Where the FADT has each address: in 32 bits, and in the wider form that overrides that.
const DSDT: [usize; 2] = [40, 140];
const PM1_CONTROL: [[usize; 2]; 2] = [[64, 172], [68, 184]];
const SLEEP_CONTROL: usize = 244;
const PORT_SPACE: u8 = 1;

/// The sleep control register, like the second byte of a PM1 control register, has the sleep type
/// in the three bits below this one.
const SLEEP_ENABLE: u32 = 1 << 5;

const NAME_OP: u8 = 0x08;
const PACKAGE_OP: u8 = 0x12;

/// A port whose byte can put the machine to sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gate {
    /// The port.
    pub port: u16,
    /// A bit for each sleep type.
    refused: u8,
}

impl Gate {
    /// Whether this write to the ports from `port` on must be dropped.
    pub fn refuses(self, port: u16, bytes: usize, value: u32) -> bool {
        let place = usize::from(self.port.wrapping_sub(port));
        place < bytes && {
            let byte = value >> (8 * place);
            byte & SLEEP_ENABLE != 0 && self.refused & 1 << (byte >> 2 & 7) != 0
        }
    }
}

/// The sleep types that firmware defines, as a bit for each, for the registers PM1a and PM1b.
#[derive(Default)]
pub struct States {
    suspending: [u8; 2],
    hibernating: [u8; 2],
    off: [u8; 2],
}

impl States {
    /// Notes the states that a DSDT or an SSDT defines, and renames S1 to S3 so that no OS finds them.
    pub fn take_from(&mut self, table: &mut [u8]) {
        for at in HEADER_BYTES..table.len() {
            let (&[.., NAME_OP] | &[.., NAME_OP, b'\\']) = &table[..at] else {
                continue;
            };
            let &[
                b'_',
                b'S',
                state @ b'1'..=b'5',
                b'_',
                PACKAGE_OP,
                ref package @ ..,
            ] = &table[at..]
            else {
                continue;
            };
            let known = match state {
                b'5' => &mut self.off,
                b'4' => &mut self.hibernating,
                _ => &mut self.suspending,
            };
            for (known, kind) in known
                .iter_mut()
                .zip(sleep_types(package).into_iter().flatten())
            {
                *known |= 1 << (kind & 7);
            }
            if state <= b'3' {
                table[at] = b'X';
                mend_checksum(table);
            }
        }
    }

    /// The sleep registers that a FADT puts among the ports.
    pub fn gates(&self, fadt: &[u8]) -> Vec<Gate> {
        let pm1 = PM1_CONTROL.map(|[narrow, wide]| {
            let first = port(fadt, wide).or_else(|| field(fadt, narrow, 4))?;
            first.checked_add(1)
        });
        let gate = |(port, side): (Option<u64>, usize)| {
            // A chipset may have states that firmware does not list, so only the way to power off stays open.
            let refused = match self.off[side] {
                0 => self.suspending[side],
                off => !(off | self.hibernating[side]),
            };
            let port = port?.try_into().ok()?;
            Some(Gate { port, refused })
        };
        [(pm1[0], 0), (pm1[1], 1), (port(fadt, SLEEP_CONTROL), 0)]
            .into_iter()
            .filter_map(gate)
            .collect()
    }
}

/// The address of the DSDT that a FADT names.
pub fn dsdt(fadt: &[u8]) -> Option<u64> {
    field(fadt, DSDT[1], 8).or_else(|| field(fadt, DSDT[0], 4))
}

/// The first two numbers of a package, which starts with its length and its count (20.2.5.4).
fn sleep_types(package: &[u8]) -> Option<[u64; 2]> {
    let length_bytes = 1 + usize::from(package.first()? >> 6);
    let (&count, elements) = package.get(length_bytes..)?.split_first()?;
    let (first, rest) = integer(elements)?;
    // Old firmware has both in one number.
    let second = if count == 1 {
        first >> 8
    } else {
        integer(rest)?.0
    };
    Some([first, second])
}

/// A constant, and what follows it (20.2.3).
fn integer(code: &[u8]) -> Option<(u64, &[u8])> {
    let (&op, rest) = code.split_first()?;
    let (value, rest) = match op {
        0 | 1 => return Some((op.into(), rest)),
        0x0a..=0x0c => rest.split_at_checked(1 << (op - 0x0a))?,
        _ => return None,
    };
    Some((little_endian(value), rest))
}

/// The port in a generic address (5.2.3.2), if it names one.
fn port(fadt: &[u8], at: usize) -> Option<u64> {
    field(fadt, at + 4, 8).filter(|_| fadt[at] == PORT_SPACE)
}

/// Older tables are shorter, and zero stands for none.
fn field(fadt: &[u8], at: usize, bytes: usize) -> Option<u64> {
    Some(little_endian(fadt.get(at..at + bytes)?)).filter(|&value| value != 0)
}
