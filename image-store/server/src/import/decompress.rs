//! Undoes gzip, xz, zstd and bzip2, in one stream or several, within a limit on memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek};

use falsework_disk_tree::is_zero;
use liblzma::stream as lzma;
use serde::{Deserialize, Serialize};

use super::source::{Fields, PIECE_BYTES};
use super::{Job, Source, Stage, corrupt, sniff, truncated};
use crate::error::{Error, Refusal, Result};
use crate::sparse;

/// 128 MiB, which admits `xz -9e`, `zstd --ultra -22` and `zstd --long`.
const WINDOW_LOG: u32 = 27;
/// What xz needs beside its dictionary, with room to spare.
const XZ_OVERHEAD_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    None,
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

impl Compression {
    pub fn of(head: &[u8]) -> Self {
        match head {
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            // The second is a skippable frame, with which pzstd begins.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => Self::Bzip2,
            _ => Self::None,
        }
    }

    /// Reads one stream, and leaves `input` at its end.
    fn decoder<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::None => Box::new(input),
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
            Self::Xz => {
                // Padding may stand between xz's streams, so its library joins them itself.
                let memory = (1 << WINDOW_LOG) + XZ_OVERHEAD_BYTES;
                let stream = lzma::Stream::new_stream_decoder(memory, lzma::CONCATENATED)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
            }
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
                decoder.window_log_max(WINDOW_LOG)?;
                Box::new(decoder)
            }
        })
    }
}

pub fn decompress(job: &Job, file: Source, compression: Compression) -> Result<Source> {
    if compression == Compression::None {
        return Ok(file);
    }
    job.begin(Stage::Decompressing, file.len);
    let output = tempfile::tempfile_in(&job.folder.scratch)?;
    let mut input = BufReader::with_capacity(128 << 10, &file.file);
    let mut piece = Fields(Vec::with_capacity(PIECE_BYTES as usize));
    let mut written = 0;
    while has_another_stream(&mut input, &file)? {
        let mut decoder = compression.decoder(&mut input)?;
        loop {
            piece.0.clear();
            (&mut decoder)
                .take(PIECE_BYTES)
                .read_to_end(&mut piece.0)
                .map_err(explain)?;
            job.advance((&file.file).stream_position()?)?;
            if piece.is_empty() {
                break;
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
    Ok(Source::new(output)?)
}

/// Only zeros may follow the last stream. Anything else could be a stream with a damaged header.
fn has_another_stream(input: &mut BufReader<&File>, file: &Source) -> Result<bool> {
    let position = input.stream_position()?;
    if Compression::of(&file.peek(position, 6)?) != Compression::None {
        return Ok(true);
    }
    while let rest @ [_, ..] = input.fill_buf()? {
        if !is_zero(rest) {
            return Err(corrupt(format!(
                "the compressed data ends at byte {position}, and something else follows it"
            )));
        }
        let length = rest.len();
        input.consume(length);
    }
    Ok(false)
}

fn explain(error: io::Error) -> Error {
    let from_xz = error.get_ref().and_then(|cause| cause.downcast_ref());
    // The zstd crate gives its errors only as text.
    if from_xz == Some(&lzma::Error::MemLimit) || error.to_string().contains("too much memory") {
        Refusal::MemoryLimit(1 << (WINDOW_LOG - 20)).into()
    } else if error.kind() == ErrorKind::UnexpectedEof {
        truncated("its compressed data stops short")
    } else if error.raw_os_error().is_some() {
        error.into()
    } else {
        corrupt(format!("it cannot be decompressed ({error})"))
    }
}
