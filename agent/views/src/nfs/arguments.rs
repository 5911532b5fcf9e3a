//! Reading a call. The library's own strings allocate whatever length they are told, so these borrow.

use nfs3_types::xdr_codec::Unpack;

use crate::orders::Key;
use crate::view::Node;

/// The first byte of a file handle.
pub const HANDLE_VERSION: u8 = 1;

/// Why a call gets no answer of its procedure's own.
pub enum Unanswered {
    Garbage,
    NoSuchProcedure,
}

pub type Parsed<T> = Result<T, Unanswered>;

pub struct Arguments<'c>(pub &'c [u8]);

impl<'c> Arguments<'c> {
    /// Only for types of a fixed size.
    pub fn get<T: Unpack>(&mut self) -> Parsed<T> {
        Ok(T::unpack(&mut self.0).or(Err(Unanswered::Garbage))?.0)
    }

    pub fn bytes(&mut self) -> Parsed<&'c [u8]> {
        let length = self.get::<u32>()? as usize;
        let padded = self.0.split_off(..length.next_multiple_of(4));
        Ok(&padded.ok_or(Unanswered::Garbage)?[..length])
    }

    /// One that is malformed belongs to no mount.
    pub fn handle(&mut self) -> Parsed<(Key, Node)> {
        let parts = self
            .bytes()?
            .strip_prefix(&[HANDLE_VERSION])
            .and_then(|rest| {
                let (key, node) = rest.split_first_chunk()?;
                Some((*key, Node::from_be_bytes(node.try_into().ok()?)))
            });
        Ok(parts.unwrap_or_default())
    }
}
