//! The XTS mode, for sectors that are whole blocks.

use crate::block::{Aes, Block};

/// The data's key, then the tweak's.
pub const KEY_BYTES: usize = 64;

/// LUKS2 numbers sectors in units of this, whatever their size.
const TWEAK_UNIT: u64 = 512;
/// So many sectors go to AES in one call, which spreads the cost of borrowing the registers.
const BATCH_SECTORS: usize = 32;
const NO_MASK: [Block; 1] = [[0; 16]];

/// One volume key, for one size of sector.
pub struct Xts {
    data: Aes,
    tweak: Aes,
    sector_bytes: usize,
}

impl Xts {
    /// `sector_bytes` is a multiple of 512.
    pub fn new(key: &[u8; KEY_BYTES], sector_bytes: usize) -> Self {
        Self::with(Aes::fastest, key, sector_bytes)
    }

    pub(crate) fn with(
        aes: fn(&[u8; 32]) -> Aes,
        key: &[u8; KEY_BYTES],
        sector_bytes: usize,
    ) -> Self {
        let halves = key.as_chunks().0;
        Self {
            data: aes(&halves[0]),
            tweak: aes(&halves[1]),
            sector_bytes,
        }
    }

    /// Whether it runs on AES-NI.
    pub fn is_accelerated(&self) -> bool {
        !matches!(self.data, Aes::Software(_))
    }

    /// Encrypts whole sectors that lie `offset` bytes into the disk.
    pub fn encrypt(&self, offset: u64, sectors: &mut [u8]) {
        self.apply(Aes::encrypt, offset, sectors);
    }

    /// Decrypts whole sectors that lie `offset` bytes into the disk.
    pub fn decrypt(&self, offset: u64, sectors: &mut [u8]) {
        self.apply(Aes::decrypt, offset, sectors);
    }

    fn apply(&self, aes: fn(&Aes, &[Block], &mut [u8]), mut offset: u64, sectors: &mut [u8]) {
        assert!(sectors.len().is_multiple_of(self.sector_bytes));
        for batch in sectors.chunks_mut(BATCH_SECTORS * self.sector_bytes) {
            let mut tweaks = [[0; 16]; BATCH_SECTORS];
            let tweaks = &mut tweaks[..batch.len() / self.sector_bytes];
            for tweak in tweaks.iter_mut() {
                *tweak = u128::from(offset / TWEAK_UNIT).to_le_bytes();
                offset += self.sector_bytes as u64;
            }
            self.tweak.encrypt(&NO_MASK, tweaks.as_flattened_mut());
            aes(&self.data, tweaks, batch);
        }
    }
}
