//! Which program on an EFI system partition starts its OS.
//!
//! `\EFI\BOOT\BOOTX64.EFI` is often shim, which there runs its fallback program: that rewrites the
//! boot order and may reset the machine. The fallback would pick the loader that a vendor's
//! `BOOT.CSV` names, so we go straight to it.

use alloc::{format, string::String, vec::Vec};

use crate::text;

/// Where firmware looks when no boot entry names a loader.
pub const DEFAULT: &str = "\\EFI\\BOOT\\BOOTX64.EFI";
/// The largest CSV file that is read.
pub const MAX_CSV_BYTES: u64 = 64 << 10;

/// A program to start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loader {
    /// Its path on the partition.
    pub path: String,
    /// Its load options.
    pub options: String,
}

/// The files of an EFI system partition.
pub trait Partition {
    /// The names of the folders in `\EFI`.
    fn vendors(&mut self) -> Vec<String>;
    /// A file's content, unless it is absent or longer than [`MAX_CSV_BYTES`].
    fn read(&mut self, path: &str) -> Option<Vec<u8>>;
}

/// The loaders to try, best first.
pub fn candidates(partition: &mut impl Partition) -> Vec<Loader> {
    let mut loaders = Vec::new();
    for vendor in partition
        .vendors()
        .into_iter()
        .filter(|name| !name.eq_ignore_ascii_case("BOOT"))
    {
        let folder = format!("\\EFI\\{vendor}\\");
        let csv = ["BOOTX64.CSV", "BOOT.CSV"]
            .into_iter()
            .find_map(|name| partition.read(&format!("{folder}{name}")));
        // Each line is: file, label, options, description. Appending to the file may repeat its mark.
        for line in text::decode(&csv.unwrap_or_default()).split(['\r', '\n', '\0', '\u{feff}']) {
            let mut fields = line.split(',').map(str::trim);
            if let Some(file) = fields.next().filter(|file| !file.is_empty()) {
                loaders.push(Loader {
                    path: format!("{folder}{file}"),
                    options: fields.nth(1).unwrap_or("").into(),
                });
            }
        }
    }
    loaders.push(Loader {
        path: DEFAULT.into(),
        options: String::new(),
    });
    loaders
}
