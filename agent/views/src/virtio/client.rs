//! What is known of one guest: the files that it has open, and those that it may have cached.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use falsework_files::{Number, Version};
use fuse_backend_rs::api::filesystem::{Context, OpenOptions};
use parking_lot::Mutex;

use crate::error::{Errno, Result, ensure};
use crate::host::Host;
use crate::orders::Key;
use crate::view::{Caller, Node, READ, Session, WRITE};

const PAUSE: Duration = Duration::from_millis(250);
const MAX_OPEN_FILES: usize = 1 << 20;

pub struct Client {
    pub host: Arc<Host>,
    key: Key,
    opens: Mutex<HashMap<Number, u32>>,
    /// The version of each file when it was last opened.
    cached: Mutex<HashMap<Node, Version>>,
}

impl Client {
    pub fn new(host: Arc<Host>, key: Key) -> Self {
        Self {
            host,
            key,
            opens: Mutex::default(),
            cached: Mutex::default(),
        }
    }

    /// FUSE cannot say "later", so this waits while a server is away.
    pub fn run<T>(
        &self,
        context: &Context,
        mut work: impl FnMut(&Session) -> Result<T>,
    ) -> io::Result<T> {
        loop {
            let session = Session {
                host: &self.host,
                view: self.host.view(&self.key).ok_or(Errno::STALE)?,
                caller: Caller {
                    uid: context.uid,
                    gid: context.gid,
                    groups: Vec::new(),
                    is_checked: true,
                    trust: None,
                },
            };
            match work(&session).map_err(|error| error.errno()) {
                Ok(outcome) => return Ok(outcome),
                Err(Some(errno)) => return Err(errno.into()),
                Err(None) => thread::sleep(PAUSE),
            }
        }
    }

    /// The guest keeps what it has cached of a file only if that is still the same version.
    ///
    /// `DIRECT_IO` would keep Linux from splitting an append at a page's edge. But it leaves the
    /// last page stale in the cache, where a reader in the same guest could find zeros for the new bytes.
    pub fn open_file(
        &self,
        session: &Session,
        node: Node,
        flags: u32,
    ) -> Result<(Number, OpenOptions)> {
        let wanted = match flags as i32 & libc::O_ACCMODE {
            libc::O_RDONLY => READ,
            libc::O_WRONLY => WRITE,
            _ => READ | WRITE,
        };
        let (mut opens, mut cached) = (self.opens.lock(), self.cached.lock());
        ensure(opens.len() < MAX_OPEN_FILES, Errno::NFILE)?;
        let (stat, number) = session.open(node, wanted)?;
        *opens.entry(number).or_default() += 1;
        if cached.len() >= MAX_OPEN_FILES {
            cached.clear();
        }
        let mut options = OpenOptions::empty();
        let is_same = cached.insert(node, stat.inode.version) == Some(stat.inode.version);
        options.set(OpenOptions::KEEP_CACHE, is_same);
        Ok((number, options))
    }

    pub fn close_file(&self, number: Number) {
        let mut opens = self.opens.lock();
        if let Some(count) = opens.remove(&number) {
            opens.extend((count > 1).then(|| (number, count - 1)));
            self.host.close(number);
        }
    }

    pub fn forget_file(&self, node: Node) {
        self.cached.lock().remove(&node);
    }

    /// The guest has unmounted, or has gone.
    pub fn reset(&self) {
        self.cached.lock().clear();
        for (number, count) in self.opens.lock().drain() {
            (0..count).for_each(|_| self.host.close(number));
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.reset();
    }
}
