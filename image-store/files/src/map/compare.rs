//! Finds where two maps differ, without reading the nodes that they share.

use std::cmp::Ordering;
use std::sync::Arc;

use super::node::{Node, Pair};
use super::{Map, name_in};
use crate::{Hash, Result};

pub enum Difference<'a> {
    /// A key that only one map has, or that has two values.
    Key(&'a [u8]),
    /// A node that the other map lacks.
    Node(&'a Hash),
}

impl Map<'_> {
    /// Shows each difference from `other`, and perhaps a few things that are none.
    pub fn compare(
        &self,
        other: &Map,
        visit: &mut dyn FnMut(Difference) -> Result<()>,
    ) -> Result<()> {
        for key in self.changes.keys().chain(other.changes.keys()) {
            visit(Difference::Key(key))?;
        }
        visit(Difference::Node(&self.top))?;
        let (mut left, mut right) = (Front::of(self)?, Front::of(other)?);
        loop {
            let order = match (left.peek(), right.peek()) {
                (None, None) => return Ok(()),
                (Some(one), Some(another)) if one == another => {
                    left.skip();
                    right.skip();
                    continue;
                }
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                // The earlier goes first. Of two that begin alike, the higher is opened.
                (Some((level, pair)), Some((other_level, other_pair))) => {
                    pair.0.cmp(&other_pair.0).then(other_level.cmp(&level))
                }
            };
            match (if order.is_gt() { &right } else { &left }).peek() {
                Some((0, (key, _))) => visit(Difference::Key(key))?,
                Some((_, (_, node))) if order.is_le() => visit(Difference::Node(&name_in(node)?))?,
                _ => {}
            }
            if order.is_le() {
                left.advance()?;
            }
            if order.is_ge() {
                right.advance()?;
            }
        }
    }
}

/// What is left of a map, as the nodes that are open and the next slot in each.
struct Front<'m, 'a> {
    map: &'m Map<'a>,
    open: Vec<(Arc<Node>, usize)>,
}

impl<'m, 'a> Front<'m, 'a> {
    fn of(map: &'m Map<'a>) -> Result<Self> {
        let open = vec![(map.node(&map.top)?, 0)];
        Ok(Self { map, open })
    }

    /// The next pair, with its node's level.
    fn peek(&self) -> Option<(u8, &Pair)> {
        let mut open = self.open.iter().rev();
        open.find_map(|(node, slot)| Some((node.level, node.pairs.get(*slot)?)))
    }

    /// Passes the next pair and all below it. Returns where that pair was.
    fn skip(&mut self) -> (Arc<Node>, usize) {
        self.open.retain(|(node, slot)| *slot < node.pairs.len());
        let (node, slot) = self.open.last_mut().expect("a pair was seen");
        *slot += 1;
        (node.clone(), *slot - 1)
    }

    /// Passes the next pair, and opens it if it names a node.
    fn advance(&mut self) -> Result<()> {
        let (node, slot) = self.skip();
        if node.level > 0 {
            self.open.push((self.map.child(&node, slot)?, 0));
        }
        Ok(())
    }
}
