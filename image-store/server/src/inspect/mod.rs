//! The files inside a disk: listing, reading, comparing and searching its ext2, ext3 and ext4
//! partitions.
//!
//! A file system is a tenant's input, and a crafted one can make its parser loop or allocate without
//! end. So the [`reader`] is a process of its own, in a [`sandbox`] that feeds it one of the disk's
//! [`volumes`] and kills it when its time is up. What could not be read is named in every answer.

pub mod reader;
mod sandbox;
mod volumes;
mod wire;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::sandbox::Sandbox;
use self::volumes::{Volume, Volumes};
use self::wire::{Entry, Report, Task, Work};
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::spelling::unspell;

const MAX_PATH_BYTES: usize = 4096;
const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 256;
/// A partition with more unreadable paths than this is given up.
const MAX_GAPS: usize = 100;

/// Why a path cannot be listed or read.
#[derive(Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Obstacle {
    #[error("there is no file {0:?}")]
    NoSuchFile(String),
    #[error("{0:?} is {1}, not a directory")]
    NotADirectory(String, String),
    #[error("{0:?} is a directory")]
    IsADirectory(String),
    #[error("{0:?} is {1}, not a regular file")]
    NotAFile(String, String),
    #[error("{0}")]
    NoFileSystem(String),
    #[error("the file system cannot be read: {0}")]
    Unreadable(String),
}

impl Obstacle {
    /// The HTTP status, and the code.
    pub fn kind(&self) -> (u16, &'static str) {
        match self {
            Self::NoSuchFile(_) => (404, "no-such-file"),
            Self::NotADirectory(..) => (409, "not-a-directory"),
            Self::IsADirectory(_) => (409, "is-a-directory"),
            Self::NotAFile(..) => (409, "not-a-file"),
            Self::NoFileSystem(_) => (409, "no-file-system"),
            Self::Unreadable(_) => (409, "unreadable-file-system"),
        }
    }
}

/// Something that an answer does not cover: a path, a whole partition, or with neither the disk.
#[derive(Serialize)]
pub struct Gap {
    partition: Option<u32>,
    path: Option<String>,
    reason: String,
}

#[derive(Serialize)]
pub struct Listing {
    partition: u32,
    /// The partitions that could have been asked for.
    partitions: Vec<u32>,
    entries: Vec<Entry>,
    next: Option<String>,
    unread: Vec<Gap>,
}

#[derive(Serialize)]
pub struct Matches {
    entries: Vec<Entry>,
    truncated: bool,
    unread: Vec<Gap>,
}

#[derive(Serialize)]
pub struct Changes {
    changes: Vec<Change>,
    next: Option<Position>,
    unread: Vec<Gap>,
}

#[derive(Serialize)]
pub struct Change {
    partition: u32,
    path: String,
    change: &'static str,
    before: Option<Entry>,
    after: Option<Entry>,
}

/// The last path that a page of changes covers. With none, the page ended before the partition.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Position {
    partition: u32,
    path: Option<String>,
}

/// A file that is being read.
pub struct Content {
    pub length: u64,
    sandbox: Sandbox,
    time: Duration,
}

/// What a reader reported, up to its end or its death.
#[derive(Default)]
struct Findings {
    entries: Vec<Entry>,
    changes: Vec<Change>,
    unread: Vec<Gap>,
    stopped_after: Option<String>,
    obstacle: Option<Obstacle>,
}

pub fn list(
    mut disk: Disk,
    partition: Option<u32>,
    path: &str,
    after: Option<String>,
    limit: usize,
    time: Duration,
) -> Result<Listing> {
    let path = checked(path)?;
    let volumes = Volumes::of(&mut disk)?;
    let volume = volumes.choose(partition)?;
    let work = Work::List { path, after, limit };
    let found = run(volume.number, vec![Some((disk, volume))], work, time)?;
    if let Some(obstacle) = found.obstacle {
        return Err(obstacle.into());
    }
    Ok(Listing {
        partition: volume.number,
        partitions: volumes.readable.iter().map(|each| each.number).collect(),
        entries: found.entries,
        next: found.stopped_after,
        unread: volumes.unread.into_iter().chain(found.unread).collect(),
    })
}

