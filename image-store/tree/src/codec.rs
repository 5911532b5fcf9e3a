//! How an object is compressed, in a pack and on the wire alike.

use alloc::{vec, vec::Vec};

/// How an object is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Codec {
    /// Not at all.
    Raw = 0,
    /// As one LZ4 block, with no frame and no length.
    Lz4 = 1,
}

/// Why an object could not be decompressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum CodecError {
    #[error("codec {0} is unknown")]
    Unknown(u8),
    #[error("the object is not a valid LZ4 block of the expected length")]
    Corrupt,
    #[error("the object has {actual} bytes where {expected} were expected")]
    Length { expected: usize, actual: usize },
}

impl TryFrom<u8> for Codec {
    type Error = CodecError;

    fn try_from(number: u8) -> Result<Self, CodecError> {
        match number {
            0 => Ok(Self::Raw),
            1 => Ok(Self::Lz4),
            _ => Err(CodecError::Unknown(number)),
        }
    }
}

/// Compresses an object, unless that saves less than a sixteenth: too little to repay each reader.
pub fn encode(object: &[u8]) -> (Codec, Vec<u8>) {
    let mut block = lz4_flex::block::compress(object);
    if block.len() < object.len() - object.len() / 16 {
        return (Codec::Lz4, block);
    }
    block.clear();
    block.extend_from_slice(object);
    (Codec::Raw, block)
}

/// Restores an object of a known length. A raw one is handed back without a copy.
pub fn decode(codec: Codec, body: Vec<u8>, expected_len: usize) -> Result<Vec<u8>, CodecError> {
    let (actual, object) = match codec {
        Codec::Raw => (body.len(), body),
        Codec::Lz4 => {
            let mut object = vec![0; expected_len];
            let written = lz4_flex::block::decompress_into(&body, &mut object);
            (written.map_err(|_| CodecError::Corrupt)?, object)
        }
    };
    if actual != expected_len {
        return Err(CodecError::Length {
            expected: expected_len,
            actual,
        });
    }
    Ok(object)
}
