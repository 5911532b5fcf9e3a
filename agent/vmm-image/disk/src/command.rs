//! What a command of the guest's means for the chunks beneath it.

use alloc::vec::Vec;
use core::time::Duration;

use falsework_orders::Extent;

use crate::{Request, Tag, commit::Commit, grid::Grid, layout, runs::Runs};

/// A command that waits for its verdict.
pub struct Command {
    pub tag: Tag,
    pub request: Request,
    pub issued_at: Duration,
    /// What the guest was owed when it issued this, which a flush waits for.
    pub owed: Commit,
    /// The chunks that must be filled first. They are struck off from the front as they are.
    pub needs: Runs,
    /// The chunks that it replaces whole, which need no fetch.
    pub replaces: Runs,
    pub needed_server: bool,
    /// How many writes have failed among the chunks that it needs.
    pub failures: u8,
}

impl Command {
    /// `is_fenced` tells the extents that the disk does not hold as the guest sees them.
    pub fn new(
        tag: Tag,
        mut request: Request,
        grid: &Grid,
        is_fenced: impl Fn(Extent) -> bool,
        owed: Commit,
        now: Duration,
    ) -> Self {
        if let Request::Trim(extents) = &mut request {
            // ATA cuts a long trim into ranges of 65,535 sectors, which end in mid-chunk.
            let joined: Runs = extents.iter().copied().map(layout::bytes).collect();
            *extents = Vec::from_iter(joined.iter().map(layout::extent));
        }
        let is_fenced = extents(&request).iter().copied().any(is_fenced);
        let (mut needs, mut replaces) = (Runs::default(), Runs::default());
        for &extent in extents(&request) {
            let (touched, covered) = (grid.touched(extent), grid.covered(extent));
            match (&request, is_fenced) {
                // It never reaches the disk, so the chunks at its edges may stay as they are.
                (Request::Trim(_), true) => replaces.insert(covered),
                // A durable write completes unseen by the VMM, so the map must be durable before.
                (Request::Trim(_) | Request::Write { durable: false, .. }, false)
                    if !covered.is_empty() =>
                {
                    needs.extend([touched.start..covered.start, covered.end..touched.end]);
                    replaces.insert(covered);
                }
                _ => needs.insert(touched),
            }
        }
        Self {
            tag,
            request,
            issued_at: now,
            owed,
            needs,
            replaces,
            needed_server: false,
            failures: 0,
        }
    }

    pub fn touches(&self, test: impl Fn(Extent) -> bool) -> bool {
        extents(&self.request).iter().copied().any(test)
    }
}

/// Whether its completion would promise durability.
pub fn is_durable(request: &Request) -> bool {
    matches!(
        request,
        Request::Flush | Request::Write { durable: true, .. }
    )
}

pub fn extents(request: &Request) -> &[Extent] {
    match request {
        Request::Read(extent) | Request::Write { extent, .. } => core::slice::from_ref(extent),
        Request::Trim(extents) => extents,
        Request::Flush => &[],
    }
}
