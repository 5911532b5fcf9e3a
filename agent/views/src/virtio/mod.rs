//! The virtio-fs front end: a vhost-user socket for each mount, to which a VM's QEMU connects.

pub mod client;
mod device;
mod fuse;
pub mod syncfs;
pub mod wire;

use std::collections::HashMap;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use falsework_log::warning;
use uuid::Uuid;
use vhost::vhost_user::Listener;

use crate::error::{Error, Result};
use crate::host::Host;
use crate::orders::{Key, Protocol};

pub struct Sockets {
    folder: PathBuf,
    /// Each thread ends once its mount's key is dropped.
    open: HashMap<Uuid, Arc<Key>>,
}

impl Sockets {
    /// Whoever may enter the folder has every such mount, so it begins as its owner's alone.
    pub fn new(folder: &Path) -> io::Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?;
        Ok(Self {
            folder: folder.canonicalize()?,
            open: HashMap::new(),
        })
    }

    pub fn path(&self, mount: Uuid) -> Option<PathBuf> {
        (self.open.contains_key(&mount)).then(|| self.folder.join(mount.to_string()))
    }

    /// Opens and closes sockets to match the host's mounts.
    pub fn follow(&mut self, host: &Arc<Host>) -> Result<()> {
        let views = host.views();
        let mounts = views.iter().map(|view| &view.mount);
        let wanted = mounts.filter(|mount| mount.protocol == Protocol::VirtioFs);
        let wanted = HashMap::<_, _>::from_iter(wanted.map(|mount| (mount.id, mount.key)));
        for (id, key) in self.open.extract_if(|id, key| wanted.get(id) != Some(key)) {
            drop(key);
            let path = self.folder.join(id.to_string());
            // This wakes its thread.
            let _ = (UnixStream::connect(&path), fs::remove_file(&path));
        }
        for (id, key) in wanted {
            if !self.open.contains_key(&id) {
                let (path, host, key) = (
                    self.folder.join(id.to_string()),
                    host.clone(),
                    Arc::new(key),
                );
                let listener = listen(&path).map_err(|it| {
                    Error::Broken(format!("cannot listen on {}: {it}", path.display()))
                })?;
                let weak = Arc::downgrade(&key);
                thread::spawn(move || serve(&host, &weak, listener));
                self.open.insert(id, key);
            }
        }
        Ok(())
    }
}

/// A listener that knew its path would remove it at its end, when it may be another's.
fn listen(path: &Path) -> io::Result<Listener> {
    let _ = fs::remove_file(path);
    Ok(std::os::unix::net::UnixListener::bind(path)?.into())
}

/// One VM at a time.
fn serve(host: &Arc<Host>, key: &Weak<Key>, mut listener: Listener) {
    while let Some(key) = key.upgrade().map(|key| *key) {
        if let Err(error) = device::serve(client::Client::new(host.clone(), key), &mut listener) {
            warning!("a virtio-fs connection ended: {error}");
            thread::sleep(Duration::from_secs(1));
        }
    }
}
