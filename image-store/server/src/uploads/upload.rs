//! One upload: a sparse file that only grows, and a record of how much of it is durable.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use falsework_disk_tree::Hash;
use falsework_log::{info, warning};
use parking_lot::{Mutex, MutexGuard};
use uuid::Uuid;

use super::record::{Record, Status};
use crate::error::{Error, Refusal, Result};
use crate::folder::{self, Folder};
use crate::import::{Checksum, Imported, Importer, Monitor, Task};
use crate::sparse;

const DATA: &str = "data";
const RECORD: &str = "record.json";

pub struct Upload {
    pub id: Uuid,
    dir: PathBuf,
    folder: Arc<Folder>,
    max_bytes: u64,
    state: Mutex<State>,
}

struct State {
    record: Record,
    /// The file's length, durable or not.
    written_bytes: u64,
    import: Option<Arc<Monitor>>,
    is_removed: bool,
}

impl Upload {
    pub(super) fn create(folder: Arc<Folder>, id: Uuid, max_bytes: u64) -> io::Result<Self> {
        let dir = folder.uploads.join(id.to_string());
        fs::create_dir_all(&dir)?;
        File::create(dir.join(DATA))?;
        Record::new().save(&folder, &dir.join(RECORD))?;
        folder::sync(&folder.uploads)?;
        Self::resume(folder, id, max_bytes)
    }

    pub(super) fn resume(folder: Arc<Folder>, id: Uuid, max_bytes: u64) -> io::Result<Self> {
        let dir = folder.uploads.join(id.to_string());
        let record = Record::load(&dir.join(RECORD))?;
        let state = Mutex::new(State {
            record,
            written_bytes: 0,
            import: None,
            is_removed: false,
        });
        let upload = Self {
            id,
            dir,
            folder,
            max_bytes,
            state,
        };
        upload.revert_to_record(&mut upload.state.lock())?;
        Ok(upload)
    }

    pub fn status(&self) -> Status {
        let state = self.state.lock();
        state
            .record
            .status(state.import.as_ref().map(|monitor| monitor.progress()))
    }

    /// Notes the length of the whole file, so that a short one is not taken for whole.
    pub fn declare(&self, bytes: u64) -> Result<()> {
        let mut state = self.receiving()?;
        Refusal::if_too_large(bytes, self.max_bytes)?;
        if bytes < state.written_bytes || *state.record.declared_bytes.get_or_insert(bytes) != bytes
        {
            return Err(Error::UploadConflict);
        }
        Ok(())
    }

    /// Adds bytes. Those that are here already must be the same, so a request can be repeated.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut state = self.receiving()?;
        let overlap = state
            .written_bytes
            .checked_sub(offset)
            .ok_or(Error::OffsetGap(state.written_bytes))?;
        let end = offset + bytes.len() as u64;
        Refusal::if_too_large(end, self.max_bytes)?;

