//! The fill map: two bits a chunk, and the sectors that keep them on the disk.
//!
//! Bits are only ever set. So a sector can be written as it stood at any earlier time, with no
//! snapshot, by leaving out the chunks that were filled since.

use alloc::{vec, vec::Vec};
use core::ops::Range;

use falsework_disk_tree::hash;

use crate::{header::Unusable, runs::Runs};

const CHUNKS_PER_WORD: u64 = 32;
const FILLED: u64 = 0x5555_5555_5555_5555;
const TRIMMED: u64 = FILLED << 1;
const CHECKSUM_BYTES: usize = 8;

/// What the disk holds of one chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// Nothing yet: its content is the image's.
    Missing,
    /// Nothing yet, and the guest has discarded it: its content is zeros.
    Trimmed,
    /// Its content. This is final.
    Filled,
}

/// The map of one deployment. A page is the part that one sector holds.
pub struct FillMap {
    words: Vec<u64>,
    chunk_count: u64,
    filled_count: u64,
    words_per_page: u64,
    deployment: [u8; 16],
}

impl FillMap {
    pub fn pages_for(chunk_count: u64, sector_bytes: u64) -> u64 {
        chunk_count.div_ceil(words_per_page(sector_bytes) * CHUNKS_PER_WORD)
    }

    /// A map in which every chunk is missing.
    pub fn new(chunk_count: u64, sector_bytes: u64, deployment: [u8; 16]) -> Self {
        let words_per_page = words_per_page(sector_bytes);
        let word_count = Self::pages_for(chunk_count, sector_bytes) * words_per_page;
        Self {
            words: vec![0; word_count as usize],
            chunk_count,
            filled_count: 0,
            words_per_page,
            deployment,
        }
    }

    pub fn is_full(&self) -> bool {
        self.filled_count == self.chunk_count
    }

    pub fn filled_count(&self) -> u64 {
        self.filled_count
    }

    pub fn get(&self, chunk: u64) -> Fill {
        let word = self.words[(chunk / CHUNKS_PER_WORD) as usize];
        match (word >> (chunk % CHUNKS_PER_WORD * 2)) & 0b11 {
            0b00 => Fill::Missing,
            0b10 => Fill::Trimmed,
            _ => Fill::Filled,
        }
    }

    pub fn count_filled(&self, chunks: Range<u64>) -> u64 {
        masks(chunks)
            .map(|(at, mask)| u64::from((self.words[at] & mask & FILLED).count_ones()))
            .sum()
    }

    pub fn first_unfilled(&self, chunks: Range<u64>) -> Option<u64> {
        self.find(chunks, |word| !word & FILLED)
    }

    /// The first run of unfilled chunks among these.
    pub fn first_gap(&self, chunks: Range<u64>) -> Option<Range<u64>> {
        let start = self.first_unfilled(chunks.clone())?;
        let end = self.find(start..chunks.end, |word| word & FILLED);
        Some(start..end.unwrap_or(chunks.end))
    }

    /// The longest start of `chunks` that is all like its first, which is unfilled.
    pub fn alike(&self, chunks: Range<u64>) -> Range<u64> {
        let pattern = match self.get(chunks.start) {
            Fill::Trimmed => TRIMMED,
            _ => 0,
        };
        let other = self.find(chunks.clone(), |word| word ^ pattern);
        chunks.start..other.unwrap_or(chunks.end)
    }

    pub fn set_filled(&mut self, chunks: Range<u64>) {
        for (at, mask) in masks(chunks) {
            self.filled_count += u64::from((!self.words[at] & mask & FILLED).count_ones());
            self.words[at] |= mask & FILLED;
        }
    }

    pub fn set_trimmed(&mut self, chunks: Range<u64>) {
        for (at, mask) in masks(chunks) {
            self.words[at] |= mask & TRIMMED;
        }
    }

    pub fn pages(&self) -> Range<u64> {
        self.pages_of(&(0..self.chunk_count))
    }

