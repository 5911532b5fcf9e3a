//! Looking into directories.
//!
//! A client resumes a listing by a cookie, which is a hash of the last name that it got. So names may
//! come and go meanwhile, and none of the others is repeated or left out.

use std::collections::HashMap;

use falsework_files::Entries;

use super::found::Found;
use super::skeleton::number_of;
use super::{EXECUTE, Node, READ, Session, Stat};
use crate::error::{Errno, Result, ensure};
use crate::host::Trees;

const REMEMBERED_COOKIES: usize = 1 << 16;
/// Their cookies are 1 and 2.
const DOTS: [&[u8]; 2] = [b".", b".."];

pub struct Listed {
    pub name: Vec<u8>,
    pub cookie: u64,
    pub stat: Stat,
}

/// The names behind the newest cookies, and behind those before them.
#[derive(Default)]
pub struct Cookies([HashMap<u64, Vec<u8>>; 2]);

impl Cookies {
    fn give(&mut self, name: &[u8]) -> u64 {
        if self.0[0].len() >= REMEMBERED_COOKIES {
            self.0.swap(0, 1);
            self.0[0].clear();
        }
        let cookie = number_of(name);
        self.0[0].entry(cookie).or_insert_with(|| name.into());
        cookie
    }

    fn name(&self, cookie: u64) -> Option<Vec<u8>> {
        self.0.iter().find_map(|it| it.get(&cookie)).cloned()
    }
}

impl Session<'_> {
    /// The directory, and what the name leads to.
    pub fn lookup(&self, node: Node, name: &[u8]) -> Result<(Stat, Option<Stat>)> {
        self.with(node, |directory, trees| {
            ensure(directory.inode.is_directory(), Errno::NOTDIR)?;
            self.caller.require(&directory.inode, EXECUTE)?;
            let found = match name {
                b"." => Some(directory.clone()),
                b".." => Some(self.view.above(trees, &directory)?),
                _ => self.view.below(trees, &directory, name)?,
            };
            Ok((directory.stat(), found.map(|it| it.stat())))
        })
    }

    /// The directory, and the entries after a cookie. Fewer than `limit` come only at the end.
    pub fn list(&self, node: Node, cookie: u64, limit: usize) -> Result<(Stat, Vec<Listed>)> {
        self.with(node, |directory, trees| {
            ensure(directory.inode.is_directory(), Errno::NOTDIR)?;
            self.require_readable(&directory)?;
            self.caller.require(&directory.inode, READ)?;
            let mut listed = Vec::new();
            for (own, name) in (1..).zip(DOTS).filter(|(own, _)| *own > cookie) {
                let stat = match own {
                    1 => directory.stat(),
                    _ => self.view.above(trees, &directory)?.stat(),
                };
                let (name, cookie) = (name.into(), own);
                listed.push(Listed { name, cookie, stat });
            }
            let after = self.resume(trees, &directory, cookie)?;
            let entries = self.entries(trees, &directory, &after, limit)?;
            let mut cookies = self.view.cookies.lock();
            listed.extend(entries.into_iter().map(|(name, stat)| {
                let cookie = cookies.give(&name);
                Listed { name, cookie, stat }
            }));
            listed.truncate(limit);
            Ok((directory.stat(), listed))
        })
    }

    fn entries(
        &self,
        trees: &Trees,
        directory: &Found,
        after: &[u8],
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, Stat)>> {
        let (view, mut found) = (&self.view, Vec::new());
        if let Some(site) = directory.site {
            let (tree, mut entries) = (trees.tree_of(site)?, Entries::after(site.number, after));
            while found.len() < limit
                && let Some((name, number)) = entries.next(tree)?
            {
                if view.joint_below(directory, &name).is_none() {
                    let stat = view.enter(tree, directory, &name, number)?.stat();
                    found.push((name, stat));
                }
            }
        }
        if let Some(joint) = view.skeleton.joints.get(&directory.node) {
            for (name, node) in joint.below.iter().filter(|(name, _)| &name[..] > after) {
                found.extend((view.at_joint(trees, *node)?).map(|it| (name.clone(), it.stat())));
            }
            found.sort_unstable_by(|one, other| one.0.cmp(&other.0));
            found.truncate(limit);
        }
        Ok(found)
    }

    /// The name behind a cookie. If that is both forgotten and gone, the listing begins again.
    fn resume(&self, trees: &Trees, directory: &Found, cookie: u64) -> Result<Vec<u8>> {
        if cookie <= DOTS.len() as u64 {
            return Ok(Vec::new());
        }
        let joint = self.view.skeleton.joints.get(&directory.node);
        let mut joints = joint.iter().flat_map(|joint| joint.below.keys());
        let known = self.view.cookies.lock().name(cookie);
        if let Some(name) = known.or_else(|| joints.find(|it| number_of(it) == cookie).cloned()) {
            return Ok(name);
        }
        if let Some(site) = directory.site {
            let mut entries = Entries::of(site.number);
            while let Some((name, _)) = entries.next(trees.tree_of(site)?)? {
                if number_of(&name) == cookie {
                    return Ok(name);
                }
            }
        }
        Ok(Vec::new())
    }
}
