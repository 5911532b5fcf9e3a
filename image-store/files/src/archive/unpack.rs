//! Makes a tree of a tar archive's members.

use std::io::Read;

use super::members::{Member, Members};
use super::refuse;
use crate::graft::IMPLIED;
use crate::path::quoted;
use crate::{Error, Inode, Kind, Number, Path, ROOT, Result, Source, Time, Tree};

const MAX_FILES: u64 = 10_000_000;

/// How an archive must end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// With a block of zeros. Nothing else shows that it was not cut between two members.
    Marked,
    /// After any member, since a digest vouches for it.
    Any,
}

pub fn unpack<'a>(objects: Source<'a>, tar: &mut dyn Read, ending: Ending) -> Result<Tree<'a>> {
    let mut tree = Tree::new(objects, &implied(Time::now()))?;
    let mut members = Members::new(tar, ending);
    let mut count = 0;
    while let Some(member) = members.next().map_err(|error| blame(error, None))? {
        add(&mut tree, &member, &mut members).map_err(|error| blame(error, Some(&member)))?;
        count += 1;
        if tree.totals().files.max(count) > MAX_FILES {
            return refuse(format!("it has over {MAX_FILES} files"));
        }
    }
    Ok(tree)
}

fn blame(error: Error, member: Option<&Member>) -> Error {
    match (error, member) {
        (Error::Invalid(cause) | Error::BadArchive(cause), Some(member)) => {
            Error::BadArchive(format!("{cause}, in the member {}", quoted(&member.name)))
        }
        (Error::Invalid(cause), None) => Error::BadArchive(cause),
        (other, _) => other,
    }
}

/// A later member takes the place of an earlier one, as it does when tar extracts them.
fn add(tree: &mut Tree, member: &Member, content: &mut Members) -> Result<()> {
    let path = path_of(&member.name)?;
    let Some((above, name)) = path.split() else {
        return match member.inode.is_directory() {
            true => describe(tree, ROOT, member),
            false => refuse("the root is not a directory"),
        };
    };
    let directory = make_directory(tree, &above, member.inode.mtime)?;
    let old = tree.lookup(directory, name)?;
    let same = member.same_as.as_ref().map(|it| earlier_file(tree, it));
    let same = same.transpose()?;
    if let Some(old) = old {
        if member.inode.is_directory() && tree.inode(old)?.is_directory() {
            return describe(tree, old, member);
        } else if same == Some(old) {
            return Ok(());
        }
        tree.unlink(directory, name, old)?;
    }
    if let Some(same) = same {
        return match tree.find(same)? {
            Some(_) => tree.link(directory, name, same),
            None => refuse("a hard link replaces the directory that its file is in"),
        };
    }
    let number = tree.create(&member.inode)?;
    tree.link(directory, name, number)?;
    if !member.xattrs.is_empty() {
        tree.set_xattrs(number, &member.xattrs)?;
    }
    for extent in &member.extents {
        tree.write(
            number,
            extent.start,
            &mut content.take(extent.end - extent.start),
        )?;
    }
    content.finish_member()
}

fn describe(tree: &mut Tree, directory: Number, member: &Member) -> Result<()> {
    tree.replace_directory(directory, &member.inode, &member.xattrs)
}

fn earlier_file(tree: &Tree, name: &[u8]) -> Result<Number> {
    match tree.resolve(&path_of(name)?)? {
        Some(number) if !tree.inode(number)?.is_directory() => Ok(number),
        _ => refuse(format!(
            "a hard link names {}, which is no earlier file",
            quoted(name)
        )),
    }
}

fn make_directory(tree: &mut Tree, path: &Path, mtime: Time) -> Result<Number> {
    path.names()
        .try_fold(ROOT, |above, name| match tree.lookup(above, name)? {
            Some(number) if tree.inode(number)?.is_directory() => Ok(number),
            Some(_) => refuse(format!("{} is not a directory", quoted(name))),
            None => {
                let number = tree.create(&implied(mtime))?;
                tree.link(above, name, number).map(|()| number)
            }
        })
}

fn implied(mtime: Time) -> Inode {
    Inode {
        mtime,
        ctime: IMPLIED,
        ..Inode::new(Kind::Directory)
    }
}

fn path_of(name: &[u8]) -> Result<Path> {
    let names = name.split(|&byte| byte == b'/');
    (names.filter(|name| !matches!(*name, b"" | b"."))).try_fold(Path::default(), Path::join)
}
