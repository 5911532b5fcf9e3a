//! A stock client's frames for target e7.3, written out from AoE r11 without the server's code.

use fastrand::Rng;

use crate::segment::{CLIENT, SERVER};

pub const READ: u8 = 0x24;
pub const WRITE: u8 = 0x34;
pub const FLUSH: u8 = 0xe7;
pub const IDENTIFY: u8 = 0xec;
/// The last byte of the tag.
pub const TAG: usize = 23;
pub const DATA: usize = 36;

pub fn frame(command: u8, arguments: &[u8]) -> Vec<u8> {
    let mut frame = [
        &SERVER[..],
        &CLIENT,
        &[0x88, 0xa2, 0x10, 0, 0, 7, 3, command, 1, 2, 3, 4],
        arguments,
    ]
    .concat();
    frame.resize(frame.len().max(60), 0);
    frame
}

pub fn ata(code: u8, lba: u64, count: u8, data: &[u8]) -> Vec<u8> {
    let flags = 0x40 | u8::from(!data.is_empty());
    frame(
        0,
        &[&[flags, 0, count, code], &lba.to_le_bytes()[..], data].concat(),
    )
}

pub fn write(lba: u64, data: &[u8]) -> Vec<u8> {
    ata(WRITE, lba, (data.len() / 512) as u8, data)
}

pub fn config(query: u8, string: &[u8]) -> Vec<u8> {
    frame(
        1,
        &[
            &[0, 0, 0, 0, 0, query],
            &(string.len() as u16).to_be_bytes()[..],
            string,
        ]
        .concat(),
    )
}

pub fn lba(reply: &[u8]) -> u64 {
    u64::from_le_bytes(reply[28..36].try_into().unwrap())
}

/// AoE's error, if the reply has one.
pub fn refusal(reply: &[u8]) -> Option<u8> {
    (reply[14] & 0x04 != 0).then_some(reply[15])
}

/// ATA's status and error.
pub fn status(reply: &[u8]) -> (u8, u8) {
    assert_eq!(refusal(reply), None);
    (reply[27], reply[25])
}

/// The status, and the data or else the padding.
pub fn outcome(reply: &[u8]) -> ((u8, u8), Vec<u8>) {
    (status(reply), reply[DATA..].to_vec())
}

pub const DONE: (u8, u8) = (0x40, 0);
pub const ABORTED: (u8, u8) = (0x41, 0x04);
pub const NO_SUCH_SECTOR: (u8, u8) = (0x41, 0x10);
pub const UNREADABLE: (u8, u8) = (0x41, 0x40);

pub fn noise(random: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    random.fill(&mut bytes);
    bytes
}

/// A request of any kind, with a few bytes changed, and perhaps cut short.
pub fn mangled(random: &mut Rng) -> Vec<u8> {
    let length = random.usize(..9000 - DATA) >> random.u8(..10);
    let (payload, small) = (noise(random, length), random.u8(..5));
    let mut frame = match random.u8(..5) {
        0 => config(small, &payload),
        1 => frame(2, &[&[0, small, 0, random.u8(..3)], &payload[..]].concat()),
        2 => frame(
            3,
            &[&[small, random.u8(..) >> random.u8(..8)], &payload[..]].concat(),
        ),
        _ => {
            let code = random
                .choice([READ, WRITE, FLUSH, IDENTIFY, 0x20, 0x30])
                .unwrap();
            ata(
                code,
                random.u64(..) >> random.u8(..64),
                random.u8(..20),
                &payload,
            )
        }
    };
    for _ in 0..random.u8(..3) {
        frame[random.usize(14..40)] = random.u8(..) >> random.u8(..8);
    }
    if random.u8(..4) == 0 {
        frame.truncate(random.usize(14..60));
    }
    frame
}
