//! The server's half of a session.
//!
//! For each frame that arrives: if [`ServerKey::open_hello`] opens it, find the [`Export`] of its
//! token and call [`Export::welcome`]; otherwise call [`Export::receive`], and answer a stranger
//! with [`no_session`]. Then call [`Export::poll`], and again whenever the [`Source`] has news.

mod export;
mod groups;
mod session;

use alloc::{sync::Arc, vec, vec::Vec};
use core::ops::Range;

pub use self::{
    export::{Export, TAKEOVER_SILENCE, Terms},
    groups::Groups,
};
pub use crate::handshake::{Hello, ServerKey};
use crate::{
    Call, Priority, Role,
    envelope::{Envelope, Kind},
    handshake,
};

/// An object as it travels, or the answer to a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// How the bytes are compressed. The session only passes this on.
    pub codec: u8,
    /// At most [`MAX_REPLY_BYTES`](crate::MAX_REPLY_BYTES).
    pub bytes: Arc<[u8]>,
}

/// Where an export's replies come from. No method blocks: `None` means "not yet", and the
/// question is put again at each poll for as long as the client keeps asking.
pub trait Source {
    /// An object under the export's root.
    fn object(&mut self, level: u8, index: u64, priority: Priority) -> Option<Object>;

    /// The control plane's answer. `id` is the same each time that one call is put, and no other
    /// call of the export has it.
    fn call(&mut self, id: u64, call: Call, body: &[u8]) -> Option<Vec<u8>>;

    /// The node's role in the group of its image, as [`Groups`] gives it.
    fn join(&mut self, _may_lead: bool) -> Role {
        Role::Alone
    }
}

/// Where frames are built, to be sent in order.
pub trait Outbox {
    /// Room for the next frame. The caller overwrites all of it.
    fn frame(&mut self, length: usize) -> &mut [u8];

    /// Copies in a finished frame.
    fn put(&mut self, frame: &[u8]) {
        self.frame(frame.len()).copy_from_slice(frame);
    }

    /// A frame with part of an object in its middle, which an outbox may borrow instead of copying.
    fn gather(&mut self, head: &[u8], object: &Arc<[u8]>, part: Range<usize>, tail: &[u8]) {
        self.put(&[head, &object[part], tail].concat());
    }
}

impl Outbox for Vec<Vec<u8>> {
    fn frame(&mut self, length: usize) -> &mut [u8] {
        self.push(vec![0; length]);
        self.last_mut().expect("it was just pushed")
    }
}

/// Whether a frame has the shape of a hello. This costs no cryptography.
pub fn is_hello(frame: &[u8]) -> bool {
    handshake::parse_hello(frame).is_some()
}

/// Answers a client's sealed frame, which no export knew, with a hint to start a new session.
/// The hint is the shortest of frames, so it amplifies nothing.
pub fn no_session(frame: &[u8], outbox: &mut impl Outbox) {
    if let Some(envelope) = Envelope::parse(frame)
        && envelope.kind == Kind::Sealed
        && !envelope.route.from_server
    {
        outbox.put(&envelope.route.reversed().frame(Kind::NoSession, &[]));
    }
}
