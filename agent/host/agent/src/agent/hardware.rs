//! What the host has to give.

use std::path::Path;
use std::{env, fs, io, thread};

use serde::Serialize;

use crate::{machine, qemu};

#[derive(Serialize)]
pub struct Hardware {
    cpu_count: usize,
    memory_bytes: u64,
    disk_bytes: u64,
    free_disk_bytes: u64,
    has_kvm: bool,
}

impl Hardware {
    pub fn survey(folder: &Path, has_kvm: bool) -> io::Result<Self> {
        let (disk, memory) = (
            rustix::fs::statvfs(folder)?,
            fs::read_to_string("/proc/meminfo")?,
        );
        let total_kib = memory
            .split_whitespace()
            .nth(1)
            .and_then(|it| it.parse::<u64>().ok());
        Ok(Self {
            cpu_count: thread::available_parallelism()?.get(),
            memory_bytes: total_kib.unwrap_or(0) << 10,
            disk_bytes: disk.f_blocks * disk.f_frsize,
            free_disk_bytes: disk.f_bavail * disk.f_frsize,
            has_kvm,
        })
    }
}

/// Fails unless all that a VM needs is installed.
pub fn check_software() -> io::Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_there = |file: &str| env::split_paths(&path).any(|folder| folder.join(file).exists());
    let needed = [qemu::PROGRAM, "swtpm", "setpriv", machine::FIRMWARE];
    match Vec::from_iter(needed.into_iter().filter(|file| !is_there(file))).join(", ") {
        missing if missing.is_empty() => Ok(()),
        missing => Err(io::Error::other(format!("the host lacks {missing}"))),
    }
}
