//! A network service's messages, which are the same in both directions.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// What a side may send on a stream before the other gives it credit.
pub const WINDOW_BYTES: usize = 256 << 10;
/// For one link.
pub const MAX_STREAMS: usize = 1024;

/// A TCP connection. A client's numbers are even, and a service's odd.
pub type Stream = u32;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// Answered by `Connected` or `Reset`.
    Connect {
        stream: Stream,
        from: SocketAddr,
        to: SocketAddr,
    },
    Connected(Stream),
    /// The bytes are the payload.
    Data(Stream),
    Credit(Stream, u32),
    /// No more data follows in this direction.
    End(Stream),
    Reset(Stream),
    /// One of UDP's, as the payload.
    Datagram {
        from: SocketAddr,
        to: SocketAddr,
    },
}
