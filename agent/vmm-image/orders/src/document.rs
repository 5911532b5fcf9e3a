//! The versioned envelope around every document.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The version that this build writes and reads.
const VERSION: u32 = 1;

/// Why a document could not be read.
#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    /// It was written to another version.
    #[error("the document has version {0}, and this VMM reads version {VERSION}")]
    Version(u32),
    /// It is not the expected JSON.
    #[error("the document is malformed: {0}")]
    Malformed(serde_json::Error),
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    version: u32,
    #[serde(flatten)]
    body: &'a T,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

/// Writes a document with its version.
pub fn encode<T: Serialize>(body: &T) -> Vec<u8> {
    serde_json::to_vec(&Envelope {
        version: VERSION,
        body,
    })
    .expect("documents are plain structures")
}

/// Reads a document, after checking its version.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DocumentError> {
    let Versioned { version } = serde_json::from_slice(bytes).map_err(DocumentError::Malformed)?;
    if version != VERSION {
        return Err(DocumentError::Version(version));
    }
    serde_json::from_slice(bytes).map_err(DocumentError::Malformed)
}
