//! FUSE_SYNCFS, which is what `sync` sends. The library would refuse it, and Linux takes that for success.

use std::io::{Read, Write};

use crate::log::Log;

const OPCODE: u32 = 50;
/// Its length, an error's number, and the request's id.
const REPLY_BYTES: usize = 16;

/// Returns the reply's length, or nothing if this is another request.
pub fn answer(log: &Log, mut request: impl Read, reply: &mut impl Write) -> Option<usize> {
    let mut header = [0; 16];
    request.read_exact(&mut header).ok()?;
    let (opcode, id) = header[4..].split_at(4);
    (opcode == OPCODE.to_le_bytes()).then(|| {
        log.sync();
        let done = [&(REPLY_BYTES as u32).to_le_bytes(), &[0; 4], id].concat();
        reply.write_all(&done).map_or(0, |()| REPLY_BYTES)
    })
}
