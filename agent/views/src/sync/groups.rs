//! Which trees must land together: those that one mount can write, and so on from each of them.

use std::collections::HashMap;

use uuid::Uuid;

use crate::orders::{Access, Mount};

/// A number for each tree, which it shares with its group.
pub fn groups<'m>(
    trees: impl Iterator<Item = Uuid>,
    mounts: impl Iterator<Item = &'m Mount>,
) -> HashMap<Uuid, usize> {
    let mut groups = HashMap::from_iter(trees.zip(0..));
    for mount in mounts {
        let writable = (mount.attachments.iter()).filter(|it| it.access == Access::Write);
        let joined = Vec::from_iter(writable.filter_map(|it| groups.get(&it.tree?).copied()));
        if let [first, rest @ ..] = &joined[..]
            && rest.iter().any(|other| other != first)
        {
            (groups.values_mut().filter(|it| rest.contains(it))).for_each(|it| *it = *first);
        }
    }
    groups
}
