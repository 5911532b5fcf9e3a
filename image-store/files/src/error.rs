//! Why an operation on a tree fails.

use std::io;

use crate::Path;

/// The result of an operation on a tree.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// After an error, a tree that was being changed must be dropped without a commit.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum Error {
    #[error("{0} does not exist")]
    NotFound(Path),
    #[error("{0} already exists")]
    Exists(Path),
    #[error("{0} is not a directory")]
    NotADirectory(Path),
    #[error("{0} is a directory")]
    IsADirectory(Path),
    #[error("{0} is not empty")]
    NotEmpty(Path),
    #[error("the ACL of {0} does not let you {1}")]
    Forbidden(Path, &'static str),
    #[error("the version ACL of {0} does not let you read that version")]
    Revoked(Path),
    #[error("{0}")]
    Invalid(String),
    #[error("the archive cannot be imported: {0}")]
    BadArchive(String),
    #[error("the tree is damaged: {0}")]
    Damaged(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn invalid<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::Invalid(cause.into()))
}
