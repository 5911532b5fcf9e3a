//! What both ends know of multicast: the nodes that copy one image form a group, whose leader's
//! chunks are sent to all.

use core::time::Duration;

use crate::Mac;

/// How often a member says that it still is one.
pub const JOIN_INTERVAL: Duration = Duration::from_millis(200);
/// How long a join holds. Two in a row may be lost.
pub const JOIN_LIFE: Duration = Duration::from_millis(700);

/// What a node does in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It copies by itself.
    Alone = 0,
    /// It copies, and the others overhear what it gets.
    Leader = 1,
    /// It overhears.
    Follower = 2,
}

/// The multicast address of an image's group, from the locally administered range.
pub fn address(root: &[u8; 32]) -> Mac {
    [0x03, root[0], root[1], root[2], root[3], root[4]]
}
