//! The counters behind [`Progress`].

use alloc::{string::String, vec::Vec};
use core::{ops::Range, time::Duration};

use falsework_orders::{Cell, Progress};

use crate::{
    fill_map::{Fill, FillMap},
    layout::Grid,
};

const MAX_CELLS: u64 = 1024;

/// What filled a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Demand,
    Background,
    Guest,
    Hole,
}

/// The letter of each [`Origin`].
const LETTERS: [Cell; 4] = [Cell::Demand, Cell::Background, Cell::Guest, Cell::Hole];

/// Counts as things happen, so that a report never walks the map.
pub struct Tally {
    grid: Grid,
    /// For each cell of the map, the chunks that each origin has filled.
    cells: Vec<[u32; LETTERS.len()]>,
    /// The fields that are plain counters are kept up to date here.
    pub counters: Progress,
    /// The time and the filled bytes of the report before.
    last_report: Option<(Duration, u64)>,
    /// The demand reads since then: their number, and their summed wait.
    waits: (u32, Duration),
}

impl Tally {
    pub fn new(grid: Grid, map: &FillMap, counters: Progress) -> Self {
        let mut tally = Self {
            grid,
            cells: alloc::vec![Default::default(); grid.chunk_count.min(MAX_CELLS) as usize],
            counters,
            last_report: None,
            waits: Default::default(),
        };
        for cell in 0..tally.cells.len() {
            let before = map.count_filled(tally.chunks_of(cell));
            tally.cells[cell][Origin::Background as usize] = before as u32;
        }
        tally
    }

    /// Counts chunks that were not filled until now.
    pub fn count(&mut self, mut chunks: Range<u64>, origin: Origin) {
        if origin == Origin::Guest {
            self.counters.guest_bytes += self.grid.extent(&chunks).length;
        }
        while !chunks.is_empty() {
            let cell = (chunks.start * self.cells.len() as u64 / self.grid.chunk_count) as usize;
            let end = self.chunks_of(cell).end.min(chunks.end);
            self.cells[cell][origin as usize] += (end - chunks.start) as u32;
            chunks.start = end;
        }
    }

    pub fn count_demand_read(&mut self, waited: Duration) {
        self.counters.demand_reads += 1;
        self.waits = (self.waits.0 + 1, self.waits.1 + waited);
    }

    /// Works out the figures that cover the time since the report before.
    pub fn close_interval(&mut self, map: &FillMap, now: Duration) {
        let filled = self.filled_bytes(map);
        let (then, before) = self.last_report.replace((now, filled)).unwrap_or((now, 0));
        let micros = now.saturating_sub(then).as_micros();
        let rate = (u128::from(filled - before) * 1_000_000).checked_div(micros);
        self.counters.bytes_per_second = rate.unwrap_or(0) as u64;
        let (reads, waited) = core::mem::take(&mut self.waits);
        let mean = waited.checked_div(reads);
        self.counters.demand_latency_us = mean.map(|mean| mean.as_micros() as u64);
    }

    pub fn progress(&self, map: &FillMap) -> Progress {
        let letters = (0..self.cells.len()).map(|cell| char::from(self.letter(cell) as u8));
        Progress {
            filled_bytes: self.filled_bytes(map),
            map: String::from_iter(letters),
            ..self.counters.clone()
        }
    }

    fn filled_bytes(&self, map: &FillMap) -> u64 {
        let unused = match map.get(self.grid.chunk_count - 1) {
            Fill::Filled => {
                self.grid.chunk_count * self.grid.chunk_bytes - self.counters.total_bytes
            }
            _ => 0,
        };
        map.filled_count() * self.grid.chunk_bytes - unused
    }

    fn letter(&self, cell: usize) -> Cell {
        let (counts, chunks) = (self.cells[cell], self.chunks_of(cell));
        if u64::from(counts.iter().sum::<u32>()) * 2 < chunks.end - chunks.start {
            return Cell::Missing;
        }
        let most = counts.into_iter().zip(LETTERS).max_by_key(|&(n, _)| n);
        most.map_or(Cell::Missing, |(_, letter)| letter)
    }

    fn chunks_of(&self, cell: usize) -> Range<u64> {
        let cells = self.cells.len() as u64;
        let start = |cell| (cell as u64 * self.grid.chunk_count).div_ceil(cells);
        start(cell)..start(cell + 1)
    }
}
