//! A file's label is its own, or else that of the nearest directory above it that has one.

use falsework_files::{Number, Tree};
use falsework_link::wire::control::Use;

use super::found::Found;
use super::{Node, Session};
use crate::error::{Error, Result};

/// The extended attribute. No guest can set or remove it.
pub const LABEL: &[u8] = b"trusted.falsework.label";
const MAX_LABEL_BYTES: usize = 63;

/// The name is held in place, so that a label can be copied.
#[derive(Clone, Copy)]
pub struct Label {
    /// Its length, and its bytes.
    name: Option<(u8, [u8; MAX_LABEL_BYTES])>,
    is_own: bool,
}

impl Label {
    pub const NONE: Self = Self {
        name: None,
        is_own: false,
    };

    /// That of a file in a directory which has this one.
    pub fn below(self, tree: &Tree, number: Number) -> Result<Self> {
        let own = tree.xattr(number, LABEL)?;
        Ok(Self {
            name: own.as_deref().map(name).or(self.name),
            is_own: own.is_some(),
        })
    }

    /// For a file that has a name in another directory too. Under two labels it is closed to all.
    pub fn also_below(mut self, directory: Self) -> Self {
        if !self.stays_below(directory) && directory.name.is_some() {
            self.name = self
                .name
                .map_or(directory.name, |_| Some(name(b"(several)")));
        }
        self
    }

    /// Whether its file would have it in that directory too.
    pub fn stays_below(self, directory: Self) -> bool {
        self.is_own || self.name == directory.name
    }

    /// Whether another file may take its file's name.
    pub fn is_kept_by(self, other: Self) -> bool {
        !self.is_own || self.name == other.name
    }

    fn text(&self) -> Option<String> {
        let (length, bytes) = self.name.as_ref()?;
        Some(String::from_utf8_lossy(&bytes[..usize::from(*length)]).into())
    }
}

/// One that is too long must not pass for its own beginning.
fn name(text: &[u8]) -> (u8, [u8; MAX_LABEL_BYTES]) {
    let text = if text.len() > MAX_LABEL_BYTES {
        b"(too long)"
    } else {
        text
    };
    let mut bytes = [0; MAX_LABEL_BYTES];
    bytes[..text.len()].copy_from_slice(text);
    (text.len() as u8, bytes)
}

impl Session<'_> {
    pub fn is_labelled(&self, node: Node) -> Result<bool> {
        self.with(node, |found, _| Ok(found.reach.label.name.is_some()))
    }

    pub(super) fn is_cleared(&self, found: &Found, access: Use) -> bool {
        self.require_clearance(found, access).is_ok()
    }

    pub(super) fn require_clearance(&self, found: &Found, access: Use) -> Result<()> {
        let (node, trust) = (found.node, self.caller.trust.as_ref());
        match found.reach.label.text() {
            Some(label) if !trust.is_some_and(|it| it.allows(&label, access)) => {
                Err(Error::Denied {
                    node,
                    label,
                    access,
                })
            }
            _ => Ok(()),
        }
    }
}
