//! Decompresses an image into a sparse scratch file.

use std::io::{Read, Seek};

use super::codecs::{Compression, Streams};
use super::source::{Fields, PIECE_BYTES};
use super::{Job, Source, Stage, sniff};
use crate::error::{Refusal, Result};
use crate::sparse;

pub fn decompress(job: &Job, file: Source, compression: Compression) -> Result<Source> {
    if compression == Compression::None {
        return Ok(file);
    }
    job.begin(Stage::Decompressing, file.len);
    let output = tempfile::tempfile_in(&job.folder.scratch)?;
    let mut streams = Streams::new(&file.file)?;
    let mut piece = Fields(Vec::with_capacity(PIECE_BYTES as usize));
    let mut written = 0;
    loop {
        piece.0.clear();
        (&mut streams).take(PIECE_BYTES).read_to_end(&mut piece.0)?;
        job.advance((&file.file).stream_position()?)?;
        if piece.is_empty() {
            return Ok(Source::new(output)?);
        }
        if written == 0 && piece.len() as u64 == PIECE_BYTES {
            // A large tarball is refused now, not after it has been unpacked.
            sniff::refuse_foreign(&piece)?;
        }
        sparse::append(&output, written, &piece)?;
        written += piece.len() as u64;
        Refusal::if_too_large(written, job.limits.disk_bytes)?;
        job.check_expansion(&output)?;
    }
}
