//! A running import's progress, and the limits that may stop it.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use serde::Serialize;

use super::Limits;
use crate::error::{Error, Refusal, Result};
use crate::folder::Folder;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Waiting,
    Verifying,
    Decompressing,
    Converting,
    Storing,
}

/// How far the present stage has come.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Progress {
    stage: Option<Stage>,
    done_bytes: u64,
    total_bytes: u64,
}

/// Lets other threads watch an import, and stop it.
#[derive(Default)]
pub struct Monitor {
    progress: Mutex<Progress>,
    is_cancelled: AtomicBool,
}

impl Monitor {
    pub fn progress(&self) -> Progress {
        let progress = *self.progress.lock();
        Progress {
            stage: progress.stage.or(Some(Stage::Waiting)),
            ..progress
        }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

pub struct Job<'a> {
    pub folder: &'a Folder,
    pub limits: Limits,
    monitor: &'a Monitor,
    started: Instant,
    max_expanded_bytes: u64,
}

impl<'a> Job<'a> {
    pub fn new(folder: &'a Folder, monitor: &'a Monitor, limits: Limits, file_bytes: u64) -> Self {
        let in_proportion = file_bytes.saturating_mul(limits.expansion_ratio);
        Self {
            folder,
            limits,
            monitor,
            started: Instant::now(),
            max_expanded_bytes: in_proportion.max(limits.expanded_bytes),
        }
    }

    pub fn begin(&self, stage: Stage, total_bytes: u64) {
        *self.monitor.progress.lock() = Progress {
            stage: Some(stage),
            done_bytes: 0,
            total_bytes,
        };
    }

    /// Reports progress. Every stage calls this often, and so can be stopped promptly.
    pub fn advance(&self, done_bytes: u64) -> Result<()> {
        self.monitor.progress.lock().done_bytes = done_bytes;
        self.check()
    }

    /// Fails if the import may not go on.
    pub fn check(&self) -> Result<()> {
        if self.monitor.is_cancelled.load(Ordering::Relaxed) {
            return Err(Error::NotFound("upload"));
        }
        if self.started.elapsed() > self.limits.time {
            return Err(Error::TimeLimit(self.limits.time.as_secs()));
        }
        self.folder.require_space()
    }

    /// Fails if a scratch file has grown out of all proportion to the upload.
    pub fn check_expansion(&self, file: &File) -> Result<()> {
        if file.metadata()?.blocks() * 512 > self.max_expanded_bytes {
            return Err(Refusal::Bomb(self.max_expanded_bytes).into());
        }
        Ok(())
    }
}
