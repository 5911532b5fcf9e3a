//! The link to one file service. A call waits for as long as that is away, and is then repeated.

use std::collections::HashMap;
use std::time::Duration;
use std::{fmt, io};

use falsework_link::wire::Greeting;
use falsework_link::wire::files::{
    Answer, Attributes, Call, Handle, LEASE, Node, Opening, Reply, Request, key,
};
use falsework_link::{Link, Sidecore, State, board, nonce};
use serde::de::DeserializeOwned;

use crate::say;

/// A user and a group.
pub type Who = (u32, u32);
pub const ROOT: Who = (0, 0);

pub struct Connection {
    link: Link,
    sidecore: Sidecore,
    /// The session has been greeted, and has all our mounts and open files.
    is_ready: bool,
    era: Option<u64>,
    stamp: u64,
    mounts: HashMap<String, Mounted>,
    buffer: Vec<u8>,
    pub counts: Counts,
}

#[derive(Default)]
struct Mounted {
    /// In this session, unless the service has refused it.
    number: Option<u8>,
    handles: HashMap<Handle, (Node, Opening)>,
    has_changed: bool,
    /// The service may have lost a change that it had acknowledged.
    has_lost: bool,
}

#[derive(Default)]
pub struct Counts {
    calls: u64,
    pub from_board: u64,
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{} calls, {} answers from shared memory",
            self.calls, self.from_board
        )
    }
}

impl Connection {
    pub fn new(link: Link, sidecore: Sidecore) -> Self {
        Self {
            link,
            sidecore,
            is_ready: false,
            era: None,
            stamp: nonce(),
            mounts: HashMap::new(),
            buffer: Vec::new(),
            counts: Counts::default(),
        }
    }

    /// Returns once there is a session that is like the last.
    pub fn connect(&mut self) {
        self.is_ready &= self.link.look() == State::Up;
        while !self.is_ready {
            if self.link.is_up() {
                self.is_ready = self.resume().is_some();
            } else {
                self.sidecore.wait(&mut [&mut self.link], Duration::MAX);
                self.link.look();
            }
        }
    }

    pub fn tags(&mut self) -> Vec<String> {
        match self.call(None, ROOT, Call::Tags, &[]) {
            Ok((Reply::Tags(tags), _)) => tags,
            _ => Vec::new(),
        }
    }

    pub fn mount(&mut self, tag: &str) -> io::Result<()> {
        if self.mounts.contains_key(tag) {
            return Err(io::Error::new(
                io::ErrorKind::ResourceBusy,
                "it is mounted already",
            ));
        }
        let call = Call::Mount {
            tag: tag.into(),
            is_new: true,
        };
        let (Reply::Mounted(number), _) = self.call(None, ROOT, call, &[])? else {
            return Err(errno(libc::EIO));
        };
        self.mounts.entry(tag.into()).or_default().number = Some(number);
        Ok(())
    }

    pub fn unmount(&mut self, tag: &str) {
        let handles = self
            .mounts
            .remove(tag)
            .into_iter()
            .flat_map(|it| it.handles.into_keys());
        handles.for_each(|handle| self.close(tag, handle));
    }

    /// A number for a file that is about to be opened.
    pub fn new_handle(&mut self) -> Handle {
        self.next_stamp()
    }

    /// It does not wait. If the session ends meanwhile, that closes the file too.
    pub fn close(&mut self, tag: &str, handle: Handle) {
        self.mounts
            .get_mut(tag)
            .map(|it| it.handles.remove(&handle));
        if self.is_ready {
            let request = self.request(0, ROOT, Call::Close(handle));
            self.is_ready = self.send(&request, &[]).is_some();
            self.link.flush();
        }
    }

