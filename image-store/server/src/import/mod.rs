//! Turns an uploaded file into a disk in the store, or says why it is none.
//!
//! The file is verified, decompressed, converted to raw and stored, each step leaving a sparse
//! scratch file for the next. No step's memory grows with the size of the image.

mod allowance;
mod checksum;
mod codecs;
mod container;
mod convert;
mod decompress;
pub mod file_systems;
#[cfg(test)]
mod fuzz;
mod job;
mod layout;
pub mod partitions;
mod queue;
mod sniff;
pub mod source;

use std::time::Duration;

use falsework_disk_tree::{Builder, Hash, Root, Shape};
use serde::{Deserialize, Serialize};

pub use self::allowance::Allowance;
pub use self::checksum::Checksum;
use self::codecs::Compression;
use self::container::Format;
use self::job::{Job, Stage};
pub use self::job::{Monitor, Progress};
use self::layout::Layout;
pub use self::queue::{Importer, Task};
use self::source::Source;
use crate::error::{Refusal, Result};
use crate::objects::Transaction;
use crate::sparse;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The size of a file, and of the disk in it.
    pub disk_bytes: u64,
    pub time: Duration,
    /// A file may always expand to this much data. Zeros are not counted.
    pub expanded_bytes: u64,
    /// Beyond that, it may expand to this many times its size.
    pub expansion_ratio: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            disk_bytes: 2 << 40,
            time: Duration::from_secs(6 * 60 * 60),
            expanded_bytes: 64 << 30,
            expansion_ratio: 1000,
        }
    }
}

/// A disk that is now durably in the store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Imported {
    #[serde(with = "hex")]
    pub root: Hash,
    size_bytes: u64,
    export_bytes: u64,
    data_bytes: u64,
    new_stored_bytes: u64,
    format: Format,
    compression: Compression,
    #[serde(flatten)]
    layout: Layout,
}

fn import(
    mut transaction: Transaction,
    job: &Job,
    upload: Source,
    checksum: Option<&Checksum>,
) -> Result<Imported> {
    // An error page fails its checksum too, but its text tells the user more.
    sniff::refuse_text(&upload.head()?)?;
    if let Some(checksum) = checksum {
        checksum.verify(job, &upload)?;
    }

    let compression = Compression::of(&upload.head()?);
    let image = decompress::decompress(job, upload, compression)?;
    sniff::refuse_foreign(&image.head()?)?;
    let (format, size) = container::examine(job, &image)?;
    let disk = convert::to_raw(job, image, format, size)?;
    let layout = Layout::of(&disk)?;

    let (root, Root { size_bytes, .. }, data_bytes) = store(job, &disk, &mut transaction)?;
    job.check()?;
    let new_stored_bytes = transaction.commit()?;
    Ok(Imported {
        root,
        size_bytes,
        export_bytes: disk.len,
        data_bytes,
        new_stored_bytes,
        format,
        compression,
        layout,
    })
}

/// Builds the disk's tree. Also returns the size of the chunks that are not holes.
fn store(job: &Job, disk: &Source, transaction: &mut Transaction) -> Result<(Hash, Root, u64)> {
    job.begin(Stage::Storing, disk.len);
    let mut data_bytes = 0;
    let mut builder = Builder::new(Shape::default(), |object| {
        if object.level == 0 {
            data_bytes += object.bytes.len() as u64;
        }
        transaction.put(&object.hash, object.bytes)
    });
    let mut done = 0;
    while let Some(data) = sparse::next_data(&disk.file, done)?.filter(|data| data.start < disk.len)
    {
        builder.write_zeros(data.start - done)?;
        done = data.end.min(disk.len);
        disk.scan(job, data.start..done, |bytes| builder.write(bytes))?;
    }
    builder.write_zeros(disk.len - done)?;
    let (name, root) = builder.finish()?;
    Ok((name, root, data_bytes))
}

fn truncated(how: impl Into<String>) -> crate::error::Error {
    Refusal::Truncated(how.into()).into()
}

fn corrupt(how: impl Into<String>) -> crate::error::Error {
    Refusal::Corrupt(how.into()).into()
}
