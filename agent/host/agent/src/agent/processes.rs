//! Starts the host's other processes, so that they outlive the agent.
//!
//! Each has a locked file for its standard input. So it runs for exactly as long as that is locked,
//! which any later agent can see.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::Context;

/// One that keeps ending is started no more often than this.
const RESTART_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Processes {
    started_at: HashMap<PathBuf, Instant>,
}

impl Processes {
    /// Starts a program unless it runs. `describe` adds its arguments and its settings.
    pub fn keep(
        &mut self,
        lock: PathBuf,
        program: impl AsRef<OsStr>,
        describe: impl FnOnce(&mut Command) -> &mut Command,
    ) -> io::Result<()> {
        self.started_at.retain(|_, at| at.elapsed() < RESTART_AFTER);
        if !self.started_at.contains_key(&lock)
            && let Some(held) = claim(&lock)?
        {
            let mut command = Command::new("setsid");
            command
                .arg("--fork")
                .arg(program)
                .env_remove("FALSEWORK_HOST_TOKEN");
            describe(command.stdin(held).stdout(Stdio::null()));
            command.status().context("cannot run setsid")?;
            self.started_at.insert(lock, Instant::now());
        }
        Ok(())
    }
}

/// The lock, unless a process has it.
pub fn claim(lock: &Path) -> io::Result<Option<File>> {
    let file = File::create(lock).context(lock.display())?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
