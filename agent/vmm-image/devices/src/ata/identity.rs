//! The answer to IDENTIFY DEVICE (ACS-4, 7.13.6).

use alloc::{format, string::String};
use core::{ops::Range, time::Duration};

use crate::printable;

/// What a drive says about itself.
#[derive(Clone, Debug)]
pub struct Identity([u16; 256]);

/// The ways in which a drive can sanitize itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sanitize {
    /// Erase every flash block.
    BlockErase,
    /// Change the media key.
    CryptoScramble,
    /// Write a pattern everywhere.
    Overwrite,
}

/// The state of a drive's security feature set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Security {
    /// A password is set.
    pub enabled: bool,
    /// Firmware has frozen these settings until the next power cycle.
    pub frozen: bool,
    /// The erase can cover reallocated sectors too.
    pub enhanced_erase: bool,
    /// How long the drive expects the erase to take, if it says.
    pub erase_time: Option<Duration>,
}

impl Identity {
    /// Takes the sector as the drive sent it.
    pub fn new(sector: &[u8; 512]) -> Self {
        Self(core::array::from_fn(|word| {
            u16::from_le_bytes([sector[2 * word], sector[2 * word + 1]])
        }))
    }

    /// The serial number.
    pub fn serial(&self) -> String {
        self.text(10..20)
    }

    /// The model.
    pub fn model(&self) -> String {
        self.text(27..47)
    }

    /// The world wide name, if the drive has one.
    pub fn wwn(&self) -> Option<String> {
        let name = self.0[108..112]
            .iter()
            .fold(0, |name, &word| name << 16 | u64::from(word));
        (self.bit(87, 8) && name != 0).then(|| format!("{name:#018x}"))
    }

    /// Whether the drive takes 48-bit commands.
    pub fn has_lba48(&self) -> bool {
        self.bit(83, 10) && self.is_valid(83)
    }

    /// Whether the drive takes DMA commands.
    pub fn has_dma(&self) -> bool {
        self.bit(49, 8)
    }

    /// Whether completed writes may still be lost.
    pub fn is_write_cache_on(&self) -> bool {
        self.bit(85, 5) && self.is_valid(87)
    }

    /// The quickest kind of SANITIZE that the drive has.
    pub fn sanitize(&self) -> Option<Sanitize> {
        [
            (15, Sanitize::BlockErase),
            (13, Sanitize::CryptoScramble),
            (14, Sanitize::Overwrite),
        ]
        .into_iter()
        .find_map(|(bit, kind)| (self.bit(59, 12) && self.bit(59, bit)).then_some(kind))
    }

    /// The security feature set, if the drive has it.
    pub fn security(&self) -> Option<Security> {
        let enhanced_erase = self.bit(128, 5);
        let time = self.0[if enhanced_erase { 90 } else { 89 }];
        let most = if time & 0x8000 == 0 { 0xff } else { 0x7fff };
        let two_minutes = time & most;
        self.bit(128, 0).then(|| Security {
            enabled: self.bit(128, 1),
            frozen: self.bit(128, 3),
            enhanced_erase,
            erase_time: (two_minutes != 0 && two_minutes != most)
                .then(|| Duration::from_secs(u64::from(two_minutes) * 120)),
        })
    }

    /// A group of words counts only if the highest bits of this one are 01.
    fn is_valid(&self, word: usize) -> bool {
        self.0[word] >> 14 == 1
    }

    fn bit(&self, word: usize, bit: u32) -> bool {
        self.0[word] >> bit & 1 != 0
    }

    fn text(&self, words: Range<usize>) -> String {
        printable(self.0[words].iter().flat_map(|word| word.to_be_bytes()))
    }
}
