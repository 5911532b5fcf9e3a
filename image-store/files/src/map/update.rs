//! Writes a map's buffered changes into new nodes.

use std::mem;

use super::node::{Node, Pair, pack};
use super::{Change, Map, name_in};
use crate::{Hash, Result};

impl Map<'_> {
    /// Stores the changes, and returns the name of the top node. If none changes anything, it stays.
    pub fn flush(&mut self) -> Result<Hash> {
        let changes = Vec::from_iter(mem::take(&mut self.changes));
        self.top = self
            .rewrite(&changes)
            .inspect_err(|_| self.buffer(changes.clone()))?;
        Ok(self.top)
    }

    fn rewrite(&self, changes: &[Change]) -> Result<Hash> {
        if changes.is_empty() {
            return Ok(self.top);
        }
        let top = self.node(&self.top)?;
        let Some(mut pairs) = self.apply(&top, changes)? else {
            return Ok(self.top);
        };
        let mut level = top.level;
        while pairs.len() > 1 || (level == 0 && !pairs.is_empty()) {
            pairs = pack(&*self.objects, level, pairs)?;
            level += 1;
        }
        match pairs.first() {
            Some((_, only)) => name_in(only),
            None => Node::default().store(&*self.objects),
        }
    }

    /// What a node holds after some changes, unless that is what it held. It may not fit one node.
    fn apply(&self, node: &Node, mut changes: &[Change]) -> Result<Option<Vec<Pair>>> {
        if node.level == 0 {
            return Ok(Some(apply_to_leaf(node, changes)).filter(|pairs| *pairs != node.pairs));
        }
        // Neighbours that change are packed together, so that those which have shrunk are joined.
        let (mut pairs, mut loose, mut has_changed) = (Vec::new(), Vec::new(), false);
        for (slot, pair) in node.pairs.iter().enumerate() {
            let next = node.pairs.get(slot + 1);
            let count = changes.partition_point(|(key, _)| next.is_none_or(|next| *key < next.0));
            let own;
            (own, changes) = changes.split_at(count);
            let changed = match own {
                [] => None,
                _ => self.apply(&*self.child(node, slot)?, own)?,
            };
            if let Some(changed) = changed {
                loose.extend(changed);
                has_changed = true;
            } else {
                pairs.extend(pack(&*self.objects, node.level - 1, mem::take(&mut loose))?);
                pairs.push(pair.clone());
            }
        }
        pairs.extend(pack(&*self.objects, node.level - 1, loose)?);
        Ok(has_changed.then_some(pairs))
    }
}

fn apply_to_leaf(leaf: &Node, changes: &[Change]) -> Vec<Pair> {
    let mut old = leaf.pairs.iter().peekable();
    let mut pairs = Vec::new();
    for (key, value) in changes {
        while let Some(pair) = old.next_if(|pair| pair.0 <= *key) {
            pairs.extend((pair.0 != *key).then(|| pair.clone()));
        }
        pairs.extend(value.clone().map(|value| (key.clone(), value)));
    }
    pairs.extend(old.cloned());
    pairs
}
