//! A VM's disk: a base in the store, perhaps a sealed layer on its way there, and the top layer.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::base::Base;
use super::layer::Layer;
use super::objects::Objects;
use super::profiles::Recording;
use super::{CHUNK_BYTES, Error, Result};
use crate::documents;
use crate::orders::{self, RootName};

const RECORD: &str = "volume.json";

/// Replacing it is the one step that changes which files make up the volume.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Record {
    pub base: RootName,
    pub size_bytes: u64,
    /// The number of the top layer. A sealed one has the number before.
    top: u64,
    /// The last seal that was made.
    pub sealed: u64,
    /// Until that seal has landed.
    pub pending: Option<Pending>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Pending {
    size_bytes: u64,
    /// Its name, and the attempt in which its objects were sent.
    pub sent: Option<(RootName, u64)>,
}

pub struct Volume {
    folder: PathBuf,
    boot: Uuid,
    objects: Arc<Objects>,
    /// A request holds it from start to end, so it falls wholly before or after a seal.
    stack: RwLock<Stack>,
    /// Keeps two first writes to one chunk from each copying it up.
    chunk_locks: [Mutex<()>; 64],
    pub recording: Recording,
}

struct Stack {
    record: Record,
    top: Layer,
    sealed: Option<Arc<Layer>>,
    /// Only the newest connection is served, so that a late request of an old one changes nothing.
    session: u64,
    is_closed: bool,
}

/// One connection's use of a volume.
pub struct Session {
    volume: Arc<Volume>,
    number: u64,
    pub size_bytes: u64,
}

impl Volume {
    /// It is closed until it is told otherwise.
    pub fn open(
        folder: PathBuf,
        boot: Uuid,
        objects: Arc<Objects>,
        order: &orders::Volume,
    ) -> io::Result<Self> {
        let path = folder.join(RECORD);
        let is_blank = order.is_new && !path.try_exists()?;
        if is_blank {
            Layer::create(&folder, 0)?;
            let record = Record {
                base: order.root,
                size_bytes: order.size_bytes,
                top: 0,
                sealed: 0,
                pending: None,
            };
            documents::store(&path, documents::text(&record).as_bytes())?;
        }
        let record: Record = documents::read(&path)?;
        let sealed = (record.pending).map(|_| Layer::open(&folder, record.top - 1, boot));
        if sealed.is_none() && record.top > 0 {
            Layer::remove(&folder, record.top - 1);
        }
        let stack = Stack {
            record,
            top: Layer::open(&folder, record.top, boot)?,
            sealed: sealed.transpose()?.map(Arc::new),
            session: 0,
            is_closed: true,
        };
        Ok(Self {
            folder,
            boot,
            objects,
            stack: RwLock::new(stack),
            chunk_locks: [const { Mutex::new(()) }; _],
            recording: Recording::new(is_blank),
        })
    }

    /// Ends the session before, and gives none while the volume is closed.
    pub fn attach(self: &Arc<Self>) -> Option<Session> {
        let mut stack = self.stack.write();
        stack.session += 1;
        (!stack.is_closed).then(|| Session {
            volume: self.clone(),
            number: stack.session,
            size_bytes: stack.record.size_bytes,
        })
    }

    /// With what has been written since the last seal.
    pub fn standing(&self) -> (Record, u64) {
        let stack = self.stack.read();
        (stack.record, stack.top.bytes())
    }

    pub fn set_closed(&self, is_closed: bool) {
        if self.stack.read().is_closed != is_closed {
            let mut stack = self.stack.write();
            stack.is_closed = is_closed;
            stack.session += 1;
        }
    }

    /// Does all that the order asks, short of sending a seal. Only one thread may call it.
    pub fn follow(&self, order: &orders::Volume) -> Result<()> {
        self.set_closed(order.is_closed);
        let record = self.stack.read().record;
        if order.size_bytes > record.size_bytes {
            self.amend(&mut self.stack.write(), |it| {
                it.size_bytes = order.size_bytes
            })?;
        }
        match record.pending.map(|pending| pending.sent) {
            Some(Some((root, _))) if order.landed == record.sealed && order.root == root => {
                self.rebase(root)
            }
            None if order.seal > record.sealed => self.seal(order.seal),
            _ => Ok(()),
        }
    }

    /// Sends the sealed layer to the store, unless that was done in this attempt.
    pub fn send(&self, attempt: u64) -> Result<()> {
        let stack = self.stack.read();
        let (base, layer) = (stack.record.base, stack.sealed.clone());
        let is_due = |it: &Pending| it.sent.is_none_or(|(_, last)| last != attempt);
        let (Some(pending), Some(layer)) = (stack.record.pending.filter(is_due), layer) else {
            return Ok(());
        };
        drop(stack);
        let root = Base::open(&self.objects, &base.0)?.extend(&layer, pending.size_bytes)?;
        let sent = Some((RootName(root), attempt));
        self.amend(&mut self.stack.write(), |record| {
            record.pending = Some(Pending { sent, ..pending });
        })
    }

