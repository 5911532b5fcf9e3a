//! Making, linking, moving and removing files.

use falsework_files::{Entries, Inode, Kind, Number, Rights, Time, Tree};
use falsework_link::wire::control::Use;

use super::found::{Found, Length, Site};
use super::{Changed, EXECUTE, Node, Session, Settings, Stat, WRITE};
use crate::error::{Errno, Result, ensure};
use crate::host::Trees;

/// As on ext4.
pub const MAX_LINKS: u32 = 65_000;

/// What a move does where its new name leads to a file already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfTaken {
    Replace,
    Refuse,
}

/// A name in a directory that may be changed.
struct Slot<'n> {
    directory: Found,
    site: Site,
    name: &'n [u8],
    file: Option<Found>,
}

impl Session<'_> {
    pub fn create(
        &self,
        node: Node,
        name: &[u8],
        kind: &Kind,
        settings: &Settings,
    ) -> Result<(Changed, Stat)> {
        let is_device = matches!(
            kind,
            Kind::BlockDevice { .. } | Kind::CharacterDevice { .. }
        );
        self.host.write(|trees| {
            let slot = self.vacancy(trees, node, name)?;
            ensure(!is_device || self.caller.is_privileged(), Errno::PERM)?;
            let mut inode =
                (self.caller).new_file(&slot.directory.inode, kind.clone(), settings.mode);
            inode.revise(&self.view.mount.actor.id);
            let rest = Settings {
                mode: None,
                size: settings
                    .size
                    .filter(|size| *size > 0 && *kind == Kind::File),
                uid: settings.uid.filter(|uid| *uid != inode.uid),
                gid: settings.gid.filter(|gid| *gid != inode.gid),
                ..*settings
            };
            self.change(trees, slot.site, |tree| {
                let number = tree.create(&inode)?;
                tree.link(slot.site.number, name, number)?;
                self.apply(tree, number, &rest)?;
                let file = self.view.enter(tree, &slot.directory, name, number)?;
                Ok((slot.touch(tree)?, file.stat()))
            })
        })
    }

    pub fn link(&self, file: Node, node: Node, name: &[u8]) -> Result<(Changed, Stat)> {
        self.host.write(|trees| {
            let (file, slot) = (
                self.view.locate(trees, file)?,
                self.vacancy(trees, node, name)?,
            );
            ensure(!file.inode.is_directory(), Errno::PERM)?;
            ensure(file.inode.links < MAX_LINKS, Errno::MLINK)?;
            let number = self.admit(&slot, &file)?;
            self.change(trees, slot.site, |tree| {
                tree.link(slot.site.number, name, number)?;
                note_names(tree, number)?;
                Ok((
                    slot.touch(tree)?,
                    file.changed_to(tree.inode(number)?).after,
                ))
            })
        })
    }

    pub fn remove(&self, node: Node, name: &[u8], is_directory: bool) -> Result<Changed> {
        self.host.write(|trees| {
            let slot = self.slot(trees, node, name)?;
            let file = slot.file.as_ref().ok_or(Errno::NOENT)?;
            let number = self.release(trees, &slot, file, is_directory)?;
            self.change(trees, slot.site, |tree| {
                slot.clear(tree, number)?;
                slot.touch(tree)
            })
        })
    }

    pub fn rename(
        &self,
        from: (Node, &[u8]),
        to: (Node, &[u8]),
        if_taken: IfTaken,
    ) -> Result<[Changed; 2]> {
        let measured = self.measure(from, to)?;
        self.host.write(|trees| {
            let (from, to) = (
                self.slot(trees, from.0, from.1)?,
                self.slot(trees, to.0, to.1)?,
            );
            let file = from.file.as_ref().ok_or(Errno::NOENT)?;
            let (number, is_directory) = (self.admit(&to, file)?, file.inode.is_directory());
            ensure(
                to.file.is_none() || if_taken == IfTaken::Replace,
                Errno::EXIST,
            )?;
            if to.file.as_ref().is_some_and(|it| it.node == file.node) {
                return Ok(
                    [&from, &to].map(|it| it.directory.changed_to(it.directory.inode.clone()))
                );
            }
            (self.caller).require_removal(&from.directory.inode, &file.inode)?;
            self.caller.require(&to.directory.inode, WRITE | EXECUTE)?;
            to.length()
                .require_room(match (from.growing(&to), measured) {
                    (None, _) => Length::default(),
                    (_, Some((it, epoch, longest))) if (it, epoch) == (number, trees.epoch) => {
                        longest
                    }
                    (Some(site), _) => longest_below(trees.tree_of(site)?, number)?,
                })?;
            if is_directory && from.site.number != to.site.number {
                require_outside(trees.tree_of(to.site)?, to.site.number, number)?;
                self.caller.require(&file.inode, WRITE)?;
            }
            let replaced = to.file.as_ref();
            let replaced =
                (replaced.map(|it| self.release(trees, &to, it, is_directory))).transpose()?;
            trees.epoch += u64::from(is_directory);
            self.change(trees, to.site, |tree| {
                replaced.map_or(Ok(()), |replaced| to.clear(tree, replaced))?;
                tree.link(to.site.number, to.name, number)?;
                from.clear(tree, number)?;
                let moved_from = from.touch(tree)?;
                let moved_to = to.touch(tree)?;
                Ok(match from.site.number == to.site.number {
                    true => [
                        from.directory.changed_to(tree.inode(to.site.number)?),
                        moved_to,
                    ],
                    false => [moved_from, moved_to],
                })
            })
        })
    }

    fn slot<'n>(&self, trees: &Trees, node: Node, name: &'n [u8]) -> Result<Slot<'n>> {
        let directory = self.view.locate(trees, node)?;
        let file = self.view.below(trees, &directory, name)?;
        self.caller.require(&directory.inode, EXECUTE)?;
        let is_plain =
            !matches!(name, b"" | b"." | b"..") && !name.iter().any(|it| b"/\0".contains(it));
        ensure(is_plain, Errno::INVAL)?;
        let site = self.writable(&directory)?;
        ensure(
            self.view.joint_below(&directory, name).is_none(),
            Errno::BUSY,
        )?;
        Ok(Slot {
            directory,
            site,
            name,
            file,
        })
    }

    /// A new name must neither give a file a label nor take one from it, or from the name.
    fn admit(&self, slot: &Slot, file: &Found) -> Result<Number> {
        let (number, label) = (slot.admit(file)?, file.reach.label);
        self.require_clearance(file, Use::Write)?;
        ensure(label.stays_below(slot.directory.reach.label), Errno::XDEV)?;
        let replaced = slot.file.as_ref().map(|it| it.reach.label);
        ensure(replaced.is_none_or(|it| it.is_kept_by(label)), Errno::PERM)?;
        Ok(number)
    }

    /// That a name is taken is said before any other refusal, as `mkdir -p` expects.
    fn vacancy<'n>(&self, trees: &Trees, node: Node, name: &'n [u8]) -> Result<Slot<'n>> {
        let slot = self.slot(trees, node, name).map_err(|refusal| {
            let directory = self.view.locate(trees, node).ok();
            let directory = directory.filter(|it| self.caller.require(&it.inode, EXECUTE).is_ok());
            match directory.map(|it| self.view.below(trees, &it, name)) {
                Some(Ok(Some(_))) => Errno::EXIST.into(),
                _ => refusal,
            }
        })?;
        ensure(slot.file.is_none(), Errno::EXIST)?;
        self.caller.require(&slot.directory.inode, WRITE)?;
        slot.length().require_room(Length::default())?;
        self.require_room(trees, slot.site)?;
        Ok(slot)
    }

    /// Checks that a file may lose this name. If that is its last and it is open, it becomes an orphan.
    fn release(
        &self,
        trees: &mut Trees,
        slot: &Slot,
        file: &Found,
        is_directory: bool,
    ) -> Result<Number> {
        (self.caller).require_removal(&slot.directory.inode, &file.inode)?;
        let number = self.writable(file)?.number;
        ensure(is_directory || !file.inode.is_directory(), Errno::ISDIR)?;
        ensure(!is_directory || file.inode.is_directory(), Errno::NOTDIR)?;
        ensure(
            !is_directory || trees.tree_of(slot.site)?.is_empty(number)?,
            Errno::NOTEMPTY,
        )?;
        if file.inode.links == 1 && self.host.opens.lock().contains_key(&number) {
            let (_, root) = trees.get_mut(&slot.site.tree)?.tree.commit()?;
            let orphan = trees.open(root);
            trees
                .get_mut(&slot.site.tree)?
                .orphans
                .insert(number, orphan);
        }
        Ok(number)
    }

    /// The longest path below a directory whose own is to grow, and the epoch in which that holds.
    ///
    /// It may take long, so it holds no lock.
    fn measure(
        &self,
        from: (Node, &[u8]),
        to: (Node, &[u8]),
    ) -> Result<Option<(Number, u64, Length)>> {
        let (growing, epoch) = self.host.read(|trees| {
            let (from, to) = (
                self.slot(trees, from.0, from.1)?,
                self.slot(trees, to.0, to.1)?,
            );
            Ok((from.growing(&to), trees.epoch))
        })?;
        let Some(site) = growing else {
            return Ok(None);
        };
        let longest = longest_below(&self.host.snapshot(&site.tree)?, site.number)?;
        Ok(Some((site.number, epoch, longest)))
    }
}

