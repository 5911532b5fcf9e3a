//! Why an operation did not happen.

use std::io;

use falsework_files::{self as files, Hash};
use falsework_link::wire::control::Use;
use falsework_log::warning;
pub use rustix::io::Errno;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The client is told this.
    #[error(transparent)]
    Refused(#[from] Errno),
    /// The client is told that it has no permission, and a file service audits it.
    #[error("the client's trust is not enough for the label {label}")]
    Denied {
        node: u64,
        label: String,
        access: Use,
    },
    /// Nothing is fetched under a lock. The operation is undone, and tried again with these at hand.
    #[error("an object is not in the cache")]
    Missing(Vec<Hash>),
    /// The client must wait for a server.
    #[error("{0}")]
    Away(String),
    /// The client is told of an I/O error, and the operator of this.
    #[error("{0}")]
    Broken(String),
}

impl Error {
    /// What to tell a client, unless it must wait.
    pub fn errno(&self) -> Option<Errno> {
        match self {
            Self::Refused(errno) => Some(*errno),
            Self::Denied { .. } => Some(Errno::ACCESS),
            Self::Missing(_) | Self::Away(_) => None,
            Self::Broken(cause) => {
                warning!("a client got an I/O error: {cause}");
                Some(Errno::IO)
            }
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>() {
            Ok(own) => own,
            Err(error) if error.kind() == io::ErrorKind::StorageFull => Errno::NOSPC.into(),
            Err(error) => Self::Broken(error.to_string()),
        }
    }
}

impl From<files::Error> for Error {
    fn from(error: files::Error) -> Self {
        match error {
            files::Error::Io(error) => error.into(),
            files::Error::Invalid(_) => Errno::INVAL.into(),
            other => Self::Broken(other.to_string()),
        }
    }
}

/// `None` if the work met an object that neither this host nor the store has.
pub fn unless_gone<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Broken(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Refuses unless something holds.
pub fn ensure(holds: bool, otherwise: Errno) -> Result<()> {
    holds.then_some(()).ok_or(otherwise.into())
}
