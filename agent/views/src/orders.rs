//! What a host manager and the control plane tell each other. `docs/agent-api.md` has the rules.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use falsework_files::{Actor, Hash, Path, spelling::unspell};
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use uuid::Uuid;

/// The secret by which a client names its mount.
pub type Key = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RootName(#[serde(with = "hex")] pub Hash);

#[derive(Debug, Serialize)]
pub struct Report {
    pub known: String,
    pub flushed: u64,
    pub trouble: String,
    pub mounts: Vec<Served>,
    pub trees: Vec<Holding>,
}

#[derive(Debug, Serialize)]
pub struct Served {
    pub id: Uuid,
    pub hoarded: bool,
    pub socket: Option<PathBuf>,
}

#[derive(Debug, Serialize)]
pub struct Holding {
    pub id: Uuid,
    pub base: RootName,
    /// The work that is to land.
    pub root: Option<RootName>,
    pub writers: BTreeSet<String>,
    pub was_away: bool,
    /// The work of one group lands together or not at all.
    pub group: usize,
    /// It has work that is due, and is not in this report.
    pub behind: bool,
}

#[derive(Deserialize)]
pub struct Orders {
    pub flush: u64,
    pub digest: String,
    /// A list of [`Mount`], unless the host has it already. It is stored as it came.
    pub mounts: Option<serde_json::Value>,
    pub trees: Vec<TreeOrder>,
    /// The trees whose work has not landed.
    pub waiting: HashMap<Uuid, Wait>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wait {
    /// A collection took some of the new objects.
    Incomplete,
    /// The server no longer has the base, and needs the whole tree.
    Baseless,
    #[serde(other)]
    Later,
}

#[derive(Deserialize)]
pub struct TreeOrder {
    pub id: Uuid,
    pub root: RootName,
    #[serde(flatten)]
    pub terms: Terms,
}

/// Stored in the log too, where the order of the fields is part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub keep: Keep,
    /// What a tree that is not a branch begins anew from.
    pub origin: RootName,
    /// How many seconds work may wait here.
    pub delay: u64,
    /// The quota is used up.
    pub full: bool,
}

/// Where a tree's work is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Keep {
    Branch,
    /// Non-persistent: on the server, until the client mounts anew.
    Mount,
    /// Volatile: only here, until the client mounts anew.
    Host,
}

#[derive(Deserialize)]
pub struct Mount {
    pub id: Uuid,
    #[serde(with = "hex")]
    pub key: Key,
    pub protocol: Protocol,
    pub clients: Vec<IpNet>,
    pub hoard: bool,
    pub writer: String,
    pub actor: Actor,
    pub attachments: Vec<Attachment>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Nfs,
    VirtioFs,
    Link,
}

#[derive(Deserialize)]
pub struct Attachment {
    #[serde(deserialize_with = "path")]
    pub at: Path,
    pub tree: Option<Uuid>,
    #[serde(deserialize_with = "path")]
    pub path: Path,
    pub access: Access,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Access {
    None,
    Read,
    Write,
}

impl Mount {
    /// Each tree that the mount may read, with the part of it that is attached.
    pub fn trees(&self) -> impl Iterator<Item = (Uuid, &Path)> {
        (self.attachments.iter()).filter_map(|it| Some((it.readable_tree()?, &it.path)))
    }
}

impl Attachment {
    pub fn readable_tree(&self) -> Option<Uuid> {
        self.tree.filter(|_| self.access != Access::None)
    }
}

fn path<'de, D: Deserializer<'de>>(from: D) -> Result<Path, D::Error> {
    Path::parse(&unspell(&String::deserialize(from)?)).map_err(D::Error::custom)
}
