//! Versioned trees of files, over immutable objects that are named by their hashes.
//!
//! A tree is one ordered map, keyed by inode. A change writes only the map's nodes that it touches,
//! so a root hash names a whole version, a fork is a copy of that hash, and two versions are
//! compared in time that follows their difference. `docs/file-trees.md` has the format.
//!
//! [`Tree`] works by inode and asks no questions. [`Visit`] works by path, for an [`Actor`] whose
//! rights it checks.

mod access;
mod archive;
mod content;
mod copy;
mod cursor;
mod diff;
mod edit;
mod error;
mod graft;
mod inode;
mod journal;
mod key;
mod map;
mod merge;
mod path;
mod root;
pub mod spelling;
mod tree;
mod visit;

use std::io;
use std::sync::Arc;

pub use falsework_disk_tree::Hash;

pub use self::access::{Actor, Grant, Rights};
pub use self::archive::Decompress;
pub use self::content::{CHUNK_BYTES, Reader};
pub use self::cursor::Entries;
pub use self::diff::Change;
pub use self::edit::Attributes;
pub use self::error::{Error, Result};
pub use self::inode::{Inode, Kind, Number, Time, Version};
pub use self::merge::{Cause, Conflict, Merged, Theirs};
pub use self::path::{MAX_DEPTH, MAX_NAME_BYTES, MAX_PATH_BYTES, Path};
pub use self::root::{Root, each_new_object, each_object};
pub use self::tree::{ROOT, Tree, Xattrs};
pub use self::visit::{Place, Visit};

/// The objects that a tree holds on to.
pub type Source<'a> = Arc<dyn Objects + 'a>;

/// Where trees keep their objects.
pub trait Objects: Send + Sync {
    /// The object of this name, checked against it. That includes one that was just `put`.
    fn get(&self, name: &Hash) -> io::Result<Vec<u8>>;

    /// Keeps an object. When it is durable is the implementation's affair.
    fn put(&self, name: &Hash, object: &[u8]) -> io::Result<()>;
}

fn store(objects: &dyn Objects, object: &[u8]) -> Result<Hash> {
    let name = falsework_disk_tree::hash(object);
    objects.put(&name, object)?;
    Ok(name)
}