    /// The pages that hold these chunks.
    pub fn pages_of(&self, chunks: &Range<u64>) -> Range<u64> {
        let chunks_per_page = self.words_per_page * CHUNKS_PER_WORD;
        chunks.start / chunks_per_page..chunks.end.div_ceil(chunks_per_page)
    }

    /// The sectors of these pages, with the chunks of `left_out` shown as not filled.
    pub fn to_sectors(&self, pages: Range<u64>, left_out: &Runs) -> Vec<u8> {
        let mut sectors = Vec::with_capacity((pages.end - pages.start) as usize * self.page_len());
        for page in pages {
            let first = page * self.words_per_page;
            let mut words = self.words[first as usize..][..self.words_per_page as usize].to_vec();
            let chunks = first * CHUNKS_PER_WORD..(first + self.words_per_page) * CHUNKS_PER_WORD;
            for (at, mask) in left_out.within(chunks).flat_map(masks) {
                words[at - first as usize] &= !(mask & FILLED);
            }
            let start = sectors.len();
            sectors.extend(words.into_iter().flat_map(u64::to_le_bytes));
            let checksum = self.checksum(page, &sectors[start..]);
            sectors.extend(checksum);
        }
        sectors
    }

    /// Takes in pages that were read from the disk, each at most once.
    pub fn load(&mut self, first_page: u64, sectors: &[u8]) -> Result<(), Unusable> {
        for (page, sector) in (first_page..).zip(sectors.chunks_exact(self.page_len())) {
            let (bits, checksum) = sector.split_at(sector.len() - CHECKSUM_BYTES);
            if checksum != self.checksum(page, bits) {
                return Err(Unusable::MapDamaged(page));
            }
            let first = page * self.words_per_page;
            for (word, bytes) in (self.words[first as usize..].iter_mut()).zip(bits.as_chunks().0) {
                *word = u64::from_le_bytes(*bytes);
            }
            let end = (first + self.words_per_page) * CHUNKS_PER_WORD;
            let chunks = first * CHUNKS_PER_WORD..end.min(self.chunk_count);
            self.filled_count += self.count_filled(chunks);
        }
        Ok(())
    }

    fn page_len(&self) -> usize {
        self.words_per_page as usize * size_of::<u64>() + CHECKSUM_BYTES
    }

    /// A sector that was zeroed or moved would have chunks fetched again over the guest's writes,
    /// so the checksum covers the deployment and the page's number too.
    fn checksum(&self, page: u64, bits: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let digest = hash(&[&self.deployment[..], &page.to_le_bytes(), bits].concat());
        core::array::from_fn(|at| digest[at])
    }

    /// The first chunk in whose two bits `wanted` leaves one set.
    fn find(&self, chunks: Range<u64>, wanted: impl Fn(u64) -> u64) -> Option<u64> {
        masks(chunks).find_map(|(at, mask)| {
            let bits = wanted(self.words[at]) & mask;
            (bits != 0).then(|| at as u64 * CHUNKS_PER_WORD + u64::from(bits.trailing_zeros() / 2))
        })
    }
}

fn words_per_page(sector_bytes: u64) -> u64 {
    (sector_bytes - CHECKSUM_BYTES as u64) / size_of::<u64>() as u64
}

/// Each word that holds some of these chunks, with a mask of their bits.
fn masks(mut chunks: Range<u64>) -> impl Iterator<Item = (usize, u64)> {
    core::iter::from_fn(move || {
        if chunks.is_empty() {
            return None;
        }
        let (at, skip) = (
            chunks.start / CHUNKS_PER_WORD,
            chunks.start % CHUNKS_PER_WORD,
        );
        let count = (CHUNKS_PER_WORD - skip).min(chunks.end - chunks.start);
        chunks.start += count;
        Some((at as usize, (u64::MAX >> (64 - 2 * count)) << (2 * skip)))
    })
}