    /// The reply, and its payload.
    pub fn call(
        &mut self,
        tag: Option<&str>,
        who: Who,
        call: Call,
        payload: &[u8],
    ) -> io::Result<(Reply, Vec<u8>)> {
        let mut request = self.request(0, who, call);
        self.counts.calls += 1;
        let (answer, payload) = loop {
            self.connect();
            if let Some(tag) = tag {
                request.mount = self.number(tag).ok_or(errno(libc::ESTALE))?;
            }
            match self.exchange(&request, payload) {
                Some(answer) => break answer,
                None => self.is_ready = false,
            }
        };
        let reply = answer.map_err(errno)?;
        if let Some(mounted) = tag.and_then(|tag| self.mounts.get_mut(tag)) {
            mounted.has_changed |= request.call.is_change();
            match (&request.call, &reply) {
                (Call::Sync(_), _) if mounted.has_lost => return Err(errno(libc::EIO)),
                (Call::Sync(_), _) => mounted.has_changed = false,
                (
                    Call::Open(_, opening)
                    | Call::Make {
                        open: Some(opening),
                        ..
                    },
                    Reply::Opened { file, .. },
                ) => {
                    mounted
                        .handles
                        .insert(opening.handle, (file.node, *opening));
                }
                _ => {}
            }
        }
        Ok((reply, payload))
    }

    /// What the board says of a file, with its serial.
    pub fn posted(&self, tag: &str, node: Node) -> Option<(u64, Attributes)> {
        let (serial, words) = board::read(self.link.region(), key(self.number(tag)?, node))?;
        Some((serial, Attributes::from_board(words)))
    }

    /// How long the kernel may believe what it is told now.
    pub fn lease(&self, tag: &str) -> Duration {
        let flags = board::flags(self.link.region());
        let flag = self
            .number(tag)
            .and_then(|number| flags.checked_shr(number.into()));
        LEASE * (flag.unwrap_or(0) & 1) as u32
    }

    fn number(&self, tag: &str) -> Option<u8> {
        self.mounts.get(tag)?.number
    }

    /// `None`, here and below, if the session has ended.
    fn resume(&mut self) -> Option<()> {
        let (Greeting::Files { era }, _) = self.receive()? else {
            self.link.cut();
            return None;
        };
        let is_new_era = self.era.replace(era).is_some_and(|old| old != era);
        for (tag, mounted) in &mut self.mounts {
            if is_new_era && mounted.has_changed {
                say!("changes to {tag} may be lost, so fsync fails until it is mounted again");
                mounted.has_lost = true;
            }
        }
        for tag in Vec::from_iter(self.mounts.keys().cloned()) {
            let request = self.request(
                0,
                ROOT,
                Call::Mount {
                    tag: tag.clone(),
                    is_new: false,
                },
            );
            let number = match self.exchange(&request, &[])?.0 {
                Ok(Reply::Mounted(number)) => Some(number),
                _ => None,
            };
            let mounted = self.mounts.get_mut(&tag)?;
            mounted.number = number;
            let Some(number) = number else { continue };
            // One that cannot be opened again is stale from now on.
            for (node, opening) in Vec::from_iter(mounted.handles.values().copied()) {
                let request = self.request(number, ROOT, Call::Open(node, opening));
                drop(self.exchange(&request, &[])?);
            }
        }
        Some(())
    }

    fn request(&mut self, mount: u8, (uid, gid): Who, call: Call) -> Request {
        let stamp = self.next_stamp();
        Request {
            stamp,
            mount,
            uid,
            gid,
            call,
        }
    }

    fn next_stamp(&mut self) -> u64 {
        self.stamp = self.stamp.wrapping_add(1);
        self.stamp
    }

    fn exchange(&mut self, request: &Request, payload: &[u8]) -> Option<(Answer, Vec<u8>)> {
        self.send(request, payload)?;
        self.receive()
    }

    fn send(&mut self, request: &Request, payload: &[u8]) -> Option<()> {
        while !self.link.send(request, payload) {
            self.wait()?;
        }
        Some(())
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Option<(T, Vec<u8>)> {
        loop {
            if let Some((message, payload)) = self.link.receive(&mut self.buffer) {
                return Some((message, payload.into()));
            }
            self.wait()?;
        }
    }

    fn wait(&mut self) -> Option<()> {
        self.link.is_up().then_some(())?;
        self.sidecore.wait(&mut [&mut self.link], Duration::MAX);
        (self.link.look() == State::Up).then_some(())
    }
}

pub fn errno(number: i32) -> io::Error {
    // The kernel takes no other number from a FUSE server.
    io::Error::from_raw_os_error(if (1..512).contains(&number) {
        number
    } else {
        libc::EIO
    })
}
