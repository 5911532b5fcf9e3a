//! Server file ACLs: who may read a file, write it, and change its ACL.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::invalid;
use crate::{Error, Inode, Result, Version};

const MAX_GRANTS: usize = 64;
const MAX_PRINCIPAL_BYTES: usize = 64;

/// A set of rights, spelled with the letters `r`, `w` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights(u8);

impl Rights {
    /// No right.
    pub const NONE: Self = Self(0);
    /// To read content, attributes and names, and to reach what is below a directory.
    pub const READ: Self = Self(1);
    /// To change or remove a file, and the names in a directory.
    pub const WRITE: Self = Self(2);
    /// To change the ACL.
    pub const CHANGE: Self = Self(4);
    /// Every right.
    pub const ALL: Self = Self(7);

    const LETTERS: [(char, Self); 3] = [('r', Self::READ), ('w', Self::WRITE), ('c', Self::CHANGE)];

    /// Whether all of `other` are among these.
    pub fn include(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// These and `other`.
    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// These, less `other`.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl FromStr for Rights {
    type Err = Error;

    fn from_str(letters: &str) -> Result<Self> {
        letters.chars().try_fold(Self::NONE, |rights, letter| {
            match Self::LETTERS.iter().find(|known| known.0 == letter) {
                Some((_, right)) => Ok(Self(rights.0 | right.0)),
                None => invalid(format!(
                    "{letter:?} is not a right; a file's are r, w and c"
                )),
            }
        })
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut held = Self::LETTERS.iter().filter(|known| self.include(known.1));
        held.try_for_each(|(letter, _)| write!(out, "{letter}"))
    }
}

/// One line of an ACL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// Has no meaning here: it is only compared.
    pub principal: String,
    /// What the principal gets. An actor has the rights of all its principals.
    pub rights: Rights,
}

pub fn check_limits(acl: &[Grant]) -> Result<()> {
    if acl.len() > MAX_GRANTS || (acl.iter()).any(|it| it.principal.len() > MAX_PRINCIPAL_BYTES) {
        return invalid(format!(
            "an ACL may name {MAX_GRANTS} principals, each of up to {MAX_PRINCIPAL_BYTES} bytes"
        ));
    }
    Ok(())
}

/// Who asks. The caller vouches for all of it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Described")]
pub struct Actor {
    /// Is recorded as the creator of new versions.
    pub id: String,
    /// All that the actor counts as.
    pub principals: HashSet<String>,
    /// The versions whose own ACLs do not let the actor read them.
    pub revoked: HashSet<Version>,
    /// Passes over file ACLs.
    pub is_unrestricted: bool,
}

/// An actor as the control plane describes one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Described {
    id: String,
    #[serde(default)]
    principals: HashSet<String>,
    #[serde(default)]
    revoked: Vec<Hex>,
    #[serde(default)]
    unrestricted: bool,
}

#[derive(Deserialize)]
struct Hex(#[serde(with = "hex")] Version);

impl From<Described> for Actor {
    fn from(described: Described) -> Self {
        Self {
            id: described.id,
            principals: described.principals,
            revoked: described.revoked.iter().map(|version| version.0).collect(),
            is_unrestricted: described.unrestricted,
        }
    }
}

impl Actor {
    /// One whom no ACL binds.
    pub fn unrestricted() -> Self {
        Self {
            is_unrestricted: true,
            ..Self::default()
        }
    }

    /// The rights over a file, given those over its directory.
    pub fn rights(&self, above: Rights, inode: &Inode) -> Rights {
        match &inode.acl {
            _ if self.is_unrestricted => Rights::ALL,
            _ if !above.include(Rights::READ) => Rights::NONE,
            None => above,
            Some(acl) => {
                let own = acl
                    .iter()
                    .filter(|it| self.principals.contains(&it.principal));
                Rights(own.fold(0, |rights, grant| rights | grant.rights.0))
            }
        }
    }
}
