//! Files in which zeros take no space and no time.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use falsework_disk_tree::is_zero;
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;

const BLOCK_BYTES: usize = 4096;

/// Writes at the end of a file, which is at `offset`, and leaves holes for blocks of zeros.
pub fn append(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let write =
        |run: Range<usize>| file.write_all_at(&bytes[run.clone()], offset + run.start as u64);
    let (mut unwritten, mut at) = (0, 0);
    while at < bytes.len() {
        let within_block = ((offset + at as u64) % BLOCK_BYTES as u64) as usize;
        let end = bytes.len().min(at + BLOCK_BYTES - within_block);
        if is_zero(&bytes[at..end]) {
            write(unwritten..at)?;
            unwritten = end;
        }
        at = end;
    }
    write(unwritten..at)?;
    file.set_len(offset + bytes.len() as u64)
}

/// The first run at or after `offset` that is not a hole.
pub fn next_data(file: &File, offset: u64) -> io::Result<Option<Range<u64>>> {
    match seek(file, SeekFrom::Data(offset)) {
        Ok(start) => Ok(Some(start..seek(file, SeekFrom::Hole(start))?)),
        Err(Errno::NXIO) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
