//! One file of the log: a header, then entries.
//!
//! The header ends with how much of the file was durable a moment ago, in 64 bits.
//! An entry is its kind, its body's length in 32 bits, the body's hash, and the body. Zeros follow
//! the newest: a flush that need not record a new length takes about half the time.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use falsework_disk_tree::hash;
use falsework_files::Hash;
use falsework_log::warning;

/// The magic number, and the version of the format, that of the notes included.
const HEADER: &[u8; 10] = b"FWVLOG\r\n\x01\0";
const HEAD_BYTES: usize = 1 + 4 + size_of::<Hash>();
pub const EMPTY_BYTES: u64 = HEADER.len() as u64 + 8;
const PADDING_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Object = 1,
    Note = 2,
}

/// Where an entry's body is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub offset: u64,
    pub length: u32,
}

impl Span {
    pub fn end(self) -> u64 {
        self.offset + u64::from(self.length)
    }
}

pub enum Entry<'a> {
    Object(Hash, Span),
    Note(&'a [u8]),
}

/// What comes before an entry's body.
pub fn head(kind: Kind, name: &Hash, length: u32) -> [u8; HEAD_BYTES] {
    let mut head = [kind as u8; HEAD_BYTES];
    head[1..5].copy_from_slice(&length.to_le_bytes());
    head[5..].copy_from_slice(name);
    head
}

pub struct Segment {
    file: File,
    path: PathBuf,
    /// Where the zeros end.
    padded: AtomicU64,
}

impl Segment {
    fn new(file: File, path: PathBuf) -> Self {
        let padded = 0.into();
        Self { file, path, padded }
    }

    /// It has its header before it has its name.
    pub fn create(folder: &Path, number: u64) -> io::Result<Self> {
        let (partial, path) = (folder.join("next"), folder.join(format!("{number:016x}")));
        let mut options = OpenOptions::new();
        options.read(true).write(true).mode(0o600);
        let file = options.create(true).truncate(true).open(&partial)?;
        file.write_all_at(&[&HEADER[..], &[0; 8]].concat(), 0)?;
        file.sync_all()?;
        fs::rename(partial, &path)?;
        let named = File::open(folder).and_then(|folder| folder.sync_all());
        named.expect("the log's folder cannot be written");
        Ok(Self::new(file, path))
    }

    /// The numbers of a folder's segments, in order.
    pub fn numbers(folder: &Path) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(folder)? {
            numbers.extend(u64::from_str_radix(
                &entry?.file_name().to_string_lossy(),
                16,
            ));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Shows each entry, and returns the segment with its length.
    ///
    /// Only what was not durable can have been torn, so only there are objects checked now.
    pub fn open(
        folder: &Path,
        number: u64,
        is_last: bool,
        visit: &mut dyn FnMut(Entry) -> io::Result<()>,
    ) -> io::Result<(Self, u64)> {
        let path = folder.join(format!("{number:016x}"));
        let file = OpenOptions::new().read(true).write(true).open(&path)?;
        let bad = |what| io::Error::other(format!("{} {what}", path.display()));
        let (size, mut reader) = (file.metadata()?.len(), BufReader::new(&file));
        let (mut header, mut mark) = ([0; HEADER.len()], [0; 8]);
        if reader.read_exact(&mut header).is_err() || header != *HEADER {
            return Err(bad("is not a log that this version can read".into()));
        }
        reader.read_exact(&mut mark)?;
        let durable = if is_last {
            u64::from_le_bytes(mark)
        } else {
            size
        };
        let (mut end, mut head, mut body) = (EMPTY_BYTES, [0; HEAD_BYTES], Vec::new());
        while end + HEAD_BYTES as u64 <= size {
            reader.read_exact(&mut head)?;
            let [kind, a, b, c, d, name @ ..] = head;
            let span = Span {
                offset: end + HEAD_BYTES as u64,
                length: u32::from_le_bytes([a, b, c, d]),
            };
            let is_object = kind == Kind::Object as u8;
            if span.end() > size || !(is_object || kind == Kind::Note as u8) {
                break;
            }
            if is_object && span.end() <= durable {
                reader.seek_relative(span.length.into())?;
            } else {
                body.resize(span.length as usize, 0);
                reader.read_exact(&mut body)?;
                if hash(&body) != name {
                    break;
                }
            }
            visit(match is_object {
                true => Entry::Object(name, span),
                false => Entry::Note(&body),
            })?;
            end = span.end();
        }
        if end < durable {
            return Err(bad(format!("is damaged at byte {end}")));
        } else if end < size {
            if head != [0; HEAD_BYTES] {
                warning!("the log's last entry was cut short");
            }
            file.set_len(end)?;
        }
        // A process that was killed leaves entries that can be read, and are not yet durable.
        file.sync_data()?;
        Ok((Self::new(file, path), end))
    }

    pub fn append(&self, end: u64, kind: Kind, name: &Hash, body: &[u8]) -> io::Result<Span> {
        let length = u32::try_from(body.len()).map_err(io::Error::other)?;
        let entry = [&head(kind, name, length)[..], body].concat();
        self.file.write_all_at(&entry, end).inspect_err(|_| {
            // What was left of a guest's data could later pass for entries.
            self.trim(end);
        })?;
        let offset = end + HEAD_BYTES as u64;
        let span = Span { offset, length };
        // A flush follows a note. On a full disk it is only slower.
        if kind == Kind::Note && span.end() > self.padded.load(Relaxed) {
            let _ = self.file.write_all_at(&vec![0; PADDING_BYTES], span.end());
            (self.padded).store(span.end() + PADDING_BYTES as u64, Relaxed);
        }
        Ok(span)
    }

    /// Puts back whole entries that a crash took from the end.
    pub fn restore(&self, end: u64, entries: &[u8]) -> io::Result<()> {
        self.file.write_all_at(entries, end)
    }

    /// Drops all that follows the last entry.
    pub fn trim(&self, end: u64) {
        self.file.set_len(end).expect("the log cannot be mended");
        self.padded.store(end, Relaxed);
    }

    pub fn read(&self, span: Span) -> io::Result<Vec<u8>> {
        let mut body = vec![0; span.length as usize];
        self.file.read_exact_at(&mut body, span.offset)?;
        Ok(body)
    }

    /// After a failure nobody knows what is on the disk, and a second try may report success.
    pub fn sync(&self) {
        self.file.sync_data().expect("the log cannot be written");
    }

    /// It need not be durable itself, since an older mark is true too.
    pub fn mark(&self, durable: u64) -> io::Result<()> {
        (self.file).write_all_at(&durable.to_le_bytes(), HEADER.len() as u64)
    }

    pub fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path)
    }
}