impl Slot<'_> {
    fn length(&self) -> Length {
        self.directory.reach.length.with(self.name)
    }

    /// Its file, if that is a directory which would have a longer path in the other slot.
    fn growing(&self, to: &Slot) -> Option<Site> {
        let (old, new) = (self.length(), to.length());
        let directory = self.file.as_ref().filter(|it| it.inode.is_directory());
        directory?
            .site
            .filter(|_| new.names > old.names || new.bytes > old.bytes)
    }

    /// Under a new name a file may come under another ACL, as a copy of it would.
    fn admit(&self, file: &Found) -> Result<Number> {
        let site = file.site.filter(|it| it.attachment == self.site.attachment);
        let site = site.ok_or(Errno::XDEV)?;
        ensure(!site.is_orphan, Errno::NOENT)?;
        file.require(Rights::READ)?;
        file.require(Rights::WRITE)?;
        Ok(site.number)
    }

    fn clear(&self, tree: &mut Tree, number: Number) -> Result<()> {
        note_names(tree, number)?;
        Ok(tree.unlink(self.site.number, self.name, number)?)
    }

    fn touch(&self, tree: &mut Tree) -> Result<Changed> {
        let touch = |inode: &mut Inode| [inode.mtime, inode.ctime] = [Time::now(); 2];
        tree.update(self.site.number, touch)?;
        Ok(self.directory.changed_to(tree.inode(self.site.number)?))
    }
}

fn note_names(tree: &mut Tree, number: Number) -> Result<()> {
    Ok(tree.update(number, |inode| inode.ctime = Time::now())?)
}

/// A directory cannot move into itself.
fn require_outside(tree: &Tree, mut place: Number, directory: Number) -> Result<()> {
    while place != directory {
        match tree.names(place).next().transpose()? {
            Some((above, _)) => place = above,
            None => return Ok(()),
        }
    }
    Err(Errno::INVAL.into())
}

fn longest_below(tree: &Tree, directory: Number) -> Result<Length> {
    let mut longest = Length::default();
    let mut waiting = vec![(directory, longest)];
    while let Some((number, length)) = waiting.pop() {
        longest.names = longest.names.max(length.names);
        longest.bytes = longest.bytes.max(length.bytes);
        let mut entries = Entries::of(number);
        while let Some((name, below)) = entries.next(tree)? {
            waiting.push((below, length.with(&name)));
        }
    }
    Ok(longest)
}
