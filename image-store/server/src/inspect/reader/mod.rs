//! The process that parses a file system. It has bounded memory, and no environment.

mod blocks;
mod file_system;
mod mapping;
mod walk;

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{process, thread};

use rustix::process::{Resource, Rlimit, setrlimit};

use self::blocks::Blocks;
use self::file_system::{FileSystem, join};
use self::walk::{Goal, Walk};
use super::Obstacle;
use super::wire::{self, Message, Report, Task, Work};
use crate::spelling::{spell, unspell};

/// The argument that makes the store's program a reader.
pub const COMMAND: &str = "read-file-system";
const MEMORY_BYTES: u64 = 256 << 20;
const PIECE_BYTES: u64 = 512 << 10;

/// The socket to the store. A reader has no use once that is gone, and so it ends.
#[derive(Clone)]
struct Line(Rc<UnixStream>);

impl Line {
    fn report(&self, report: Report) {
        let message = Message::Report(report);
        or_exit(wire::send(&*self.0, &message));
        if let Message::Report(Report::Piece(bytes)) = message {
            or_exit(wire::send_bytes(&*self.0, &bytes));
        }
    }

    fn fetch(&self, side: usize, block: u64) -> Vec<u8> {
        or_exit(wire::send(&*self.0, &Message::Fetch { side, block }));
        or_exit(wire::receive_bytes(&*self.0))
    }
}

fn or_exit<T>(outcome: io::Result<T>) -> T {
    outcome.unwrap_or_else(|_| process::exit(1))
}

pub fn main() -> io::Result<()> {
    for (resource, most) in [(Resource::Data, MEMORY_BYTES), (Resource::Core, 0)] {
        let (current, maximum) = (Some(most), Some(most));
        setrlimit(resource, Rlimit { current, maximum })?;
    }
    // A reader that is caught in a loop would never notice that the store was killed.
    let store = parent_id();
    thread::spawn(move || {
        while parent_id() == store {
            thread::sleep(Duration::from_secs(1));
        }
        process::exit(1);
    });
    let line = Line(Rc::new(io::stdin().as_fd().try_clone_to_owned()?.into()));
    let (task, present): (Task, Vec<bool>) = wire::receive(&*line.0)?;
    line.report(work(&line, task, &present).map_or_else(Report::Failed, |()| Report::Done));
    Ok(())
}

fn work(line: &Line, task: Task, present: &[bool]) -> Result<(), Obstacle> {
    let started = Instant::now();
    let open = |side| FileSystem::open(Blocks::new(line.clone(), side), task.partition);
    let walk = |goal, limit| Walk::new(line, goal, limit, started, task.time);
    match task.work {
        Work::List { path, after, limit } => list(line, &open(0)?, &unspell(&path), after, limit),
        Work::Read {
            path,
            offset,
            length,
        } => read(line, &open(0)?, &unspell(&path), offset, length),
        Work::Search { query, limit } => {
            let query = serde_json::from_value(query).map_err(unreadable)?;
            walk(Goal::Matches(&query), limit).run([None, Some(&open(0)?)], b"/", None)
        }
        Work::Diff { path, after, limit } => {
            let [old, new] = [0, 1].map(|side| present[side].then(|| open(side)).transpose());
            let (path, after) = (unspell(&path), after.as_deref().map(unspell));
            walk(Goal::Changes, limit).run([old?.as_ref(), new?.as_ref()], &path, after.as_deref())
        }
    }
}

/// Anything but a directory is listed as itself.
fn list(
    line: &Line,
    files: &FileSystem,
    path: &[u8],
    after: Option<String>,
    limit: usize,
) -> Result<(), Obstacle> {
    let metadata = files.find(path)?;
    if !metadata.is_dir() {
        let entry = files.entry(path, &metadata).map_err(unreadable)?;
        line.report(Report::Entry(entry));
        return Ok(());
    }
    let (children, fault) = files.children(path);
    if let Some(fault) = fault {
        line.report(Report::Gap(spell(path), fault.to_string()));
    }
    let after = unspell(&after.unwrap_or_default());
    let mut rest = children.into_iter().filter(|(name, _)| *name > after);
    let mut last = Vec::new();
    for (name, metadata) in rest.by_ref().take(limit) {
        let path = join(path, &name);
        line.report(
            match metadata.and_then(|metadata| files.entry(&path, &metadata)) {
                Ok(entry) => Report::Entry(entry),
                Err(fault) => Report::Gap(spell(&path), fault.to_string()),
            },
        );
        last = name;
    }
    if rest.next().is_some() {
        line.report(Report::StoppedAfter(spell(&last)));
    }
    Ok(())
}

fn read(
    line: &Line,
    files: &FileSystem,
    path: &[u8],
    offset: u64,
    length: u64,
) -> Result<(), Obstacle> {
    let metadata = files.find(path)?;
    if metadata.is_dir() {
        return Err(Obstacle::IsADirectory(spell(path)));
    }
    if !metadata.file_type().is_regular_file() {
        let kind = files.describe(path, &metadata);
        return Err(Obstacle::NotAFile(spell(path), kind));
    }
    let offset = offset.min(metadata.len());
    let mut left = length.min(metadata.len() - offset);
    let mut content = files.content(path, offset).map_err(unreadable)?;
    line.report(Report::Opened(left));
    while left > 0 {
        let mut piece = vec![0; left.min(PIECE_BYTES) as usize];
        content.read_exact(&mut piece).map_err(unreadable)?;
        left -= piece.len() as u64;
        line.report(Report::Piece(piece));
    }
    Ok(())
}

fn unreadable(cause: impl ToString) -> Obstacle {
    Obstacle::Unreadable(cause.to_string())
}
