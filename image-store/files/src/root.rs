//! The small object whose hash names a tree.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::key::Part;
use crate::map::{Difference, Map, Walked, name_in};
use crate::{Error, Hash, Objects, Result, Source};

/// The magic number, and the format's version.
const HEADER: &[u8; 10] = b"FWTREE\r\n\x01\0";

/// A tree's totals, and the way into it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    /// Of every kind, the root directory aside. A file with several names counts once.
    pub files: u64,
    /// The sum of the files' sizes, holes included.
    pub bytes: u64,
    pub(crate) top: Hash,
}

impl Root {
    /// The root that an object is, if it is one.
    pub fn parse(object: &[u8]) -> Option<Self> {
        postcard::from_bytes(object.strip_prefix(HEADER)?).ok()
    }

    /// Reads the root of this name.
    pub fn load(objects: &dyn Objects, name: &Hash) -> Result<Self> {
        Self::parse(&objects.get(name)?).ok_or(Error::Damaged("its root is not a tree's"))
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        postcard::to_extend(&self, HEADER.to_vec()).expect("a root is only numbers")
    }
}

/// Names each object below a root, and reads no chunk.
///
/// It passes over what lies below the nodes in `seen`, and adds those that it walks. So a walk of
/// many versions takes as long as they differ.
pub fn each_object(
    objects: Source,
    root: &Root,
    seen: &mut HashSet<Hash>,
    visit: &mut dyn FnMut(&Hash) -> Result<()>,
) -> Result<()> {
    Map::open(objects, root.top).walk(seen, &mut |walked| match walked {
        Walked::Node(name) => visit(name),
        Walked::Pair((key, value)) if Part::Chunk.holds(key) => visit(&name_in(value)?),
        Walked::Pair(_) => Ok(()),
    })
}

/// Names each object below a root that `base` lacks, and perhaps a few that it has.
pub fn each_new_object(
    objects: Source,
    base: &Root,
    root: &Root,
    visit: &mut dyn FnMut(&Hash) -> Result<()>,
) -> Result<()> {
    let [base, map] = [base, root].map(|root| Map::open(objects.clone(), root.top));
    map.compare(&base, &mut |difference| match difference {
        Difference::Node(name) => visit(name),
        Difference::Key(key) if Part::Chunk.holds(key) => {
            (map.get(key)?).map_or(Ok(()), |value| visit(&name_in(&value)?))
        }
        Difference::Key(_) => Ok(()),
    })
}
