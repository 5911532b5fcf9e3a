//! Reading a directory, or any other part of a file, page by page.

use std::vec;

use crate::key::{Part, split_number};
use crate::map::Pair;
use crate::{Number, Result, Tree};

const PAGE: usize = 256;

/// It borrows no tree, so the tree may change behind it.
pub struct Cursor {
    pub prefix: Vec<u8>,
    /// The first key of the next page, unless this page is the last.
    from: Option<Vec<u8>>,
    page: vec::IntoIter<Pair>,
}

impl Cursor {
    pub fn at(part: Part, number: Number, from: &[u8]) -> Self {
        Self {
            prefix: part.key(number, &[]),
            from: Some(part.key(number, from)),
            page: vec::IntoIter::default(),
        }
    }

    /// The next pair, without the prefix of its key.
    pub fn next(&mut self, tree: &Tree) -> Result<Option<Pair>> {
        if let Some(from) = self.from.take_if(|_| self.page.len() == 0) {
            let mut page = tree.map.scan(&self.prefix, &from, PAGE + 1)?;
            self.from = page.drain(page.len().min(PAGE)..).next().map(|pair| pair.0);
            self.page = page.into_iter();
        }
        let pair = self.page.next();
        Ok(pair.map(|(key, value)| (key[self.prefix.len()..].into(), value)))
    }
}

/// The names in a directory, in the order of their bytes.
pub struct Entries(Cursor);

impl Entries {
    /// From the first name on.
    pub fn of(directory: Number) -> Self {
        Self::after(directory, &[])
    }

    /// From the first name after this one, which need not exist.
    pub fn after(directory: Number, name: &[u8]) -> Self {
        Self(Cursor::at(Part::Entry, directory, &[name, &[0]].concat()))
    }

    /// The next name, and what it leads to.
    pub fn next(&mut self, tree: &Tree) -> Result<Option<(Vec<u8>, Number)>> {
        let entry = self.0.next(tree)?;
        (entry.map(|(name, value)| Ok((name, split_number(&value)?.0)))).transpose()
    }
}
