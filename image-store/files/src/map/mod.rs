//! An ordered map of bytes: a B+ tree of objects that is copied on write, under a buffer of changes.

mod compare;
mod node;
#[cfg(test)]
mod tests;
mod undo;
mod update;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::compare::Difference;
use self::node::Node;
pub use self::node::{Pair, name_in};
use crate::{Error, Hash, Result, Source};

/// Bounds the memory for changes, however many one commit holds.
const BUFFERED_CHANGES: usize = if cfg!(test) { 40 } else { 1 << 17 };
const CACHED_NODES: usize = 1024;

/// `None` removes its key.
type Value = Option<Vec<u8>>;

/// A key and its new value.
pub type Change = (Vec<u8>, Value);

pub struct Map<'a> {
    pub objects: Source<'a>,
    top: Hash,
    changes: BTreeMap<Vec<u8>, Value>,
    /// In a group of changes: what the buffer held before for each key.
    undo: Option<BTreeMap<Vec<u8>, Option<Value>>>,
    cache: Mutex<HashMap<Hash, Arc<Node>>>,
}

impl<'a> Map<'a> {
    pub fn empty(objects: Source<'a>) -> Result<Self> {
        let top = Node::default().store(&*objects)?;
        Ok(Self::open(objects, top))
    }

    pub fn open(objects: Source<'a>, top: Hash) -> Self {
        Self {
            objects,
            top,
            changes: BTreeMap::new(),
            undo: None,
            cache: Mutex::default(),
        }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        if let Some(change) = self.changes.get(key) {
            return Ok(change.clone());
        }
        let mut node = self.node(&self.top)?;
        while node.level > 0 {
            node = self.child(&node, node.slot_of(key))?;
        }
        let pair = node.pairs.get(node.slot_of(key));
        Ok(pair.filter(|pair| pair.0 == key).map(|pair| pair.1.clone()))
    }

    pub fn set(&mut self, key: Vec<u8>, value: Option<Vec<u8>>) -> Result<()> {
        if let Some(undo) = &mut self.undo {
            let before = self.changes.get(&key).cloned();
            undo.entry(key.clone()).or_insert(before);
        }
        self.changes.insert(key, value);
        if self.changes.len() >= BUFFERED_CHANGES && self.undo.is_none() {
            self.flush()?;
        }
        Ok(())
    }

    /// Up to `limit` pairs whose keys begin with `prefix`, from the key `from` on.
    pub fn scan(&self, prefix: &[u8], from: &[u8], limit: usize) -> Result<Vec<Pair>> {
        let changes = self.changes.range(from.to_vec()..);
        let mut changes = changes
            .take_while(|(key, _)| key.starts_with(prefix))
            .peekable();
        let written = |(key, value): (&Vec<u8>, &Option<Vec<u8>>)| {
            value.clone().map(|value| (key.clone(), value))
        };
        let mut found = Vec::new();
        self.scan_stored(&*self.node(&self.top)?, from, &mut |pair| {
            if !pair.0.starts_with(prefix) {
                return false;
            }
            while found.len() < limit
                && let Some(change) = changes.next_if(|(key, _)| **key <= pair.0)
            {
                found.extend(written(change));
            }
            if found.len() < limit && !self.changes.contains_key(&pair.0) {
                found.push(pair.clone());
            }
            found.len() < limit
        })?;
        found.extend(changes.filter_map(written).take(limit - found.len()));
        Ok(found)
    }

    /// Names each node that is not in `seen`, and shows each pair in those nodes.
    pub fn walk(
        &self,
        seen: &mut HashSet<Hash>,
        visit: &mut dyn FnMut(Walked) -> Result<()>,
    ) -> Result<()> {
        let mut waiting = vec![self.top];
        while let Some(name) = waiting.pop() {
            if !seen.insert(name) {
                continue;
            }
            visit(Walked::Node(&name))?;
            let node = Node::load(&*self.objects, &name)?;
            if node.level == 0 {
                (node.pairs.iter()).try_for_each(|pair| visit(Walked::Pair(pair)))?;
            } else {
                for (_, child) in node.pairs.iter().rev() {
                    waiting.push(name_in(child)?);
                }
            }
        }
        Ok(())
    }

    /// Shows stored pairs until `visit` wants no more. Returns whether it still wants more.
    fn scan_stored(
        &self,
        node: &Node,
        from: &[u8],
        visit: &mut dyn FnMut(&Pair) -> bool,
    ) -> Result<bool> {
        for (slot, pair) in node.pairs.iter().enumerate().skip(node.slot_of(from)) {
            let wants_more = match node.level {
                0 => *pair.0 < *from || visit(pair),
                _ => self.scan_stored(&*self.child(node, slot)?, from, visit)?,
            };
            if !wants_more {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn child(&self, parent: &Node, slot: usize) -> Result<Arc<Node>> {
        Some(self.node(&name_in(&parent.pairs[slot].1)?)?)
            .filter(|child| child.level == parent.level - 1)
            .ok_or(Error::Damaged("a node lies at the wrong level"))
    }

    fn node(&self, name: &Hash) -> Result<Arc<Node>> {
        if let Some(node) = self.cache.lock().get(name) {
            return Ok(node.clone());
        }
        let node = Arc::new(Node::load(&*self.objects, name)?);
        let mut cache = self.cache.lock();
        if cache.len() >= CACHED_NODES {
            cache.clear();
        }
        cache.insert(*name, node.clone());
        Ok(node)
    }
}

/// What a walk of a map meets.
pub enum Walked<'a> {
    Node(&'a Hash),
    Pair(&'a Pair),
}