    fn seal(&self, number: u64) -> Result<()> {
        let next = self.stack.read().record.top + 1;
        Layer::create(&self.folder, next)?;
        let top = Layer::open(&self.folder, next, self.boot)?;
        // Most of it is synced before the guest has to wait.
        self.stack.read().top.sync()?;
        let mut stack = self.stack.write();
        stack.top.sync()?;
        self.amend(&mut stack, |record| {
            (record.top, record.sealed) = (next, number);
            let (size_bytes, sent) = (record.size_bytes, None);
            record.pending = Some(Pending { size_bytes, sent });
        })?;
        stack.sealed = Some(Arc::new(std::mem::replace(&mut stack.top, top)));
        Ok(())
    }

    fn rebase(&self, root: RootName) -> Result<()> {
        let mut stack = self.stack.write();
        self.amend(&mut stack, |record| {
            (record.base, record.pending) = (root, None)
        })?;
        stack.sealed = None;
        Layer::remove(&self.folder, stack.record.top - 1);
        Ok(())
    }

    fn amend(&self, stack: &mut Stack, change: impl FnOnce(&mut Record)) -> Result<()> {
        let (mut record, path) = (stack.record, self.folder.join(RECORD));
        change(&mut record);
        let text = documents::text(&record);
        if let Err(error) = documents::store(&path, text.as_bytes()) {
            // It may have been replaced all the same, and then only a new start can tell how things stand.
            let is_old = |it: String| it == documents::text(&stack.record);
            assert!(
                std::fs::read_to_string(&path).is_ok_and(is_old) || !path.exists(),
                "{error}"
            );
            return Err(error.into());
        }
        stack.record = record;
        Ok(())
    }

    /// A chunk as it is beneath the top layer.
    fn beneath(&self, stack: &Stack, chunk: u64) -> Result<Vec<u8>> {
        let Some(sealed) = stack.sealed.as_ref().filter(|layer| layer.has(chunk)) else {
            self.recording.note(chunk);
            return Base::open(&self.objects, &stack.record.base.0)?.chunk(chunk);
        };
        let mut bytes = vec![0; CHUNK_BYTES as usize];
        sealed.read(chunk * CHUNK_BYTES, &mut bytes)?;
        Ok(bytes)
    }

    fn put(&self, stack: &Stack, chunk: u64, within: usize, bytes: &[u8]) -> Result<()> {
        let _alone = self.chunk_locks[chunk as usize % self.chunk_locks.len()].lock();
        if bytes.len() == CHUNK_BYTES as usize || stack.top.has(chunk) {
            return Ok(stack
                .top
                .write(chunk * CHUNK_BYTES + within as u64, bytes)?);
        }
        let mut whole = self.beneath(stack, chunk)?;
        whole[within..][..bytes.len()].copy_from_slice(bytes);
        Ok(stack.top.write(chunk * CHUNK_BYTES, &whole)?)
    }
}

/// The caller keeps each request within `size_bytes`. One that has failed may be repeated.
impl Session {
    pub fn is_current(&self) -> bool {
        self.stack().is_ok()
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let stack = self.stack()?;
        for (chunk, within, part) in pieces(offset, buffer.len()) {
            let part = &mut buffer[part];
            if stack.top.has(chunk) {
                stack.top.read(chunk * CHUNK_BYTES + within as u64, part)?;
            } else {
                part.copy_from_slice(&self.volume.beneath(&stack, chunk)?[within..][..part.len()]);
            }
        }
        Ok(())
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let stack = self.stack()?;
        pieces(offset, bytes.len()).try_for_each(|(chunk, within, part)| {
            self.volume.put(&stack, chunk, within, &bytes[part])
        })
    }

    pub fn zero(&self, offset: u64, length: usize) -> Result<()> {
        let stack = self.stack()?;
        for (chunk, within, part) in pieces(offset, length) {
            if part.len() == CHUNK_BYTES as usize {
                stack.top.zero(chunk)?;
            } else {
                self.volume
                    .put(&stack, chunk, within, &vec![0; part.len()])?;
            }
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        Ok(self.stack()?.top.sync()?)
    }

    fn stack(&self) -> Result<RwLockReadGuard<'_, Stack>> {
        let stack = self.volume.stack.read();
        (stack.session == self.number)
            .then_some(stack)
            .ok_or(Error::Ended)
    }
}

/// Each chunk that a request touches, where it begins in there, and which of its bytes those are.
fn pieces(offset: u64, length: usize) -> impl Iterator<Item = (u64, usize, Range<usize>)> {
    let end = offset + length as u64;
    (offset / CHUNK_BYTES..end.div_ceil(CHUNK_BYTES)).map(move |chunk| {
        let (first, past) = (
            offset.max(chunk * CHUNK_BYTES),
            end.min((chunk + 1) * CHUNK_BYTES),
        );
        let part = (first - offset) as usize..(past - offset) as usize;
        (chunk, (first % CHUNK_BYTES) as usize, part)
    })
}