pub fn read(
    mut disk: Disk,
    partition: Option<u32>,
    path: &str,
    offset: u64,
    length: u64,
    time: Duration,
) -> Result<Content> {
    let work = Work::Read {
        path: checked(path)?,
        offset,
        length,
    };
    let volume = Volumes::of(&mut disk)?.choose(partition)?;
    let task = Task {
        partition: volume.number,
        work,
        time,
    };
    let mut sandbox = Sandbox::start(task, vec![Some((disk, volume))])?;
    match sandbox.next(Instant::now() + time)? {
        Report::Opened(length) => Ok(Content {
            length,
            sandbox,
            time,
        }),
        other => Err(obstacle_in(other)),
    }
}

impl Content {
    /// Each piece has the time limit to itself, since the client sets the pace.
    pub fn next_piece(&mut self) -> Result<Option<Vec<u8>>> {
        match self.sandbox.next(Instant::now() + self.time)? {
            Report::Piece(bytes) => Ok(Some(bytes)),
            Report::Done => Ok(None),
            other => Err(obstacle_in(other)),
        }
    }
}

/// The query must be valid.
pub fn search(mut disk: Disk, query: &Value, limit: usize, time: Duration) -> Result<Matches> {
    let started = Instant::now();
    let Volumes {
        readable,
        mut unread,
    } = Volumes::of(&mut disk)?;
    let mut entries = Vec::new();
    for (done, &volume) in readable.iter().enumerate() {
        if entries.len() > limit {
            break;
        }
        // One partition may use what others left, but never the last of the time.
        let left = time.saturating_sub(started.elapsed());
        let is_last = done + 1 == readable.len();
        let share = if is_last { left } else { left * 3 / 4 };
        let work = Work::Search {
            query: query.clone(),
            limit: limit + 1 - entries.len(),
        };
        let volumes = vec![Some((disk.clone(), volume))];
        let mut found = run(volume.number, volumes, work, share)?;
        entries.append(&mut found.entries);
        if let Some(path) = found.stopped_after.take()
            && entries.len() <= limit
        {
            let reason = "time ran out here, and no later path was searched";
            found
                .unread
                .push(Gap::at(volume.number, Some(path), reason));
        }
        unread.extend(found.into_gaps(volume.number));
    }
    let truncated = entries.len() > limit;
    entries.truncate(limit);
    Ok(Matches {
        entries,
        truncated,
        unread,
    })
}

/// Partitions are paired by number. A page ends at the limit, or when time is short.
pub fn diff(
    mut disks: [Disk; 2],
    path: &str,
    after: Option<Position>,
    limit: usize,
    time: Duration,
) -> Result<Changes> {
    let (started, path) = (Instant::now(), checked(path)?);
    let sides = [Volumes::of(&mut disks[0])?, Volumes::of(&mut disks[1])?];
    let readable = sides.iter().flat_map(|side| &side.readable);
    let mut numbers = BTreeSet::from_iter(readable.map(|volume| volume.number));
    // The files of a partition that the other disk hides are neither added nor removed.
    numbers.retain(|&number| !sides.iter().any(|side| side.may_hide(number)));

    let mut page = Changes {
        changes: Vec::new(),
        next: None,
        unread: Vec::new(),
    };
    let first = after.as_ref().map_or(0, |after| after.partition);
    let mut after_path = after.as_ref().and_then(|after| after.path.clone());
    for (done, &partition) in numbers.range(first..).enumerate() {
        if done > 0 && (page.changes.len() == limit || started.elapsed() > time / 4) {
            let path = None;
            page.next = Some(Position { partition, path });
            break;
        }
        let work = Work::Diff {
            path: path.clone(),
            after: after_path.take().filter(|_| partition == first),
            limit: limit - page.changes.len(),
        };
        let volumes = (disks.iter().zip(&sides))
            .map(|(disk, side)| Some((disk.clone(), side.get(partition)?)))
            .collect();
        let mut found = run(partition, volumes, work, time * 3 / 4)?;
        page.changes.append(&mut found.changes);
        let path = found.stopped_after.take();
        page.unread.extend(found.into_gaps(partition));
        if path.is_some() {
            page.next = Some(Position { partition, path });
            break;
        }
    }
    if after.is_none() {
        let [old, new] = sides.map(|side| side.unread);
        let is_news = |gap: &Gap| !old.iter().any(|other| other.is_like(gap));
        let new = Vec::from_iter(new.into_iter().filter(is_news));
        page.unread.splice(..0, old.into_iter().chain(new));
    }
    Ok(page)
}

