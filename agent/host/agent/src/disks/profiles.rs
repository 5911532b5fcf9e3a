//! Boot profiles: a new volume's is recorded, and an earlier one's warms the cache.
//!
//! They only save time, so nothing here is tried twice.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use falsework_disk_tree::Hash;
use falsework_log::warning;
use falsework_orders::{Profile, Recorder};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::base::Base;
use super::objects::Objects;
use super::{Error, Result};
use crate::{TICK, documents};

/// For the agent to fetch a profile. After that the boot is too far along to gain from it.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Document {
    runs: Profile,
}

pub struct Recording {
    began: Instant,
    recorder: Mutex<Option<Recorder>>,
}

impl Recording {
    pub fn new(is_first_boot: bool) -> Self {
        Self {
            began: Instant::now(),
            recorder: Mutex::new(is_first_boot.then(Recorder::default)),
        }
    }

    pub fn note(&self, chunk: u64) {
        if let Some(recorder) = &mut *self.recorder.lock() {
            recorder.note(chunk..chunk + 1, self.began.elapsed());
        }
    }

    pub fn save_if_over(&self, path: &Path) {
        let ended = (self.recorder.lock()).take_if(|it| it.is_over(self.began.elapsed()));
        if let Some(runs) = ended.and_then(Recorder::finish) {
            let _ = documents::store(path, documents::text(&Document { runs }).as_bytes());
        }
    }
}

/// Waits for the profile at `path`, and fetches its chunks of the disk `root`.
pub fn follow(path: &Path, objects: &Objects, root: &Hash) {
    let began = Instant::now();
    while !path.exists() {
        if began.elapsed() > PATIENCE {
            return;
        }
        thread::sleep(TICK);
    }
    let prefetch =
        |given: Document| -> Result<()> { Base::open(objects, root)?.prefetch(&given.runs) };
    if let Err(error) = documents::read(path)
        .map_err(Error::from)
        .and_then(prefetch)
    {
        warning!("a boot profile was not followed: {error}");
    }
}
