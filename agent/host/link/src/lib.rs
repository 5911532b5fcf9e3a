//! Rings in memory that a VM shares with a service VM, and what the two say over them.
//!
//! Each word of a region has one writer. A side never reads its own words back, and copies the
//! other's before it checks them. So a peer can write anything at any time, and hurt only itself.
//! `docs/link.md` has the design and the formats.

mod bell;
pub mod board;
pub mod device;
mod end;
pub mod layout;
mod link;
mod memory;
mod pace;
pub mod relay;
mod sidecore;
pub mod wire;

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

pub use self::end::{End, Fault, State};
pub use self::layout::Side;
pub use self::link::Link;
pub use self::memory::{Mapping, Memory};
pub use self::sidecore::{Sidecore, Waker};

/// A number that no earlier process has used, and that is not 0. It is no secret.
pub fn nonce() -> u64 {
    RandomState::new().hash_one(SystemTime::now()).max(1)
}
