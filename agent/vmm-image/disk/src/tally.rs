//! The counters behind [`Progress`].

use alloc::vec::Vec;
use core::{ops::Range, time::Duration};

use falsework_aoe_wire::Priority;
use falsework_orders::{Cell, Extent, Progress};

use crate::{
    fill_map::{Fill, FillMap},
    grid::Grid,
    rate::Rate,
};

const MAX_CELLS: u64 = 1024;

/// What filled a chunk, from the least notable to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Hole,
    Background,
    Demand,
    Guest,
}

impl From<Priority> for Origin {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::Demand => Self::Demand,
            Priority::Background => Self::Background,
        }
    }
}

/// What is known of one cell of the reported map.
#[derive(Clone, Copy)]
struct Summary {
    chunks: u64,
    filled: u64,
    most_notable: Origin,
}

impl Summary {
    fn letter(&self) -> char {
        char::from(match self.most_notable {
            Origin::Guest => Cell::Guest,
            Origin::Demand => Cell::Demand,
            _ if self.filled * 2 < self.chunks => Cell::Missing,
            Origin::Background => Cell::Background,
            Origin::Hole => Cell::Hole,
        } as u8)
    }

    fn digit(&self) -> char {
        let eighths = (self.filled * 8).div_ceil(self.chunks) as u8;
        char::from(b'0' + eighths + u8::from(self.filled == self.chunks))
    }
}

/// Counts as things happen, so that a report never walks the map.
pub struct Tally {
    grid: Grid,
    cells: Vec<Summary>,
    /// The fields that are plain counters are kept up to date here.
    pub counters: Progress,
    rate: Rate,
    /// The waits of the demand reads since the report before, and the times of all reads and writes.
    waits: Mean,
    latencies: Mean,
}

#[derive(Default)]
struct Mean {
    count: u32,
    sum: Duration,
}

impl Mean {
    fn add(&mut self, time: Duration) {
        (self.count, self.sum) = (self.count.saturating_add(1), self.sum + time);
    }

    /// Starts afresh.
    fn take_micros(&mut self) -> Option<u64> {
        let Self { count, sum } = core::mem::take(self);
        Some(sum.checked_div(count)?.as_micros() as u64)
    }
}

impl Tally {
    pub fn new(grid: Grid, map: &FillMap, counters: Progress) -> Self {
        let summary = |cell| {
            let chunks = first_chunk(&grid, cell)..first_chunk(&grid, cell + 1);
            let filled = map.count_filled(chunks.clone());
            Summary {
                chunks: chunks.end - chunks.start,
                filled,
                most_notable: match filled {
                    0 => Origin::Hole,
                    _ => Origin::Background,
                },
            }
        };
        Self {
            grid,
            cells: (0..cell_count(&grid)).map(summary).collect(),
            counters,
            rate: Rate::default(),
            waits: Mean::default(),
            latencies: Mean::default(),
        }
    }

    /// Counts chunks that were not filled until now.
    pub fn count(&mut self, chunks: Range<u64>, origin: Origin) {
        if origin == Origin::Guest {
            self.counters.guest_bytes += self.grid.extent(&chunks).length;
        }
        self.for_each_cell(chunks, |cell, count| {
            cell.filled += count;
            cell.most_notable = cell.most_notable.max(origin);
        });
    }

    /// Notes a write of the guest's, whatever filled the chunks beneath it.
    pub fn guest_wrote(&mut self, extent: Extent) {
        let chunks = self.grid.touched(extent);
        self.for_each_cell(chunks, |cell, _| cell.most_notable = Origin::Guest);
    }

    pub fn count_demand_read(&mut self, waited: Duration) {
        self.counters.demand_reads += 1;
        self.waits.add(waited);
    }

    pub fn count_latency(&mut self, latency: Duration) {
        self.latencies.add(latency);
    }

    /// Works out the figures that cover the time since the report before.
    pub fn close_interval(&mut self, map: &FillMap, now: Duration) {
        let filled = self.filled_bytes(map);
        (self.counters.bytes_per_second, _) = self.rate.close_interval(filled, now);
        self.counters.demand_latency_us = self.waits.take_micros();
        self.counters.guest_latency_us = self.latencies.take_micros();
    }

    pub fn progress(&self, map: &FillMap) -> Progress {
        Progress {
            filled_bytes: self.filled_bytes(map),
            map: self.cells.iter().map(Summary::letter).collect(),
            map_fill: self.cells.iter().map(Summary::digit).collect(),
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

    /// Visits the cells that hold these chunks, with how many of them each holds.
    fn for_each_cell(&mut self, mut chunks: Range<u64>, visit: impl Fn(&mut Summary, u64)) {
        while !chunks.is_empty() {
            let cell = chunks.start * cell_count(&self.grid) / self.grid.chunk_count;
            let end = first_chunk(&self.grid, cell + 1).min(chunks.end);
            visit(&mut self.cells[cell as usize], end - chunks.start);
            chunks.start = end;
        }
    }
}

fn cell_count(grid: &Grid) -> u64 {
    grid.chunk_count.min(MAX_CELLS)
}

fn first_chunk(grid: &Grid, cell: u64) -> u64 {
    (cell * grid.chunk_count).div_ceil(cell_count(grid))
}
