//! A group of changes to a map, which can be listed and taken back.

use super::{Change, Map};

impl Map<'_> {
    /// Until `end`, changes stay in the buffer.
    pub fn begin(&mut self) {
        self.undo = Some(Default::default());
    }

    /// What has been set since `begin`.
    pub fn changed(&self) -> Vec<Change> {
        let keys = self.undo.iter().flat_map(|undo| undo.keys());
        Vec::from_iter(keys.map(|key| (key.clone(), self.changes[key].clone())))
    }

    pub fn end(&mut self, keep: bool) {
        for (key, before) in self.undo.take().filter(|_| !keep).unwrap_or_default() {
            match before {
                Some(before) => self.changes.insert(key, before),
                None => self.changes.remove(&key),
            };
        }
    }

    pub fn buffer(&mut self, changes: Vec<Change>) {
        self.changes.extend(changes);
    }

    pub fn buffered(&self) -> usize {
        self.changes.len()
    }
}
