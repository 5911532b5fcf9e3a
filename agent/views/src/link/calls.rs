//! A client's calls, as operations on a view. The guest's kernel checks the guest's permissions.

use std::collections::HashMap;

use falsework_files::{Kind, Time};
use falsework_link::wire::files::{
    self as wire, Attributes, Call, Entry, Handle, MAX_DATA_BYTES, MAX_ENTRIES, Name, Opening,
    Reply,
};

use super::client::Open;
use crate::error::{Errno, Error, Result, ensure};
use crate::view::{IfTaken, Node, READ, Session, Settings, Stat, WRITE, When};
use crate::virtio::wire as fuse;

const MAX_OPEN_FILES: usize = 1 << 16;

#[derive(Default)]
pub struct Outcome {
    pub reply: Option<Reply>,
    pub payload: Vec<u8>,
    /// For the board.
    pub seen: Vec<Attributes>,
}

impl From<Reply> for Outcome {
    fn from(reply: Reply) -> Self {
        let seen = match &reply {
            Reply::File(file) | Reply::Opened { file, .. } => vec![*file],
            Reply::Entries(entries) => entries.iter().map(|it| it.file).collect(),
            _ => Vec::new(),
        };
        Self {
            reply: Some(reply),
            payload: Vec::new(),
            seen,
        }
    }
}

impl Outcome {
    fn done() -> Self {
        Reply::Done.into()
    }

    fn file(stat: &Stat) -> Self {
        Reply::File(attributes(stat)).into()
    }

    fn bytes(payload: Vec<u8>) -> Self {
        Self {
            payload,
            ..Self::done()
        }
    }

    fn seeing(mut self, stat: &Stat) -> Self {
        self.seen.push(attributes(stat));
        self
    }
}

pub struct Work<'w> {
    pub session: &'w Session<'w>,
    pub mount: u8,
    pub handles: &'w mut HashMap<Handle, Option<Open>>,
    /// The change has been made, and only its reply was lost.
    pub is_done: bool,
}

