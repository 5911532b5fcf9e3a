//! Walks two file systems side by side, in the order of names and each directory before its files.
//!
//! A search is the same walk with nothing on the old side.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use ext4_view::Metadata;

use super::Line;
use super::file_system::{Children, FileSystem, join, size};
use crate::inspect::wire::Report;
use crate::inspect::{MAX_DEPTH, MAX_PATH_BYTES, Obstacle};
use crate::query::Query;
use crate::spelling::spell;

const PIECE_BYTES: u64 = 64 << 10;

pub enum Goal<'a> {
    Matches(&'a Query),
    Changes,
}

/// What the old and the new file system have at one path.
type Pair<'a> = [Option<(&'a FileSystem, Metadata)>; 2];

pub struct Walk<'a> {
    line: &'a Line,
    goal: Goal<'a>,
    wanted: usize,
    /// No file is begun after this, so that the last can end before the reader is killed.
    deadline: Instant,
    /// A sparse file may be terabytes long, and must not use up the time of all others.
    time_for_a_file: Duration,
}

impl<'a> Walk<'a> {
    pub fn new(
        line: &'a Line,
        goal: Goal<'a>,
        wanted: usize,
        started: Instant,
        time: Duration,
    ) -> Self {
        Self {
            line,
            goal,
            wanted,
            deadline: started + time * 2 / 3,
            time_for_a_file: time / 4,
        }
    }

    /// Covers `top` and all beneath it that comes after the path `after`.
    pub fn run(
        mut self,
        sides: [Option<&FileSystem>; 2],
        top: &[u8],
        after: Option<&[u8]>,
    ) -> Result<(), Obstacle> {
        let [old, new] = sides.map(|side| match side.map(|files| (files, files.find(top))) {
            None | Some((_, Err(Obstacle::NoSuchFile(_)))) => Ok(None),
            Some((files, found)) => found.map(|metadata| Some((files, metadata))),
        });
        let after = after.map(|path| Vec::from_iter(names(path).skip(names(top).count())));
        if let ControlFlow::Break(path) = self.visit(top, &[old?, new?], after.as_deref()) {
            self.line.report(Report::StoppedAfter(spell(&path)));
        }
        Ok(())
    }

    /// `done` leads from here to the last path that an earlier page covered.
    fn visit(&mut self, path: &[u8], pair: &Pair, done: Option<&[&[u8]]>) -> ControlFlow<Vec<u8>> {
        if done.is_none() {
            match self.judge(path, pair) {
                Ok(Some(report)) => {
                    self.line.report(report);
                    self.wanted -= 1;
                }
                Ok(None) => {}
                Err(fault) => self.miss(path, fault),
            }
            if self.wanted == 0 || Instant::now() > self.deadline {
                return ControlFlow::Break(path.into());
            }
        }
        let Some([mut old, mut new]) = self.children(path, pair) else {
            return ControlFlow::Continue(());
        };
        let first = |children: &Children| children.keys().next().cloned();
        while let Some(name) = first(&old).into_iter().chain(first(&new)).min() {
            let found = [old.remove(&name), new.remove(&name)];
            let done = match done.and_then(<[_]>::split_first) {
                Some((last, _)) if *name < **last => continue,
                Some((last, below)) if name == *last => Some(below),
                _ => None,
            };
            let path = join(path, &name);
            let side = |index: usize, metadata| Some((pair[index].as_ref()?.0, metadata?));
            match found.map(Option::transpose) {
                [Ok(old), Ok(new)] => self.visit(&path, &[side(0, old), side(1, new)], done)?,
                [Err(fault), _] | [_, Err(fault)] => self.miss(&path, fault),
            }
        }
        ControlFlow::Continue(())
    }

    fn children(&self, path: &[u8], pair: &Pair) -> Option<[Children; 2]> {
        let directories = (pair.each_ref()).map(|side| side.as_ref().filter(|(_, it)| it.is_dir()));
        directories.iter().flatten().next()?;
        if names(path).count() >= MAX_DEPTH || path.len() >= MAX_PATH_BYTES {
            let limits = format!("it lies {MAX_DEPTH} levels or {MAX_PATH_BYTES} bytes deep");
            self.miss(path, io::Error::other(limits));
            return None;
        }
        let [(old, old_fault), (new, new_fault)] = directories
            .map(|side| side.map_or_else(Default::default, |(files, _)| files.children(path)));
        if let Some(fault) = old_fault.or(new_fault) {
            self.miss(path, fault);
            // A name that one side seems to lack may only be unreadable there.
            if directories.iter().all(Option::is_some) {
                return None;
            }
        }
        Some([old, new])
    }

    fn judge(&self, path: &[u8], pair: &Pair) -> io::Result<Option<Report>> {
        let entry = |side: &Option<(&FileSystem, Metadata)>| {
            let entry = side.as_ref().map(|(files, it)| files.entry(path, it));
            entry.transpose()
        };
        Ok(match (&self.goal, pair) {
            (Goal::Matches(query), [_, Some((files, metadata))]) => {
                let is_file = metadata.file_type().is_regular_file();
                let matches = query.matches_path(path)
                    && query.matches_size(size(metadata))
                    && (!query.needs_content()
                        || is_file && query.matches_content(self.content(files, path)?)?);
                let entry = matches.then(|| files.entry(path, metadata));
                entry.transpose()?.map(Report::Entry)
            }
            (_, [None, None]) => None,
            (_, [Some(old), Some(new)]) if self.is_same(path, old, new)? => None,
            (_, [old, new]) => Some(Report::Change(entry(old)?, entry(new)?)),
        })
    }

    /// Times are left out: a rebuilt image has new ones everywhere, and old ones prove nothing.
    fn is_same(
        &self,
        path: &[u8],
        (old_files, old): &(&FileSystem, Metadata),
        (new_files, new): &(&FileSystem, Metadata),
    ) -> io::Result<bool> {
        let facts = |it: &Metadata| (it.file_type(), size(it), it.mode(), it.uid(), it.gid());
        if facts(old) != facts(new)
            || old_files.target(path, old)? != new_files.target(path, new)?
        {
            return Ok(false);
        }
        if !old.file_type().is_regular_file() || old.len() == 0 {
            return Ok(true);
        }
        let mut contents = [
            self.content(old_files, path)?,
            self.content(new_files, path)?,
        ];
        for start in (0..old.len()).step_by(PIECE_BYTES as usize) {
            let [before, after] = contents.each_mut().map(|content| {
                let mut piece = vec![0; PIECE_BYTES.min(old.len() - start) as usize];
                content.read_exact(&mut piece).map(|()| piece)
            });
            if before? != after? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn content(&self, files: &FileSystem, path: &[u8]) -> io::Result<Hurried> {
        Ok(Hurried {
            content: files.content(path, 0)?,
            deadline: Instant::now() + self.time_for_a_file,
        })
    }

    fn miss(&self, path: &[u8], fault: io::Error) {
        (self.line).report(Report::Gap(spell(path), fault.to_string()));
    }
}

struct Hurried {
    content: Box<dyn Read>,
    deadline: Instant,
}

impl Read for Hurried {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if Instant::now() > self.deadline {
            return Err(io::Error::other("it is too long to read in time"));
        }
        self.content.read(buffer)
    }
}

fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    (path.split(|&byte| byte == b'/')).filter(|name| !name.is_empty())
}
