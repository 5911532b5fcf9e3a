//! Files on their way in: received piece by piece, imported once, and then forgotten.

mod record;
mod upload;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fs, io, thread};

use falsework_disk_tree::Hash;
use falsework_log::warning;
use parking_lot::Mutex;
use uuid::Uuid;

pub use self::record::Status;
pub use self::upload::Upload;
use crate::error::{Error, Result};
use crate::folder::{self, Folder};

/// An upload that has not changed for this long was abandoned.
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(10 * 60);

pub struct Uploads {
    folder: Arc<Folder>,
    max_bytes: u64,
    by_id: Mutex<HashMap<Uuid, Arc<Upload>>>,
}

impl Uploads {
    /// Takes up the uploads of an earlier run, and starts to remove abandoned ones.
    pub fn open(folder: Arc<Folder>, max_bytes: u64) -> io::Result<Arc<Self>> {
        let mut by_id = HashMap::new();
        for dir in folder::list(&folder.uploads)? {
            let Some(id) = dir.file_name().and_then(|name| name.to_str()?.parse().ok()) else {
                continue;
            };
            match Upload::resume(folder.clone(), id, max_bytes) {
                Ok(upload) => drop(by_id.insert(id, Arc::new(upload))),
                // It was killed while it was made or removed. Its sender starts again.
                Err(error) => {
                    warning!("upload {id} cannot be resumed, and is dropped: {error}");
                    fs::remove_dir_all(dir)?;
                }
            }
        }
        let uploads = Arc::new(Self {
            folder,
            max_bytes,
            by_id: Mutex::new(by_id),
        });
        uploads.expire();
        let weak = Arc::downgrade(&uploads);
        thread::spawn(move || Self::keep_expiring(&weak));
        Ok(uploads)
    }

    pub fn get(&self, id: Uuid) -> Result<Arc<Upload>> {
        self.by_id
            .lock()
            .get(&id)
            .cloned()
            .ok_or(Error::NotFound("upload"))
    }

    pub fn get_or_create(&self, id: Uuid) -> Result<Arc<Upload>> {
        let mut by_id = self.by_id.lock();
        if let Some(upload) = by_id.get(&id) {
            return Ok(upload.clone());
        }
        let upload = Arc::new(Upload::create(self.folder.clone(), id, self.max_bytes)?);
        by_id.insert(id, upload.clone());
        Ok(upload)
    }

    /// The disks that the present uploads have become.
    pub fn roots(&self) -> impl Iterator<Item = Hash> {
        self.all().into_iter().filter_map(|upload| upload.root())
    }

    /// Drops an upload if it exists, and stops its import.
    pub fn remove(&self, id: Uuid) -> io::Result<()> {
        // The lock is held until the files are gone, since a new upload may take the same id.
        let mut by_id = self.by_id.lock();
        by_id.remove(&id).map_or(Ok(()), |upload| upload.remove())
    }

    fn all(&self) -> Vec<Arc<Upload>> {
        self.by_id.lock().values().cloned().collect()
    }

    fn expire(&self) {
        for upload in self
            .all()
            .iter()
            .filter(|upload| upload.idle_time() > LIFETIME)
        {
            if let Err(error) = self.remove(upload.id) {
                warning!(
                    "upload {} was abandoned, but cannot be removed: {error}",
                    upload.id
                );
            }
        }
    }

    fn keep_expiring(uploads: &Weak<Self>) {
        loop {
            thread::sleep(EXPIRY_INTERVAL);
            let Some(uploads) = uploads.upgrade() else {
                return;
            };
            uploads.expire();
        }
    }
}
