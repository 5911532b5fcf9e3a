//! The boot arguments: `key=HEX` and `token=HEX`, on a command line, in a URL or in a file.

use crate::text;

/// All that a node is told before it has a session.
#[derive(Clone, PartialEq, Eq)]
pub struct Arguments {
    /// The AoE server's public key.
    pub server_key: [u8; 32],
    /// Names the node's export.
    pub token: [u8; 32],
}

impl Arguments {
    /// Finds both arguments in `bytes`, which may be UTF-16 and may hold anything else besides.
    pub fn find(bytes: &[u8]) -> Option<Self> {
        let text = text::decode(bytes);
        let value = |name| {
            text.split(|c: char| !c.is_ascii_alphanumeric() && c != '=')
                .filter_map(|word| word.strip_prefix(name))
                .find_map(|digits| hex::FromHex::from_hex(digits).ok())
        };
        Some(Self {
            server_key: value("key=")?,
            token: value("token=")?,
        })
    }
}
