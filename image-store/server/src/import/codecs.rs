//! Undoes gzip, xz, zstd and bzip2, in one stream or several, within a limit on memory.

use std::io::{self, BufRead, BufReader, Chain, Cursor, ErrorKind, Read};

use falsework_disk_tree::is_zero;
use liblzma::stream as lzma;
use serde::{Deserialize, Serialize};

use super::{corrupt, truncated};
use crate::error::{Error, Refusal, Result};

const MAGIC_BYTES: u64 = 6;
const BUFFER_BYTES: usize = 128 << 10;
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

    fn decoder<R: BufRead>(self, input: R) -> io::Result<Decoder<R>> {
        Ok(match self {
            Self::None => Decoder::None(input),
            Self::Gzip => Decoder::Gzip(flate2::bufread::GzDecoder::new(input)),
            Self::Bzip2 => Decoder::Bzip2(bzip2::bufread::BzDecoder::new(input)),
            Self::Xz => {
                // Padding may stand between xz's streams, so its library joins them itself.
                let memory = (1 << WINDOW_LOG) + XZ_OVERHEAD_BYTES;
                let stream = lzma::Stream::new_stream_decoder(memory, lzma::CONCATENATED)?;
                Decoder::Xz(liblzma::bufread::XzDecoder::new_stream(input, stream))
            }
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
                decoder.window_log_max(WINDOW_LOG)?;
                Decoder::Zstd(decoder)
            }
        })
    }
}

/// Reads one stream, and leaves its input at that stream's end.
enum Decoder<R: BufRead> {
    None(R),
    Gzip(flate2::bufread::GzDecoder<R>),
    Bzip2(bzip2::bufread::BzDecoder<R>),
    Xz(liblzma::bufread::XzDecoder<R>),
    Zstd(zstd::Decoder<'static, R>),
}

impl<R: BufRead> Decoder<R> {
    fn output(&mut self) -> &mut dyn Read {
        match self {
            Self::None(input) => input,
            Self::Gzip(decoder) => decoder,
            Self::Bzip2(decoder) => decoder,
            Self::Xz(decoder) => decoder,
            Self::Zstd(decoder) => decoder,
        }
    }

    fn into_input(self) -> R {
        match self {
            Self::None(input) => input,
            Self::Gzip(decoder) => decoder.into_inner(),
            Self::Bzip2(decoder) => decoder.into_inner(),
            Self::Xz(decoder) => decoder.into_inner(),
            Self::Zstd(decoder) => decoder.finish(),
        }
    }
}

/// A source, with the bytes that were read ahead put back before it.
type Rejoined<R> = Chain<Cursor<Vec<u8>>, BufReader<R>>;

/// A file's streams, one after another. A file that is not compressed is read as it is.
pub struct Streams<R: Read> {
    /// Each stream's input is the bytes by which it was told, and then the rest.
    decoder: Option<Decoder<Rejoined<R>>>,
    compression: Compression,
}

impl<R: Read> Streams<R> {
    pub fn new(input: R) -> io::Result<Self> {
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        let magic = magic(&mut input)?;
        let compression = Compression::of(&magic);
        let decoder = Some(compression.decoder(Cursor::new(magic).chain(input))?);
        Ok(Self {
            decoder,
            compression,
        })
    }

    fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        while let Some(mut decoder) = self.decoder.take() {
            let length = decoder.output().read(buffer).map_err(explain)?;
            if length > 0 || buffer.is_empty() {
                self.decoder = Some(decoder);
                return Ok(length);
            }
            let (_, mut input) = decoder.into_input().into_inner();
            let magic = magic(&mut input)?;
            let is_another = Compression::of(&magic) != Compression::None;
            let mut input = Cursor::new(magic).chain(input);
            if is_another {
                self.decoder = Some(self.compression.decoder(input)?);
            } else {
                expect_only_zeros(&mut input)?;
            }
        }
        Ok(0)
    }
}

impl<R: Read> Read for Streams<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill(buffer).map_err(io::Error::other)
    }
}

fn magic(input: impl Read) -> io::Result<Vec<u8>> {
    let mut magic = Vec::new();
    input.take(MAGIC_BYTES).read_to_end(&mut magic)?;
    Ok(magic)
}

/// Only zeros may follow the last stream. Anything else could be a stream with a damaged header.
fn expect_only_zeros(input: &mut impl BufRead) -> Result<()> {
    while let rest @ [_, ..] = input.fill_buf()? {
        if !is_zero(rest) {
            return Err(corrupt(
                "the compressed data ends, and something else follows it",
            ));
        }
        let length = rest.len();
        input.consume(length);
    }
    Ok(())
}

fn explain(error: io::Error) -> Error {
    let from_xz = error.get_ref().and_then(|cause| cause.downcast_ref());
    // The zstd crate gives its errors only as text.
    if from_xz == Some(&lzma::Error::MemLimit) || error.to_string().contains("too much memory") {
        Refusal::MemoryLimit(1 << (WINDOW_LOG - 20)).into()
    } else if error.kind() == ErrorKind::UnexpectedEof {
        truncated("its compressed data stops short")
    } else if error.raw_os_error().is_some() || error.get_ref().is_some_and(|it| it.is::<Error>()) {
        error.into()
    } else {
        corrupt(format!("it cannot be decompressed ({error})"))
    }
}
