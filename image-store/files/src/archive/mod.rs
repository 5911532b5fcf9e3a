//! Tar archives and OCI image layouts, into a tree and out of it.

mod members;
mod oci;
mod pack;
mod pax;
mod unpack;

use std::io::{self, Read};

use self::unpack::{Ending, unpack};
use crate::graft::{Graft, Others};
use crate::{Error, Path, Result, Source, Tree, Visit};

/// Undoes whatever compression a stream has.
pub trait Decompress {
    /// A stream that has none comes back as it is.
    fn decompress<'r>(&'r self, input: Box<dyn Read + 'r>) -> io::Result<Box<dyn Read + 'r>>;
}

impl Visit<'_> {
    /// Unpacks a tar archive into a directory. With `replace`, nothing else stays there.
    pub fn import_tar(&mut self, path: &Path, tar: &mut dyn Read, replace: bool) -> Result<()> {
        let unpacked = unpack(self.tree.map.objects.clone(), tar, Ending::Marked)?;
        self.import(path, &unpacked, replace)
    }

    /// Does the same with the image in a tar archive of an OCI layout. Its blobs go to `scratch`.
    pub fn import_oci(
        &mut self,
        path: &Path,
        tar: &mut dyn Read,
        replace: bool,
        scratch: Source,
        layers: &dyn Decompress,
    ) -> Result<()> {
        let layout = unpack(scratch, tar, Ending::Marked)?;
        let image = oci::flatten(&layout, self.tree.map.objects.clone(), layers)?;
        self.import(path, &image, replace)
    }

    fn import(&mut self, path: &Path, unpacked: &Tree, replace: bool) -> Result<()> {
        let others = if replace {
            Others::Removed
        } else {
            Others::Kept
        };
        let directory = self.make_directory(path)?;
        Graft::onto(self, &directory, unpacked, others)
    }
}

fn refuse<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::BadArchive(cause.into()))
}
