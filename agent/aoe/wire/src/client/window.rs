//! How many frames may be on their way to the client.
//!
//! Scattered loss says nothing about congestion, so only heavy loss shrinks the window. Delay
//! shrinks the background's share alone, which keeps a slow link's queue short for demands.

use crate::Priority;

const INITIAL_FRAMES: u32 = 64;
const MIN_FRAMES: u32 = 4;
/// Loss is judged over at least this many frames.
const SAMPLE_FRAMES: u32 = 64;
/// A want that got no answer was more likely lost itself than were all of its frames.
const SILENT_WANT_FRAMES: u32 = 4;
const MIN_BACKGROUND_BYTES: u32 = 96 << 10;
/// A leader's frames fill the link twice over, with the repairs that its followers ask for.
const MIN_LEADER_BYTES: u32 = 32 << 10;
const MAX_BACKGROUND_BYTES: u32 = 1 << 20;

pub struct Window {
    frames: u32,
    /// What the card's ring holds, less some room for pongs.
    limit: u32,
    background_bytes: u32,
    pub is_leading: bool,
    /// No loss has shown the path's capacity yet.
    opening: bool,
    sample: Sample,
}

#[derive(Default)]
struct Sample {
    frames: u32,
    lost: u32,
    late: bool,
}

impl Window {
    pub fn new() -> Self {
        Self {
            frames: INITIAL_FRAMES,
            limit: INITIAL_FRAMES,
            background_bytes: MIN_BACKGROUND_BYTES,
            is_leading: false,
            opening: true,
            sample: Sample::default(),
        }
    }

    pub fn fit_ring(&mut self, slots: usize) {
        let slots = slots.clamp(1, 4096) as u32;
        self.limit = slots - (slots / 4).min(8);
    }

    /// The most frames in flight for wants of `priority` or a lower one.
    pub fn frames(&self, priority: Priority, fragment: u32) -> u32 {
        let all = self.frames.min(self.limit);
        match priority {
            Priority::Demand => all,
            Priority::Background => (all * 3 / 4).min(self.background_bytes / fragment).max(1),
        }
    }

    /// Background frames have spent too long in the network.
    pub fn note_queueing(&mut self) {
        self.sample.late = true;
    }

    /// A want has ended.
    pub fn record(&mut self, expected: u32, arrived: u32) {
        let counted = if arrived == 0 {
            expected.min(SILENT_WANT_FRAMES)
        } else {
            expected
        };
        self.sample.frames += counted;
        self.sample.lost += counted.saturating_sub(arrived);
        if self.sample.frames >= SAMPLE_FRAMES {
            let sample = core::mem::take(&mut self.sample);
            self.adjust(&sample);
        }
    }

    fn adjust(&mut self, sample: &Sample) {
        let frames = self.frames.min(self.limit);
        if sample.lost * 5 > sample.frames {
            let delivered = frames * (sample.frames - sample.lost) / sample.frames;
            self.frames = delivered.max(frames / 2).max(MIN_FRAMES);
            self.opening = false;
        } else if sample.lost * 10 <= sample.frames {
            self.frames = frames
                + if self.opening {
                    frames
                } else {
                    1 + frames / 16
                };
        }
        let bytes = self.background_bytes;
        let bytes = if sample.late {
            bytes - bytes / 4
        } else {
            bytes + bytes / 8
        };
        let least = match self.is_leading {
            true => MIN_LEADER_BYTES,
            false => MIN_BACKGROUND_BYTES,
        };
        self.background_bytes = bytes.clamp(least, MAX_BACKGROUND_BYTES);
    }
}
