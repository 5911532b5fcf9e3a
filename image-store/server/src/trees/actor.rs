//! Who asks, as the control plane describes them.

use std::collections::HashSet;

use falsework_files::{Actor, Version};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(from = "Described")]
pub struct Asker(pub Actor);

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

impl From<Described> for Asker {
    fn from(described: Described) -> Self {
        Self(Actor {
            id: described.id,
            principals: described.principals,
            revoked: described.revoked.iter().map(|version| version.0).collect(),
            is_unrestricted: described.unrestricted,
        })
    }
}
