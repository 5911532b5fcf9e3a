//! Finds the files of a tree that match a query, among those that an actor may see.

use std::io::{self, ErrorKind, Read};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use falsework_files::{self as files, Kind, Path, Place, Rights, Visit};
use serde::Serialize;

use super::Entry;
use crate::error::Result;
use crate::query::Query;

const TIME_LIMIT: Duration = Duration::from_secs(25);

#[derive(Serialize)]
pub struct Found {
    entries: Vec<Entry>,
    /// There are more, or the time ran out.
    truncated: bool,
}

pub fn search(visit: &Visit, query: &Query, limit: usize) -> Result<Found> {
    let (deadline, mut entries) = (Instant::now() + TIME_LIMIT, Vec::new());
    let flow = visit.walk(&visit.place(&Path::default())?, &mut |place| {
        match matches(visit, place, query, deadline) {
            Ok(true) if entries.len() == limit => return Ok(ControlFlow::Break(())),
            Ok(true) => entries.push(place.clone().into()),
            Ok(false) => {}
            Err(files::Error::Io(error)) if error.kind() == ErrorKind::TimedOut => {
                return Ok(ControlFlow::Break(()));
            }
            Err(error) => return Err(error),
        }
        Ok(ControlFlow::Continue(()))
    })?;
    let truncated = flow.is_break();
    Ok(Found { entries, truncated })
}

fn matches(visit: &Visit, place: &Place, query: &Query, deadline: Instant) -> files::Result<bool> {
    check(deadline)?;
    if !query.matches_size(place.inode.size) || !query.matches_path(&place.path.to_bytes()) {
        return Ok(false);
    }
    if !query.needs_content() {
        return Ok(true);
    }
    if place.inode.kind != Kind::File || !place.rights().include(Rights::READ) {
        return Ok(false);
    }
    let (content, _) = visit.read(place, 0, u64::MAX)?;
    Ok(query.matches_content(Until(content, deadline))?)
}

fn check(deadline: Instant) -> io::Result<()> {
    match Instant::now() < deadline {
        true => Ok(()),
        false => Err(ErrorKind::TimedOut.into()),
    }
}

/// A sparse file can be of any length.
struct Until<R>(R, Instant);

impl<R: Read> Read for Until<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check(self.1)?;
        self.0.read(buffer)
    }
}
