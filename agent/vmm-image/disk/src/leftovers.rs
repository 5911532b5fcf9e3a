//! Whether a chunk is looked for on the disk, where an earlier installation may have left it.

/// After so many misses in a row, the disk is taken to hold another image.
const HOPELESS: u32 = 256;
/// Then one chunk in so many is looked for, until one is found.
const SAMPLE: u64 = 16;

/// How many chunks in a row were not there, or `None` if the disk is not to be looked at.
pub struct Leftovers(Option<u32>);

impl Leftovers {
    pub fn new(may_reuse: bool) -> Self {
        Self(may_reuse.then_some(0))
    }

    pub fn are_promising(&self) -> bool {
        self.0.is_some_and(|misses| misses < HOPELESS)
    }

    pub fn may_hold(&self, chunk: u64) -> bool {
        self.are_promising() || (self.0.is_some() && chunk.is_multiple_of(SAMPLE))
    }

    pub fn note(&mut self, was_there: bool) {
        if let Some(misses) = &mut self.0 {
            *misses = if was_there { 0 } else { *misses + 1 };
        }
    }
}
