//! A view as one file system. The front ends are thin layers over [`Session`].

mod aliases;
mod attributes;
mod content;
mod found;
mod labels;
mod listing;
mod locate;
mod names;
mod permissions;
mod skeleton;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use falsework_files::{Inode, Number, Rights, Time, Tree};
use falsework_link::wire::control::Use;
use parking_lot::Mutex;

pub use self::aliases::Identity;
pub use self::attributes::{Settings, When};
pub use self::content::MAX_FILE_BYTES;
use self::found::{Found, Site};
pub use self::listing::Listed;
use self::locate::Reaches;
pub use self::names::{IfTaken, MAX_LINKS};
pub use self::permissions::{Caller, EXECUTE, READ, WRITE};
pub use self::skeleton::ROOT_NODE;
use self::skeleton::Skeleton;
use crate::error::{Errno, Result, ensure};
use crate::host::{Host, Trees};
use crate::orders::{Access, Keep, Mount};

/// A volatile tree counts against no quota.
const MAX_VOLATILE_BYTES: u64 = 4 << 30;

/// Names a file within one view. It is computed, never stored, so it outlives any restart.
pub type Node = u64;

/// One mount, as the control plane last described it.
pub struct View {
    pub mount: Mount,
    skeleton: Skeleton,
    reaches: Mutex<Reaches>,
    /// The attachment in which the last file was found.
    hint: AtomicUsize,
    cookies: Mutex<listing::Cookies>,
    made_at: Time,
}

impl View {
    pub fn new(mount: Mount) -> Self {
        Self {
            skeleton: Skeleton::new(&mount.attachments),
            mount,
            reaches: Mutex::default(),
            hint: 0.into(),
            cookies: Mutex::default(),
            made_at: Time::now(),
        }
    }
}

/// A file as a client may see it.
#[derive(Clone, Debug)]
pub struct Stat {
    pub node: Node,
    pub inode: Inode,
}

/// A file before and after an operation, with no other operation between.
pub struct Changed {
    pub before: Stat,
    pub after: Stat,
}

/// One caller at work in a view. Each operation is atomic, and durable after the log's next sync.
pub struct Session<'h> {
    pub host: &'h Host,
    pub view: Arc<View>,
    pub caller: Caller,
}

impl Session<'_> {
    pub fn stat(&self, node: Node) -> Result<Stat> {
        self.with(node, |found, _| Ok(found.stat()))
    }

    /// Those of [`READ`], [`WRITE`] and [`EXECUTE`] that both the guest's permissions and the ACLs give.
    pub fn access(&self, node: Node) -> Result<(Stat, u16)> {
        self.with(node, |found, _| {
            let (stat, readable) = (found.stat(), found.may(Rights::READ));
            let is_writable = found.site.is_some_and(|it| self.is_writable(it));
            // A device or a pipe keeps what is written to it out of the tree.
            let is_special = readable && !found.inode.is_directory() && !found.is_file();
            let open = |bits, is_open| if is_open { bits } else { 0 };
            let open = open(READ | EXECUTE, readable)
                | open(EXECUTE, self.view.has_joints_below(&found))
                | open(
                    WRITE,
                    is_special || (is_writable && found.may(Rights::WRITE)),
                );
            let closed = |bits, access| {
                if self.is_cleared(&found, access) {
                    0
                } else {
                    bits
                }
            };
            let closed = closed(READ, Use::Read) | closed(WRITE, Use::Write);
            let granted = self.caller.granted(&stat.inode) & open & !closed;
            Ok((stat, granted))
        })
    }

    /// Reads a file that is found, in the tree that holds it.
    fn with<T>(&self, node: Node, mut work: impl FnMut(Found, &Trees) -> Result<T>) -> Result<T> {
        (self.host).read(|trees| work(self.view.locate(trees, node)?, trees))
    }

    fn is_writable(&self, site: Site) -> bool {
        self.view.mount.attachments[site.attachment].access == Access::Write
    }

    /// Where a file may be changed, as far as the view, the ACLs and its label go.
    fn writable(&self, found: &Found) -> Result<Site> {
        let site = found.site.filter(|site| self.is_writable(*site));
        let site = site.ok_or(Errno::ROFS)?;
        found.require(Rights::WRITE)?;
        self.require_clearance(found, Use::Write)?;
        Ok(site)
    }

    fn require_readable(&self, found: &Found) -> Result<()> {
        found.require(Rights::READ)?;
        self.require_clearance(found, Use::Read)
    }

    fn require_room(&self, trees: &Trees, site: Site) -> Result<()> {
        let held = trees.get(&site.tree)?;
        let is_too_large = held.tree.totals().bytes > MAX_VOLATILE_BYTES;
        ensure(!self.host.log.is_cramped(), Errno::NOSPC)?;
        match held.standing.terms.keep {
            Keep::Host => ensure(!is_too_large, Errno::NOSPC),
            _ => ensure(!held.standing.terms.full, Errno::DQUOT),
        }
    }

    fn change<T>(
        &self,
        trees: &mut Trees,
        site: Site,
        work: impl FnOnce(&mut Tree) -> Result<T>,
    ) -> Result<T> {
        if !site.is_orphan {
            return trees.change(&self.host.log, (site.tree, &self.view.mount.writer), work);
        }
        let orphan = trees.get_mut(&site.tree)?.orphans.get_mut(&site.number);
        orphan.ok_or(Errno::STALE)?.atomically(work, |_| Ok(()))
    }

    /// Changes a file's content or attributes, which makes a new version of it.
    fn revise(
        &self,
        trees: &mut Trees,
        found: &Found,
        work: impl FnOnce(&mut Tree, Number) -> Result<()>,
    ) -> Result<Changed> {
        let site = self.writable(found)?;
        let inode = self.change(trees, site, |tree| {
            work(tree, site.number)?;
            tree.update(site.number, |it| it.revise(&self.view.mount.actor.id))?;
            Ok(tree.inode(site.number)?)
        })?;
        Ok(found.changed_to(inode))
    }
}
