//! Page tables in which every address means itself.

use core::ops::Range;

/// One table of any level.
pub type PageTable = [u64; 512];

/// Pages are of 1 GiB at most.
const HIGHEST_PAGE_LEVEL: u64 = 3;

/// A maker's flags for an entry that is a page in a table of some level, or leads to such a table.
pub struct Format {
    pub page: fn(u64) -> u64,
    pub link: fn(u64) -> u64,
}

impl Format {
    /// Builds the table of this level for `span`, without the pages that touch `closed`, and gives its address.
    pub fn build(
        &self,
        level: u64,
        span: Range<u64>,
        closed: &[Range<u64>],
        place: &mut impl FnMut(&PageTable) -> u64,
    ) -> u64 {
        let (step, mut table) = (1 << (3 + 9 * level), [0; _]);
        for (entry, start) in table.iter_mut().zip(span.clone().step_by(step as usize)) {
            let end = span.end.min(start + step);
            let is_open = closed.iter().all(|it| it.end <= start || end <= it.start);
            *entry = if is_open && level <= HIGHEST_PAGE_LEVEL {
                start | (self.page)(level)
            } else if level == 1 || closed.iter().any(|it| it.start <= start && end <= it.end) {
                0
            } else {
                self.build(level - 1, start..end, closed, place) | (self.link)(level - 1)
            };
        }
        place(&table)
    }
}
