//! What the log says beside its objects. The order of variants and fields is part of the format.

use std::collections::BTreeSet;
use std::io;

use falsework_files::{Hash, Root};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::log::Log;
use crate::orders::Terms;

#[derive(Serialize, Deserialize)]
pub enum Note<'a> {
    /// All that there is to know of some trees. It takes the place of all earlier notes on them.
    Trees(Vec<(Uuid, Root, Standing)>),
    /// One operation on a tree.
    Change {
        tree: Uuid,
        /// Unless the tree's standing names them already.
        writer: Option<&'a str>,
        record: &'a [u8],
    },
    Dropped(Uuid),
    /// The list as the control plane sent it.
    Mounts(&'a str),
}

impl Note<'_> {
    pub fn write(&self, log: &Log) -> io::Result<()> {
        log.note(&postcard::to_allocvec(self).expect("a note is only numbers and bytes"))
    }
}

/// How a tree stands to the server.
#[derive(Clone, Serialize, Deserialize)]
pub struct Standing {
    pub terms: Terms,
    /// The server has this root, and all work here builds on it.
    pub base: Hash,
    /// Work that may have landed already. Nothing else is sent until that is known.
    pub sealed: Option<Sealed>,
    /// Those who have written since. If there are none, there is no more work.
    pub writers: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sealed {
    pub root: Hash,
    pub writers: BTreeSet<String>,
}