impl Work<'_> {
    /// The files whose attributes a change would alter.
    pub fn touched_by(&self, call: &Call) -> Result<Vec<Node>> {
        let both = |Name(directory, name): &Name| -> Result<Vec<Node>> {
            let (_, file) = self.session.lookup(*directory, name)?;
            Ok(file
                .map(|it| it.node)
                .into_iter()
                .chain([*directory])
                .collect())
        };
        Ok(match call {
            Call::Make { name, .. } => vec![name.0],
            Call::Link(node, name) => vec![*node, name.0],
            Call::Remove { name, .. } => both(name)?,
            Call::Rename { from, to, .. } => [both(from)?, both(to)?].concat(),
            Call::Write { handle, .. } | Call::Zero { handle, .. } => vec![self.node(*handle)?],
            Call::Set(node, ..) | Call::SetXattr { node, .. } | Call::RemoveXattr(node, _) => {
                vec![*node]
            }
            _ => Vec::new(),
        })
    }

    pub fn run(&mut self, call: &Call, payload: &[u8]) -> Result<Outcome> {
        ensure(payload.len() <= MAX_DATA_BYTES, Errno::INVAL)?;
        match (call.is_change(), self.is_done) {
            (false, _) => self.query(call),
            (true, false) => self.change(call, payload),
            (true, true) => self.recall(call),
        }
    }

    fn query(&mut self, call: &Call) -> Result<Outcome> {
        let session = self.session;
        Ok(match *call {
            Call::Stat(node) => Outcome::file(&session.stat(node)?),
            Call::Lookup(Name(node, ref name)) => {
                let (directory, file) = session.lookup(node, name)?;
                (file.as_ref().map_or(Reply::Absent.into(), Outcome::file)).seeing(&directory)
            }
            Call::List {
                node,
                cookie,
                limit,
            } => {
                let (_, listed) =
                    session.list(node, cookie, limit.clamp(1, MAX_ENTRIES) as usize)?;
                let entries = listed.into_iter().map(|it| Entry {
                    file: attributes(&it.stat),
                    name: it.name,
                    cookie: it.cookie,
                });
                Reply::Entries(entries.collect()).into()
            }
            Call::ReadLink(node) => Outcome::bytes(session.read_link(node)?.1),
            Call::Open(node, opening) => self.open(node, opening)?,
            Call::Read {
                handle,
                offset,
                length,
            } => {
                ensure(length as usize <= MAX_DATA_BYTES, Errno::INVAL)?;
                Outcome::bytes(session.read(self.node(handle)?, offset, length)?.1)
            }
            Call::Seek {
                handle,
                offset,
                wants_hole,
            } => Reply::Offset(session.seek(self.node(handle)?, offset, wants_hole)?).into(),
            Call::Sync(handle) => {
                handle.map(|it| self.node(it)).transpose()?;
                Outcome::done()
            }
            Call::Space => {
                let (bytes, free_bytes) = session.host.log.disk_bytes();
                Reply::Space { bytes, free_bytes }.into()
            }
            Call::GetXattr(node, ref name) => Outcome::bytes(session.xattr(node, name)?),
            Call::ListXattrs(node) => Outcome::bytes(session.xattr_names(node)?),
            _ => return Err(Errno::INVAL.into()),
        })
    }

    fn change(&mut self, call: &Call, payload: &[u8]) -> Result<Outcome> {
        let session = self.session;
        let changed = match *call {
            Call::Make {
                name: Name(node, ref name),
                mode,
                device,
                open,
            } => {
                let kind = match mode & libc::S_IFMT {
                    libc::S_IFDIR => Kind::Directory,
                    libc::S_IFLNK => Kind::symlink(payload).or(Err(Errno::NAMETOOLONG))?,
                    _ => fuse::kind(mode, device).ok_or(Errno::INVAL)?,
                };
                let (directory, file) =
                    session.create(node, name, &kind, &fuse::with_mode(mode))?;
                return Ok(self.made(&file, open)?.seeing(&directory.after));
            }
            Call::Link(file, Name(node, ref name)) => {
                let (directory, file) = session.link(file, node, name)?;
                return Ok(Outcome::file(&file).seeing(&directory.after));
            }
            Call::Set(node, handle, ref given) => {
                handle.map(|it| self.node(it)).transpose()?;
                return Ok(Outcome::file(
                    &session.set(node, &settings(given), |_| Ok(()))?.after,
                ));
            }
            Call::Rename {
                ref from,
                ref to,
                may_replace,
            } => {
                let if_taken = if may_replace {
                    IfTaken::Replace
                } else {
                    IfTaken::Refuse
                };
                let [from, to] = session.rename((from.0, &from.1), (to.0, &to.1), if_taken)?;
                return Ok(Outcome::done().seeing(&from.after).seeing(&to.after));
            }
            Call::Remove {
                name: Name(node, ref name),
                is_directory,
            } => session.remove(node, name, is_directory)?,
            Call::Write { handle, offset } => match offset {
                Some(offset) => session.write(self.node(handle)?, offset, payload)?,
                None => session.append(self.node(handle)?, payload)?,
            },
            Call::Zero {
                handle,
                ref range,
                size,
            } => session.zero(self.node(handle)?, range.clone(), size)?,
            Call::SetXattr {
                node,
                ref name,
                must_exist,
            } => session.set_xattr(node, name, Some(payload), must_exist)?,
            Call::RemoveXattr(node, ref name) => session.set_xattr(node, name, None, Some(true))?,
            _ => return Err(Errno::INVAL.into()),
        };
        Ok(Outcome::done().seeing(&changed.after))
    }

    /// The reply to a change that has been made.
    fn recall(&mut self, call: &Call) -> Result<Outcome> {
        match *call {
            Call::Make {
                name: Name(node, ref name),
                open,
                ..
            } => {
                let (_, file) = self.session.lookup(node, name)?;
                self.made(&file.ok_or(Errno::STALE)?, open)
            }
            Call::Link(node, _) | Call::Set(node, ..) => self.query(&Call::Stat(node)),
            _ => Ok(Outcome::done()),
        }
    }

    fn made(&mut self, file: &Stat, open: Option<Opening>) -> Result<Outcome> {
        open.map_or_else(|| Ok(Outcome::file(file)), |it| self.open(file.node, it))
    }

    fn open(
        &mut self,
        node: Node,
        Opening {
            handle,
            reads,
            writes,
        }: Opening,
    ) -> Result<Outcome> {
        ensure(self.handles.len() < MAX_OPEN_FILES, Errno::NFILE)?;
        ensure(!self.handles.contains_key(&handle), Errno::INVAL)?;
        let wanted = if reads { READ } else { 0 } | if writes { WRITE } else { 0 };
        let (mount, is_labelled) = (self.mount, self.session.is_labelled(node)?);
        let (stat, number) = self.session.open(node, wanted)?;
        (self.handles).insert(
            handle,
            Some(Open {
                mount,
                node,
                number,
                wanted,
            }),
        );
        let file = attributes(&stat);
        Ok(Reply::Opened { file, is_labelled }.into())
    }

    fn node(&self, handle: Handle) -> Result<Node, Error> {
        match self.handles.get(&handle) {
            Some(Some(open)) if open.mount == self.mount => Ok(open.node),
            Some(None) => Err(Errno::ACCESS.into()),
            _ => Err(Errno::STALE.into()),
        }
    }
}

fn attributes(stat: &Stat) -> Attributes {
    let (given, time) = (fuse::attributes(stat), |it: Time| {
        (it.seconds, it.nanoseconds)
    });
    Attributes {
        node: stat.node,
        size: given.st_size as u64,
        mode: given.st_mode,
        links: stat.inode.links,
        uid: given.st_uid,
        gid: given.st_gid,
        device: given.st_rdev as u32,
        atime: time(stat.inode.atime),
        mtime: time(stat.inode.mtime),
        ctime: time(stat.inode.ctime),
    }
}

fn settings(given: &wire::Settings) -> Settings {
    let when = |when| match when {
        wire::When::Now => When::Now,
        wire::When::At((seconds, nanoseconds)) => When::At(Time {
            seconds,
            nanoseconds,
        }),
    };
    Settings {
        mode: given.mode,
        uid: given.uid,
        gid: given.gid,
        size: given.size,
        atime: given.atime.map(when),
        mtime: given.mtime.map(when),
    }
}