fn run(
    partition: u32,
    volumes: Vec<Option<(Disk, Volume)>>,
    work: Work,
    time: Duration,
) -> Result<Findings> {
    let deadline = Instant::now() + time;
    let task = Task {
        partition,
        work,
        time,
    };
    let mut sandbox = Sandbox::start(task, volumes)?;
    let mut found = Findings::default();
    while found.obstacle.is_none() {
        match sandbox.next(deadline)? {
            Report::Entry(entry) => found.entries.push(entry),
            Report::Change(before, after) => found.changes.extend(Change::of(before, after)),
            Report::Gap(..) if found.unread.len() == MAX_GAPS => {
                let reason = format!("it was given up after {MAX_GAPS} unreadable paths");
                found.obstacle = Some(Obstacle::Unreadable(reason));
            }
            Report::Gap(path, reason) => found.unread.push(Gap::at(partition, Some(path), reason)),
            Report::StoppedAfter(path) => found.stopped_after = Some(path),
            Report::Failed(obstacle) => found.obstacle = Some(obstacle),
            Report::Done | Report::Opened(_) | Report::Piece(_) => break,
        }
    }
    Ok(found)
}

fn obstacle_in(report: Report) -> Error {
    match report {
        Report::Failed(obstacle) => obstacle.into(),
        _ => Error::Internal("the file system's reader spoke out of turn".into()),
    }
}

/// The path with single slashes, and none at its end.
fn checked(path: &str) -> Result<String> {
    let names = Vec::from_iter(path.split('/').filter(|name| !name.is_empty()));
    let fault = if !path.starts_with('/') {
        "must begin with a slash".into()
    } else if path.contains('\0') || names.iter().any(|name| matches!(*name, "." | "..")) {
        r#"may not hold NUL, "." or "..""#.into()
    } else if unspell(path).len() > MAX_PATH_BYTES
        || names.len() > MAX_DEPTH
        || names
            .iter()
            .any(|name| unspell(name).len() > MAX_NAME_BYTES)
    {
        format!(
            "has at most {MAX_PATH_BYTES} bytes and {MAX_DEPTH} levels, and {MAX_NAME_BYTES} bytes in a name"
        )
    } else {
        return Ok(format!("/{}", names.join("/")));
    };
    Err(Error::BadRequest(format!("a path {fault}")))
}

impl Findings {
    fn into_gaps(self, partition: u32) -> impl Iterator<Item = Gap> {
        let last = (self.obstacle).map(|obstacle| Gap::at(partition, None, obstacle.to_string()));
        self.unread.into_iter().chain(last)
    }
}

impl Gap {
    fn at(partition: u32, path: Option<String>, reason: impl Into<String>) -> Self {
        Self {
            partition: Some(partition),
            path,
            reason: reason.into(),
        }
    }

    fn is_like(&self, other: &Self) -> bool {
        self.partition == other.partition && self.reason == other.reason
    }
}

impl Change {
    fn of(before: Option<Entry>, after: Option<Entry>) -> Option<Self> {
        let (entry, change) = match (&before, &after) {
            (Some(entry), Some(_)) => (entry, "modified"),
            (Some(entry), None) => (entry, "removed"),
            (None, added) => (added.as_ref()?, "added"),
        };
        Some(Self {
            partition: entry.partition,
            path: entry.path.clone(),
            change,
            before,
            after,
        })
    }
}
