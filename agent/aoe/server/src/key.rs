//! The server's secret key on disk: one line, `falsework-aoe-key-v1` and 64 hex digits.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use falsework_aoe_wire::server::ServerKey;
use hex::FromHex;
use rustix::rand::{GetRandomFlags, getrandom};

const LABEL: &str = "falsework-aoe-key-v1";
const MAX_FILE_BYTES: u64 = 1024;

/// Why there is no key.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum KeyError {
    #[error("the key {0} cannot be read: {1}")]
    Read(PathBuf, io::Error),
    #[error("the key {0} cannot be written: {1}")]
    Write(PathBuf, io::Error),
    #[error("{0} is not a key that `falsework-aoe keygen` wrote")]
    Malformed(PathBuf),
}

/// Reads a key.
pub fn load(path: &Path) -> Result<ServerKey, KeyError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        .map_err(|error| KeyError::Read(path.into(), error))?;
    parse(&bytes).ok_or_else(|| KeyError::Malformed(path.into()))
}

/// Reads a key, after making one if the file is absent. A file is never replaced.
pub fn load_or_create(path: &Path) -> Result<ServerKey, KeyError> {
    if !path.exists() {
        create(path).map_err(|error| KeyError::Write(path.into(), error))?;
    }
    load(path)
}

/// Bytes from the kernel's generator.
pub(crate) fn random() -> [u8; 32] {
    let mut bytes = [0; 32];
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))
        .expect("getrandom(2) never fails or falls short for 32 bytes");
    bytes
}

/// Forgives what an editor or a secret store does to white space.
fn parse(bytes: &[u8]) -> Option<ServerKey> {
    let text = str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}');
    FromHex::from_hex(text.trim().strip_prefix(LABEL)?.trim())
        .ok()
        .map(ServerKey::new)
}

/// The key gets its name only when it is whole, and of two racing runs the first wins.
fn create(path: &Path) -> io::Result<()> {
    let draft = path.with_extension(hex::encode(&random()[..8]));
    let mut file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&draft)?;
    let named = writeln!(file, "{LABEL} {}", hex::encode(random()))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(&draft)?;
    match named {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => File::open(std::path::absolute(path)?.with_file_name("."))?.sync_all(),
    }
}
