//! Which chunks an export will want next.

use std::ops::Range;

use falsework_aoe_wire::Priority;

use super::cache::RUN;

/// Where one export last read, for each priority.
#[derive(Default)]
pub struct ReadAhead([Option<u64>; 2]);

impl ReadAhead {
    /// The chunks to load after a read of `index`, if that entered another run. The background
    /// copy is sequential, so it is led further than a guest.
    pub fn after(&mut self, index: u64, priority: Priority) -> Option<Range<u64>> {
        let run = index / RUN;
        let runs = if priority == Priority::Demand { 2 } else { 4 };
        (self.0[priority as usize].replace(run) != Some(run))
            .then(|| index..(run + runs).saturating_mul(RUN))
    }
}
