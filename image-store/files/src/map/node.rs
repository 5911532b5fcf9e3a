//! One object of a map.

use serde::{Deserialize, Serialize};

use crate::{Error, Hash, Objects, Result};

/// Small enough that a change rewrites little, and large enough that a map stays shallow.
const NODE_BYTES: usize = if cfg!(test) { 200 } else { 16 << 10 };

/// A key and its value. Above level 0: the first key of a child, and the child's name.
pub type Pair = (Vec<u8>, Vec<u8>);

#[derive(Default, Serialize, Deserialize)]
pub struct Node {
    pub level: u8,
    /// In the order of their keys.
    pub pairs: Vec<Pair>,
}

impl Node {
    pub fn load(objects: &dyn Objects, name: &Hash) -> Result<Self> {
        postcard::from_bytes(&objects.get(name)?)
            .ok()
            .filter(|node: &Self| node.level == 0 || !node.pairs.is_empty())
            .ok_or(Error::Damaged("a node cannot be read"))
    }

    pub fn store(&self, objects: &dyn Objects) -> Result<Hash> {
        let bytes = postcard::to_allocvec(self).expect("a node is only numbers and bytes");
        crate::store(objects, &bytes)
    }

    /// The slot of the last pair at or before a key, or else the first slot.
    pub fn slot_of(&self, key: &[u8]) -> usize {
        let after = self.pairs.partition_point(|(first, _)| **first <= *key);
        after.saturating_sub(1)
    }
}

/// Stores pairs as nodes of about equal size, and returns the pairs of the level above.
pub fn pack(objects: &dyn Objects, level: u8, pairs: Vec<Pair>) -> Result<Vec<Pair>> {
    let weight = |(key, value): &Pair| key.len() + value.len() + 2;
    let total: usize = pairs.iter().map(weight).sum();
    let share = total / total.div_ceil(NODE_BYTES).max(1);
    let mut pairs = pairs.into_iter().peekable();
    let mut above = Vec::new();
    while pairs.peek().is_some() {
        let (mut node, mut filled) = (Node::default(), 0);
        node.level = level;
        // With two pairs or more in each node, each level is smaller than the one below.
        while let Some(pair) = pairs.next_if(|_| filled < share || node.pairs.len() < 2) {
            filled += weight(&pair);
            node.pairs.push(pair);
        }
        let name = node.store(objects)?;
        above.push((node.pairs.swap_remove(0).0, name.into()));
    }
    Ok(above)
}

/// The object's name that a value holds.
pub fn name_in(value: &[u8]) -> Result<Hash> {
    Hash::try_from(value).map_err(|_| Error::Damaged("an object's name is cut short"))
}