        let file = self.data()?;
        let (repeated, new) = bytes.split_at(overlap.min(bytes.len() as u64) as usize);
        let mut earlier = vec![0; repeated.len()];
        file.read_exact_at(&mut earlier, offset)?;
        if earlier != repeated
            || state
                .record
                .declared_bytes
                .is_some_and(|declared| end > declared)
        {
            return Err(Error::UploadConflict);
        }
        if !new.is_empty() {
            self.folder.require_space()?;
            if let Err(error) = sparse::append(&file, state.written_bytes, new) {
                self.revert_to_record(&mut state)?;
                return Err(error.into());
            }
            state.written_bytes = end;
        }
        Ok(())
    }

    /// Makes what was written durable, and only then counts it as received.
    pub fn flush(&self) -> Result<()> {
        Ok(self.flush_locked(&mut *self.receiving()?)?)
    }

    /// The file, if all of it has come.
    pub fn whole(&self) -> Result<io::Take<File>> {
        let state = self.receiving()?;
        let (received, declared) = (state.written_bytes, state.record.declared_bytes);
        if let Some(declared) = declared.filter(|&declared| declared != received) {
            return Err(Refusal::Truncated(format!(
                "{received} of its {declared} bytes have come"
            ))
            .into());
        }
        Ok(File::open(self.dir.join(DATA))?.take(received))
    }

    /// Queues the import, unless that has been done.
    pub fn import(self: &Arc<Self>, importer: &Importer, checksum: Option<Checksum>) -> Result<()> {
        let mut state = match self.receiving() {
            Err(Error::UploadClosed) => return Ok(()),
            other => other?,
        };
        self.flush_locked(&mut state)?;
        let file = File::open(self.dir.join(DATA))?;
        let upload = self.clone();
        importer.queue(Task {
            file,
            declared_bytes: state.record.declared_bytes,
            checksum,
            monitor: state.import.insert(Arc::default()).clone(),
            finish: Box::new(move |outcome| upload.finish(outcome)),
        });
        Ok(())
    }

    pub(super) fn root(&self) -> Option<Hash> {
        Some(self.state.lock().record.result.as_ref()?.root)
    }

    /// How long nothing has happened to it.
    pub(super) fn idle_time(&self) -> Duration {
        let state = self.state.lock();
        let changed = fs::metadata(self.dir.join(RECORD)).and_then(|record| record.modified());
        match changed {
            Ok(changed) if state.import.is_none() => changed.elapsed().unwrap_or_default(),
            _ => Duration::ZERO,
        }
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        let mut state = self.state.lock();
        state.is_removed = true;
        if let Some(monitor) = &state.import {
            monitor.cancel();
        }
        fs::remove_dir_all(&self.dir)
    }

    fn finish(&self, outcome: Result<Imported>) {
        let mut state = self.state.lock();
        state.import = None;
        if state.is_removed {
            return;
        }
        match outcome {
            Ok(imported) => {
                info!(
                    "upload {} is imported as {}",
                    self.id,
                    hex::encode(imported.root)
                );
                state.record.result = Some(imported);
            }
            Err(error) => {
                warning!("upload {} failed: {error}", self.id);
                state.record.error = Some(error.into());
            }
        }
        // The file goes even if the record cannot be saved: the disk may be full.
        let saved = state.record.save(&self.folder, &self.dir.join(RECORD));
        if let Err(error) = saved.and(self.revert_to_record(&mut state)) {
            warning!(
                "upload {} will be forgotten at the next start: {error}",
                self.id
            );
        }
    }

    fn flush_locked(&self, state: &mut State) -> io::Result<()> {
        let mut record = state.record.clone();
        record.received_bytes = state.written_bytes;
        // After a failed sync the kernel may have dropped the bytes, and will not say so twice.
        if let Err(error) = self.data()?.sync_all() {
            self.revert_to_record(state)?;
            return Err(error);
        }
        record.save(&self.folder, &self.dir.join(RECORD))?;
        state.record = record;
        Ok(())
    }

    /// Drops what the record does not vouch for. In a sparse file, lost bytes would pass for zeros.
    fn revert_to_record(&self, state: &mut State) -> io::Result<()> {
        state.written_bytes = state.record.received_bytes;
        if state.record.is_finished() {
            return match fs::remove_file(self.dir.join(DATA)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                other => other,
            };
        }
        let file = self.data()?;
        if file.metadata()?.len() < state.written_bytes {
            return Err(io::Error::other("its file is shorter than its record says"));
        }
        file.set_len(state.written_bytes)
    }

    fn receiving(&self) -> Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        if state.is_removed {
            return Err(Error::NotFound("upload"));
        }
        if state.import.is_some() || state.record.is_finished() {
            return Err(Error::UploadClosed);
        }
        Ok(state)
    }

    fn data(&self) -> io::Result<File> {
        File::options()
            .read(true)
            .write(true)
            .open(self.dir.join(DATA))
    }
}
