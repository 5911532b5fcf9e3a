//! The NFSv3 front end (RFC 1813), with MOUNT and the port mapper on the same TCP port.
//!
//! A file handle is the mount's secret key and a node. Nothing else proves who calls.

mod arguments;
mod changes;
mod mounting;
mod queries;
mod request;
pub mod rpc;
mod wire;

use std::io::{self, BufReader, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use falsework_log::warning;

use crate::error::{Errno, Result};
use crate::host::Host;
use crate::orders::{Key, Protocol};
use crate::view::{Caller, Session};

const MAX_CONNECTIONS: usize = 512;
/// The most that one call reads or writes.
const MAX_DATA_BYTES: u32 = 1 << 20;
const MAX_REPLY_BYTES: usize = 4 << 20;
const STRANGER_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than Linux keeps an idle connection. Any client connects again when it must.
const IDLE_TIMEOUT: Duration = Duration::from_secs(400);

/// One client's connection.
pub struct Connection<'h> {
    host: &'h Host,
    peer: IpAddr,
    port: u16,
    /// New in each process, which tells a client to send its unstable writes again.
    verifier: [u8; 8],
    has_shown_key: bool,
    /// A reply is waiting that says that something is durable.
    must_sync: bool,
}

pub fn serve(host: &Arc<Host>, listener: TcpListener) {
    let (host, verifier) = (
        host.clone(),
        uuid::Uuid::new_v4().as_u64_pair().1.to_le_bytes(),
    );
    let seats = Arc::new(());
    thread::spawn(move || {
        for stream in listener.incoming() {
            let (host, seat) = (host.clone(), seats.clone());
            let started =
                stream.and_then(|stream| match Arc::strong_count(&seat) > MAX_CONNECTIONS {
                    true => Err(io::Error::other("there are too many")),
                    false => thread::Builder::new()
                        .spawn(move || (converse(&host, &stream, verifier), seat).0),
                });
            if let Err(error) = started {
                warning!("a connection was refused: {error}");
                thread::sleep(Duration::from_millis(100));
            }
        }
    });
}

/// Calls that arrive together are answered together, after one flush of the log.
fn converse(host: &Host, mut stream: &TcpStream, verifier: [u8; 8]) -> io::Result<()> {
    let (peer, port) = (
        stream.peer_addr()?.ip().to_canonical(),
        stream.local_addr()?.port(),
    );
    let mut connection = Connection::new(host, peer, port, verifier);
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(STRANGER_TIMEOUT))?;
    stream.set_write_timeout(Some(IDLE_TIMEOUT))?;
    let mut reader = BufReader::with_capacity(64 << 10, stream);
    let (mut call, mut replies) = (Vec::new(), Vec::new());
    loop {
        let was_stranger = !connection.has_shown_key;
        rpc::read_record(&mut reader, &mut call)?;
        connection.answer(&call, &mut replies)?;
        if was_stranger && connection.has_shown_key {
            stream.set_read_timeout(Some(IDLE_TIMEOUT))?;
        }
        if !rpc::holds_record(reader.buffer()) || replies.len() > MAX_REPLY_BYTES {
            if std::mem::take(&mut connection.must_sync) {
                host.log.sync();
            }
            stream.write_all(&replies)?;
            replies.clear();
        }
    }
}

impl<'h> Connection<'h> {
    pub fn new(host: &'h Host, peer: IpAddr, port: u16, verifier: [u8; 8]) -> Self {
        Self {
            host,
            peer,
            port,
            verifier,
            has_shown_key: false,
            must_sync: false,
        }
    }

    fn session(&mut self, key: &Key, caller: &Caller) -> Result<Session<'h>> {
        let view = self
            .host
            .view(key)
            .filter(|it| it.mount.protocol == Protocol::Nfs);
        let view = view.ok_or(Errno::STALE)?;
        let clients = &view.mount.clients;
        if !clients.is_empty() && !clients.iter().any(|it| it.contains(&self.peer)) {
            return Err(Errno::ACCESS.into());
        }
        self.has_shown_key = true;
        let (host, caller) = (self.host, caller.clone());
        Ok(Session { host, view, caller })
    }
}
