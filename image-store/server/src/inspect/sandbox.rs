//! Runs a reader, and hands it the blocks of its volumes and nothing else.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use super::volumes::Volume;
use super::wire::{self, BLOCK_BYTES, Message, Report, Task};
use super::{Obstacle, reader};
use crate::disk::Disk;
use crate::error::Result;

pub struct Sandbox {
    process: Child,
    line: UnixStream,
    volumes: Vec<Option<(Disk, Volume)>>,
}

impl Sandbox {
    pub fn start(task: Task, volumes: Vec<Option<(Disk, Volume)>>) -> io::Result<Self> {
        let (line, far_end) = UnixStream::pair()?;
        // This path still leads to the running program after an upgrade has replaced its file.
        let process = Command::new("/proc/self/exe")
            .arg0("falsework-store")
            .arg(reader::COMMAND)
            .env_clear()
            .stdin(OwnedFd::from(far_end))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let sandbox = Self {
            process,
            line,
            volumes,
        };
        let present = Vec::from_iter(sandbox.volumes.iter().map(Option::is_some));
        wire::send(&sandbox.line, &(task, present))?;
        Ok(sandbox)
    }

    /// The reader's death is a report like any other. An error is the store's own.
    pub fn next(&mut self, deadline: Instant) -> Result<Report> {
        let error = loop {
            match self.receive(deadline) {
                Ok(Message::Report(report)) => return Ok(report),
                Ok(Message::Fetch { side, block }) => {
                    let bytes = self.block(side, block)?;
                    if let Err(error) = wire::send_bytes(&self.line, &bytes) {
                        break error;
                    }
                }
                Err(error) => break error,
            }
        };
        let reason = match error.kind() {
            ErrorKind::TimedOut | ErrorKind::WouldBlock => "time ran out",
            _ => "its reader crashed, or ran out of memory",
        };
        Ok(Report::Failed(Obstacle::Unreadable(reason.into())))
    }

    fn receive(&self, deadline: Instant) -> io::Result<Message> {
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(ErrorKind::TimedOut.into());
        }
        self.line.set_read_timeout(Some(left))?;
        self.line.set_write_timeout(Some(left))?;
        let mut message = wire::receive(&self.line)?;
        if let Message::Report(Report::Piece(bytes)) = &mut message {
            *bytes = wire::receive_bytes(&self.line)?;
        }
        Ok(message)
    }

    fn block(&mut self, side: usize, block: u64) -> Result<Vec<u8>> {
        let Some(Some((disk, volume))) = self.volumes.get_mut(side) else {
            return Ok(Vec::new());
        };
        let start = block.saturating_mul(BLOCK_BYTES).min(volume.length);
        let end = volume.length.min(start + BLOCK_BYTES);
        disk.read(volume.offset + start..volume.offset + end)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
