//! From a node or a name to a file.
//!
//! A client can make up any node. So each use walks from the file up to its attachment: one that is
//! outside it, under another attachment, or below a directory that the mount's user may not read, is out of reach.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use falsework_files::{Inode, Kind, MAX_NAME_BYTES, Number, Path, ROOT, Rights, Tree};

use super::found::{Found, Length, Reach, Site};
use super::labels::Label;
use super::skeleton::{Joint, node_of};
use super::{Node, ROOT_NODE, View};
use crate::error::{Errno, Error, Result, ensure};
use crate::host::Trees;

const CACHED_DIRECTORIES: usize = 1 << 18;

/// For an attachment and a directory, how it is reached, if it lies within.
#[derive(Default)]
pub struct Reaches {
    epoch: u64,
    known: HashMap<(usize, Number), Option<Reach>>,
}

impl View {
    pub(super) fn locate(&self, trees: &Trees, node: Node) -> Result<Found> {
        if self.skeleton.joints.contains_key(&node) {
            return self.at_joint(trees, node)?.ok_or(Errno::STALE.into());
        }
        let (count, hint) = (self.mount.attachments.len(), self.hint.load(Relaxed));
        let mut failure = Error::from(Errno::STALE);
        for attachment in (0..count).map(|step| (hint + step) % count) {
            match self.in_attachment(trees, attachment, node) {
                Ok(Some(found)) => {
                    self.hint.store(attachment, Relaxed);
                    return Ok(found);
                }
                Ok(None) => {}
                // It may be in another tree, which is here while the server is not.
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// What a name in a directory leads to.
    pub(super) fn below(
        &self,
        trees: &Trees,
        directory: &Found,
        name: &[u8],
    ) -> Result<Option<Found>> {
        ensure(directory.inode.is_directory(), Errno::NOTDIR)?;
        ensure(name.len() <= MAX_NAME_BYTES, Errno::NAMETOOLONG)?;
        if let Some(joint) = self.joint_below(directory, name) {
            return self.at_joint(trees, joint);
        }
        directory.require(Rights::READ)?;
        let Some(site) = directory.site else {
            return Ok(None);
        };
        let tree = trees.tree_of(site)?;
        let number = tree.lookup(site.number, name)?;
        (number.map(|number| self.enter(tree, directory, name, number))).transpose()
    }

    pub(super) fn enter(
        &self,
        tree: &Tree,
        directory: &Found,
        name: &[u8],
        number: Number,
    ) -> Result<Found> {
        let site = Site {
            number,
            ..directory.site.ok_or(Errno::STALE)?
        };
        let inode = tree.inode(number)?;
        let reach = self.step(tree, directory.reach, (name, number), &inode)?;
        Ok(self.found(site, reach, inode))
    }

    /// A directory's parent.
    pub(super) fn above(&self, trees: &Trees, directory: &Found) -> Result<Found> {
        if let Some(joint) = self.skeleton.joints.get(&directory.node) {
            return self.locate(trees, joint.parent);
        }
        let site = directory.site.ok_or(Errno::STALE)?;
        let tree = trees.tree_of(site)?;
        let (parent, _) = tree.names(site.number).next().ok_or(Errno::STALE)??;
        for (node, joint) in &self.skeleton.joints {
            if let Some((attachment, path)) = &joint.backing
                && *attachment == site.attachment
                && tree.resolve(path)? == Some(parent)
            {
                return self.locate(trees, *node);
            }
        }
        self.locate(trees, parent ^ self.skeleton.salts[site.attachment])
    }

    pub(super) fn joint_below(&self, directory: &Found, name: &[u8]) -> Option<Node> {
        let joint = self.skeleton.joints.get(&directory.node)?;
        joint.below.get(name).copied()
    }

    pub(super) fn has_joints_below(&self, found: &Found) -> bool {
        (self.skeleton.joints.get(&found.node)).is_some_and(|joint| !joint.below.is_empty())
    }

    /// An attachment of a path that its branch lacks is absent.
    pub(super) fn at_joint(&self, trees: &Trees, node: Node) -> Result<Option<Found>> {
        let joint = &self.skeleton.joints[&node];
        let must_be_directory = node == ROOT_NODE || !joint.below.is_empty();
        let (backing, rights) = match self.backing(trees, joint) {
            Err(Error::Refused(Errno::ACCESS)) => (None, Rights::NONE),
            Ok(None) if !must_be_directory => return Ok(None),
            backing => (backing?, Rights::READ),
        };
        let mut found = match backing.filter(|it| it.inode.is_directory() || !must_be_directory) {
            Some(found) => Found { node, ..found },
            None => self.bare(node, rights),
        };
        // A client must notice that the names here may have changed.
        let (made, inode) = (self.made_at, &mut found.inode);
        if must_be_directory
            && (inode.ctime.seconds, inode.ctime.nanoseconds) < (made.seconds, made.nanoseconds)
        {
            inode.ctime = made;
        }
        Ok(Some(found))
    }

    fn bare(&self, node: Node, rights: Rights) -> Found {
        let mut inode = Inode::new(Kind::Directory);
        (inode.mode, inode.links) = (0o555, 2);
        [inode.atime, inode.mtime, inode.ctime] = [self.made_at; 3];
        let length = Length::default();
        Found {
            node,
            inode,
            site: None,
            reach: Reach {
                rights,
                length,
                label: Label::NONE,
                joint: Some(node),
            },
            is_revoked: false,
        }
    }

    fn backing(&self, trees: &Trees, joint: &Joint) -> Result<Option<Found>> {
        let Some((attachment, path)) = &joint.backing else {
            return Ok(None);
        };
        let id = self.mount.attachments[*attachment].readable_tree();
        let id = id.ok_or(Errno::ACCESS)?;
        let reached = self.descend(&trees.get(&id)?.tree, path)?;
        Ok(reached.map(|(number, reach, inode)| {
            let site = Site {
                attachment: *attachment,
                tree: id,
                number,
                is_orphan: false,
            };
            self.found(site, reach, inode)
        }))
    }

    fn descend(&self, tree: &Tree, path: &Path) -> Result<Option<(Number, Reach, Inode)>> {
        let (mut number, mut inode) = (ROOT, tree.inode(ROOT)?);
        let mut reach = Reach {
            rights: self.mount.actor.rights(Rights::ALL, &inode),
            length: Length::default(),
            label: Label::NONE.below(tree, ROOT)?,
            joint: None,
        };
        for name in path.names() {
            ensure(reach.rights.include(Rights::READ), Errno::ACCESS)?;
            let Some(below) = tree.lookup(number, name)? else {
                return Ok(None);
            };
            (number, inode) = (below, tree.inode(below)?);
            reach = self.step(tree, reach, (name, number), &inode)?;
        }
        Ok(Some((number, reach, inode)))
    }

    fn in_attachment(&self, trees: &Trees, attachment: usize, node: Node) -> Result<Option<Found>> {
        let Some(id) = self.mount.attachments[attachment].readable_tree() else {
            return Ok(None);
        };
        let (held, number) = (trees.get(&id)?, node ^ self.skeleton.salts[attachment]);
        let (tree, inode, is_orphan) = match (held.tree.find(number)?, held.orphans.get(&number)) {
            (Some(inode), _) => (&held.tree, inode, false),
            (None, Some(orphan)) => (orphan, orphan.inode(number)?, true),
            (None, None) => return Ok(None),
        };
        let (mut shared, mut own) = (self.reaches.lock(), Reaches::default());
        if shared.epoch != trees.epoch || shared.known.len() > CACHED_DIRECTORIES {
            shared.epoch = trees.epoch;
            shared.known.clear();
        }
        let reaches = if is_orphan { &mut own } else { &mut *shared };
        let site = Site {
            attachment,
            tree: id,
            number,
            is_orphan,
        };
        let reach = self.ascend(tree, reaches, attachment, number, &inode)?;
        Ok(reach.map(|reach| self.found(site, reach, inode)))
    }

    /// A file with several names has the rights of all those within the attachment, and their labels.
    fn ascend(
        &self,
        tree: &Tree,
        reaches: &mut Reaches,
        attachment: usize,
        number: Number,
        inode: &Inode,
    ) -> Result<Option<Reach>> {
        let mut best: Option<Reach> = None;
        for named in tree.names(number) {
            let (directory, name) = named?;
            if let Some(above) = self.directory(tree, reaches, attachment, directory)? {
                let mut reach = self.step(tree, above, (&name, number), inode)?;
                let cover = reach
                    .joint
                    .and_then(|it| self.skeleton.joints[&it].backing.as_ref());
                if cover.is_some_and(|(other, _)| *other != attachment) {
                    continue;
                }
                reach.rights = best.map_or(reach.rights, |it| it.rights.with(reach.rights));
                if best.insert(reach).rights == Rights::ALL {
                    break;
                }
            }
        }
        if let Some(reach) = best
            .as_mut()
            .filter(|_| inode.links > 1 && !inode.is_directory())
        {
            for directory in tree.directories(number)? {
                if let Some(above) = self.directory(tree, reaches, attachment, directory)? {
                    reach.label = reach.label.also_below(above.label);
                }
            }
        }
        Ok(best)
    }

    fn directory(
        &self,
        tree: &Tree,
        reaches: &mut Reaches,
        attachment: usize,
        number: Number,
    ) -> Result<Option<Reach>> {
        if let Some(known) = reaches.known.get(&(attachment, number)) {
            return Ok(*known);
        }
        let reach = match self.descend(tree, &self.mount.attachments[attachment].path) {
            Ok(Some((top, reach, _))) if top == number => Some(Reach {
                joint: Some(node_of(&self.mount.attachments[attachment].at)),
                ..reach
            }),
            Ok(Some(_)) => self.ascend(tree, reaches, attachment, number, &tree.inode(number)?)?,
            Ok(None) | Err(Error::Refused(_)) => None,
            Err(error) => return Err(error),
        };
        reaches.known.insert((attachment, number), reach);
        Ok(reach)
    }

    fn step(
        &self,
        tree: &Tree,
        above: Reach,
        (name, number): (&[u8], Number),
        inode: &Inode,
    ) -> Result<Reach> {
        Ok(Reach {
            label: above.label.below(tree, number)?,
            rights: self.mount.actor.rights(above.rights, inode),
            length: above.length.with(name),
            joint: (above.joint).and_then(|it| self.skeleton.joints[&it].below.get(name).copied()),
        })
    }

    fn found(&self, site: Site, reach: Reach, inode: Inode) -> Found {
        Found {
            node: site.number ^ self.skeleton.salts[site.attachment],
            is_revoked: !inode.is_directory() && self.mount.actor.revoked.contains(&inode.version),
            inode,
            site: Some(site),
            reach,
        }
    }
}
