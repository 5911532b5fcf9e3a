//! Everything that can go wrong, each with a sentence for people and a stable code for programs.

use std::io::{self, ErrorKind};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file is not imported. Each is the fault of the file, and trying again will not help.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the file is empty")]
    Empty,
    #[error("the file is truncated: {0}; download or copy it again")]
    Truncated(String),
    #[error("the file is damaged: {0}")]
    Corrupt(String),
    #[error(
        "the file is {kind}, not a disk image, and probably an error page; it says {excerpt:?}"
    )]
    ErrorPage { kind: &'static str, excerpt: String },
    #[error(
        "the checksum is wrong: the file's {algorithm} is {actual}, but {expected} was expected"
    )]
    ChecksumMismatch {
        algorithm: &'static str,
        actual: String,
        expected: String,
    },
    #[error(
        "the file is an ISO image, such as an installer, not an installed disk; use the distribution's cloud image"
    )]
    InstallerIso,
    #[error(
        "the file is a tar archive, such as a root tarball, not a disk image; if a disk image is inside, extract it and import that"
    )]
    Tarball,
    #[error(
        "the file is {0}, not a disk image; if a disk image is inside, extract it and import that"
    )]
    Archive(&'static str),
    #[error("the image is encrypted ({0}); decrypt it first")]
    Encrypted(&'static str),
    #[error(
        "the image points at another file ({0}); make it self-contained with `qemu-img convert` first"
    )]
    ExternalReference(&'static str),
    #[error(
        "{0} cannot be imported; the store reads raw, qcow2, VMDK, VHD and VHDX, plain or in gzip, xz, zstd or bzip2"
    )]
    Unsupported(&'static str),
    #[error("the image is too large: it has at least {bytes} bytes, and the limit is {limit}")]
    TooLarge { bytes: u64, limit: u64 },
    #[error("the file expands to more than {0} bytes of data, out of all proportion to its size")]
    Bomb(u64),
    #[error(
        "decompressing the file needs more than {0} MiB of memory; compress it with a smaller window"
    )]
    MemoryLimit(u64),
    #[error("qemu-img could not convert the image: {0}")]
    Conversion(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    InsideDisk(#[from] crate::inspect::Obstacle),
    #[error("too many file systems are being read; try again soon")]
    Busy,
    #[error("the import ran for longer than its limit of {0} seconds")]
    TimeLimit(u64),
    #[error("the image store's disk is full")]
    NoSpace,
    #[error("the image store cannot use its bucket: {0}")]
    Bucket(String),
    #[error("the request is malformed: {0}")]
    BadRequest(String),
    #[error("the request needs the store's secret, or a grant for this disk")]
    Unauthorized,
    #[error("the grant has expired")]
    GrantExpired,
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("this address does not take that method")]
    MethodNotAllowed,
    #[error("the range lies outside the disk's {0} bytes")]
    BadRange(u64),
    #[error("the upload has only {0} bytes, and must go on from there")]
    OffsetGap(u64),
    #[error("the upload was begun with another file")]
    UploadConflict,
    #[error("the upload takes no more bytes, because its import has begun")]
    UploadClosed,
    #[error("object {} is missing or damaged; storing the same image or file again repairs it", hex::encode(.0))]
    DamagedObject(falsework_disk_tree::Hash),
    #[error("another collection or a scrub is running")]
    CollectionRunning,
    #[error("nothing was collected, because the disk or tree {} is missing or damaged; a scrub tells more", hex::encode(.0))]
    IncompleteDisk(falsework_disk_tree::Hash),
    #[error("the tree lacks an object; send its objects again")]
    IncompleteTree,
    #[error(transparent)]
    Tree(falsework_files::Error),
    #[error("the image store failed: {0}")]
    Internal(String),
}

impl Refusal {
    pub fn if_too_large(bytes: u64, limit: u64) -> Result<(), Self> {
        if bytes > limit {
            Err(Self::TooLarge { bytes, limit })
        } else {
            Ok(())
        }
    }

    fn code(&self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Truncated(_) => "truncated",
            Self::Corrupt(_) => "corrupt",
            Self::ErrorPage { .. } => "error-page",
            Self::ChecksumMismatch { .. } => "checksum-mismatch",
            Self::InstallerIso => "installer-iso",
            Self::Tarball => "tarball",
            Self::Archive(_) => "archive",
            Self::Encrypted(_) => "encrypted",
            Self::ExternalReference(_) => "external-reference",
            Self::Unsupported(_) => "unsupported-format",
            Self::TooLarge { .. } | Self::Bomb(_) => "too-large",
            Self::MemoryLimit(_) => "memory-limit",
            Self::Conversion(_) => "conversion-failed",
        }
    }
}

impl Error {
    /// The HTTP status, and the code.
    pub fn kind(&self) -> (u16, &'static str) {
        match self {
            Self::Refused(refusal @ Refusal::TooLarge { .. }) => (413, refusal.code()),
            Self::Refused(refusal) => (422, refusal.code()),
            Self::InsideDisk(obstacle) => obstacle.kind(),
            Self::Busy => (503, "busy"),
            Self::TimeLimit(_) => (422, "time-limit"),
            Self::NoSpace => (507, "no-space"),
            Self::Bucket(_) => (503, "bucket-unavailable"),
            Self::BadRequest(_) => (400, "bad-request"),
            Self::Unauthorized => (401, "unauthorized"),
            Self::GrantExpired => (401, "grant-expired"),
            Self::NotFound(_) => (404, "not-found"),
            Self::MethodNotAllowed => (405, "method-not-allowed"),
            Self::BadRange(_) => (416, "bad-range"),
            Self::OffsetGap(_) => (409, "offset-gap"),
            Self::UploadConflict => (409, "upload-conflict"),
            Self::UploadClosed => (409, "upload-closed"),
            Self::CollectionRunning => (409, "collection-running"),
            Self::IncompleteDisk(_) => (409, "incomplete-disk"),
            Self::IncompleteTree => (409, "incomplete-tree"),
            Self::Tree(error) => tree_kind(error),
            Self::DamagedObject(_) => (500, "damaged-object"),
            Self::Internal(_) => (500, "internal"),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // One of ours may have crossed a reader or a file tree inside it.
        let error = match error.downcast() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::NoSpace,
            _ => Self::Internal(error.to_string()),
        }
    }
}

impl From<falsework_files::Error> for Error {
    fn from(error: falsework_files::Error) -> Self {
        match error {
            falsework_files::Error::Io(error) => error.into(),
            other => Self::Tree(other),
        }
    }
}

fn tree_kind(error: &falsework_files::Error) -> (u16, &'static str) {
    use falsework_files::Error::*;
    match error {
        NotFound(_) => (404, "no-such-file"),
        Exists(_) => (409, "exists"),
        NotADirectory(_) => (409, "not-a-directory"),
        IsADirectory(_) => (409, "is-a-directory"),
        NotEmpty(_) => (409, "not-empty"),
        Forbidden(..) | Revoked(_) => (403, "forbidden"),
        Invalid(_) => (400, "bad-request"),
        BadArchive(_) => (422, "bad-archive"),
        Damaged(_) | Io(_) => (500, "damaged-object"),
    }
}
