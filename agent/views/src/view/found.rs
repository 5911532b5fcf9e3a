//! A file that has been found in a view: where it is, and what the ACLs allow there.

use falsework_files::{Inode, Kind, MAX_DEPTH, MAX_PATH_BYTES, Number, Rights, Time, Tree};
use uuid::Uuid;

use super::labels::Label;
use super::{Changed, Node, Stat};
use crate::error::{Errno, Result, ensure};
use crate::host::Trees;

/// A file's place in a tree.
#[derive(Clone, Copy)]
pub struct Site {
    pub attachment: usize,
    pub tree: Uuid,
    pub number: Number,
    pub is_orphan: bool,
}

/// How a file is reached from its tree's root.
#[derive(Clone, Copy)]
pub struct Reach {
    pub rights: Rights,
    pub length: Length,
    pub label: Label,
    /// The joint that stands where it is, if one does.
    pub joint: Option<Node>,
}

/// Of a path.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Length {
    pub names: usize,
    pub bytes: usize,
}

impl Length {
    pub fn with(self, name: &[u8]) -> Self {
        Self {
            names: self.names + 1,
            bytes: self.bytes + 1 + name.len(),
        }
    }

    /// Fails unless a path of this length, with `more` after it, is one that a tree may have.
    pub fn require_room(self, more: Self) -> Result<()> {
        let (names, bytes) = (self.names + more.names, self.bytes + more.bytes);
        ensure(
            names <= MAX_DEPTH && bytes <= MAX_PATH_BYTES,
            Errno::NAMETOOLONG,
        )
    }
}

#[derive(Clone)]
pub struct Found {
    pub node: Node,
    pub inode: Inode,
    /// A joint with no directory behind it has none.
    pub site: Option<Site>,
    pub reach: Reach,
    pub is_revoked: bool,
}

impl Found {
    pub fn may(&self, right: Rights) -> bool {
        self.reach.rights.include(right) && !(self.is_revoked && right == Rights::READ)
    }

    pub fn require(&self, right: Rights) -> Result<()> {
        ensure(self.may(right), Errno::ACCESS)
    }

    pub fn is_file(&self) -> bool {
        self.inode.kind == Kind::File
    }

    pub fn require_file(&self) -> Result<Site> {
        ensure(!self.inode.is_directory(), Errno::ISDIR)?;
        Ok(self.site.filter(|_| self.is_file()).ok_or(Errno::INVAL)?)
    }

    /// Of a file that is closed to the mount's user, only the kind shows.
    pub fn stat(&self) -> Stat {
        let mut inode = self.inode.clone();
        let may_write = self.may(Rights::WRITE);
        if !self.may(Rights::READ) && (self.is_revoked || !may_write) {
            (inode.size, inode.version) = Default::default();
            [inode.atime, inode.mtime, inode.ctime] = [Time::default(); 3];
            if !may_write {
                // A guest must still be able to pass through to an attachment below.
                let mode = if inode.is_directory() { 0o111 } else { 0 };
                (inode.mode, inode.uid, inode.gid) = (mode, 0, 0);
            }
        }
        if self.site.is_some_and(|site| site.is_orphan) {
            inode.links = 0;
        }
        let node = self.node;
        Stat { node, inode }
    }

    pub fn changed_to(&self, inode: Inode) -> Changed {
        let after = Self {
            is_revoked: self.is_revoked && inode.version == self.inode.version,
            inode,
            ..*self
        };
        Changed {
            before: self.stat(),
            after: after.stat(),
        }
    }
}

impl Trees {
    pub fn tree_of(&self, site: Site) -> Result<&Tree<'static>> {
        let held = self.get(&site.tree)?;
        Ok(match site.is_orphan {
            true => held.orphans.get(&site.number).ok_or(Errno::STALE)?,
            false => &held.tree,
        })
    }
}
