//! One mount, and what it can answer without a call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use falsework_link::wire::files::{Attributes, Call, Handle, Name, Node, Opening, Reply, Time};
use parking_lot::Mutex;

use super::connection::{Connection, ROOT, Who, errno};
use crate::about;

const REMEMBERED: usize = 1 << 16;

pub struct Mount {
    connection: Arc<Mutex<Connection>>,
    tag: String,
    /// Where names led, each with its directory's serial on the board. It holds while that does.
    names: Mutex<HashMap<Name, (u64, Option<Node>)>>,
    /// When each file had last changed, as of its last opening.
    opened: Mutex<HashMap<Node, Time>>,
}

/// What the kernel may do with its cache of a file that is being opened.
pub enum Caching {
    Keep,
    Empty,
    Bypass,
}

impl Mount {
    /// It waits a little for a view that is on its way, or for the last mount's end.
    pub fn new(connection: Arc<Mutex<Connection>>, tag: &str) -> io::Result<Self> {
        let began = Instant::now();
        loop {
            let Err(error) = connection.lock().mount(tag) else {
                break;
            };
            let (seconds, error) = match error.kind() {
                io::ErrorKind::WouldBlock => {
                    (60, io::Error::other("its service has not got it yet"))
                }
                io::ErrorKind::ResourceBusy => (2, error),
                _ => (0, error),
            };
            if began.elapsed().as_secs() >= seconds {
                return Err(about(format_args!("cannot mount {tag}"), error));
            }
            thread::sleep(Duration::from_millis(200));
        }
        Ok(Self {
            connection,
            tag: tag.into(),
            names: Mutex::default(),
            opened: Mutex::default(),
        })
    }

    pub fn exchange(&self, who: Who, call: Call, payload: &[u8]) -> io::Result<(Reply, Vec<u8>)> {
        self.connection
            .lock()
            .call(Some(&self.tag), who, call, payload)
    }

    pub fn lease(&self) -> Duration {
        self.connection.lock().lease(&self.tag)
    }

    pub fn attributes(&self, node: Node) -> io::Result<Attributes> {
        let mut connection = self.connection.lock();
        connection.connect();
        if let Some((_, file)) = connection.posted(&self.tag, node) {
            connection.counts.from_board += 1;
            return Ok(file);
        }
        file(
            connection
                .call(Some(&self.tag), ROOT, Call::Stat(node), &[])?
                .0,
        )
    }

    pub fn find(&self, name: Name) -> io::Result<Option<Attributes>> {
        let (mut connection, mut names) = (self.connection.lock(), self.names.lock());
        connection.connect();
        let serial = |connection: &Connection| Some(connection.posted(&self.tag, name.0)?.0);
        if let Some(&(then, node)) = names.get(&name) {
            let file = node.and_then(|node| connection.posted(&self.tag, node));
            if file.is_some() == node.is_some() && serial(&connection) == Some(then) {
                connection.counts.from_board += 1;
                return Ok(file.map(|it| it.1));
            }
        }
        let found = match connection
            .call(Some(&self.tag), ROOT, Call::Lookup(name.clone()), &[])?
            .0
        {
            Reply::Absent => None,
            reply => Some(file(reply)?),
        };
        // Only our own calls put anything on the board, so this serial is that of the answer.
        if let Some(serial) = serial(&connection) {
            remember(&mut names, name, (serial, found.map(|it| it.node)));
        }
        Ok(found)
    }

    /// `call` gets what to open the file as.
    pub fn open_by(
        &self,
        who: Who,
        flags: u32,
        call: impl FnOnce(Opening) -> Call,
    ) -> io::Result<(Attributes, Handle, Caching)> {
        let (handle, mode) = (
            self.connection.lock().new_handle(),
            flags as i32 & libc::O_ACCMODE,
        );
        let (reads, writes) = (mode != libc::O_WRONLY, mode != libc::O_RDONLY);
        let (reply, _) = self.exchange(
            who,
            call(Opening {
                handle,
                reads,
                writes,
            }),
            &[],
        )?;
        let Reply::Opened { file, is_labelled } = reply else {
            return Err(errno(libc::EIO));
        };
        let caching = match remember(&mut self.opened.lock(), file.node, file.ctime) {
            _ if is_labelled => Caching::Bypass,
            Some(then) if then == file.ctime => Caching::Keep,
            _ => Caching::Empty,
        };
        Ok((file, handle, caching))
    }

    pub fn close(&self, handle: Handle) {
        self.connection.lock().close(&self.tag, handle);
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        self.connection.lock().unmount(&self.tag);
    }
}

pub fn file(reply: Reply) -> io::Result<Attributes> {
    match reply {
        Reply::File(file) => Ok(file),
        _ => Err(errno(libc::EIO)),
    }
}

fn remember<K: Eq + std::hash::Hash, V>(map: &mut HashMap<K, V>, key: K, value: V) -> Option<V> {
    if map.len() >= REMEMBERED {
        map.clear();
    }
    map.insert(key, value)
}
