//! FUSE as bytes in a queue.

use std::io::{self, Read};
use std::sync::Arc;
use std::thread;

use fuse_backend_rs::api::filesystem::{Context, FileSystem, ZeroCopyReader};
use fuse_backend_rs::file_traits::FileReadWriteVolatile;

use super::cloud::Cloud;
use super::rig::{KEY, Rig};
use crate::orders::Keep;
use crate::view::{MAX_FILE_BYTES, Node};
use crate::virtio::client::Client;
use crate::virtio::syncfs;

const APPEND: i32 = libc::O_WRONLY | libc::O_APPEND;

struct Payload<'p>(&'p [u8]);

impl Read for Payload<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl ZeroCopyReader for Payload<'_> {
    fn read_to(
        &mut self,
        _: &mut dyn FileReadWriteVolatile,
        _: usize,
        _: u64,
    ) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// At the offset 0, where a guest that has seen only the empty file takes its end to be.
fn write(guest: &Client, node: Node, text: &str, flags: i32, is_writeback: bool) -> io::Result<()> {
    let (who, from) = (&Context::default(), &mut Payload(text.as_bytes()));
    let (size, flags) = (text.len() as u32, flags as u32);
    let written = guest.write(who, node, 0, from, size, 0, None, is_writeback, flags, 0)?;
    assert_eq!(written, text.len());
    Ok(())
}

#[test]
fn guests_that_append_at_once_lose_no_line() {
    let cloud = Arc::new(Cloud::default());
    let rig = Rig::whole(&cloud, cloud.add(Keep::Branch));
    let node = rig.put("/log", "").unwrap();
    let lines = |name| (0..100).map(move |number| format!("{name} {number}\n"));

    thread::scope(|scope| {
        for name in ["one", "two"] {
            let guest = Client::new(rig.host.clone(), KEY);
            let append = move |line: String| write(&guest, node, &line, APPEND, false).unwrap();
            scope.spawn(move || lines(name).for_each(append));
        }
    });

    let log = rig.read(node).unwrap();
    for name in ["one", "two"] {
        let own = log.split_inclusive('\n').filter(|it| it.starts_with(name));
        assert_eq!(String::from_iter(own), String::from_iter(lines(name)));
    }
}

#[test]
fn only_an_append_goes_to_the_end_and_it_keeps_to_the_limit() {
    let cloud = Arc::new(Cloud::default());
    let rig = Rig::whole(&cloud, cloud.add(Keep::Branch));
    let node = rig.put("/file", "...").unwrap();
    let guest = Client::new(rig.host.clone(), KEY);

    write(&guest, node, "ab", libc::O_WRONLY, false).unwrap();
    write(&guest, node, "c", APPEND, true).unwrap();
    write(&guest, node, "d", APPEND, false).unwrap();
    assert_eq!(rig.read(node).unwrap(), "cb.d");

    rig.resize(node, MAX_FILE_BYTES).unwrap();
    let refusal = write(&guest, node, "e", APPEND, false).unwrap_err();
    assert_eq!(refusal.raw_os_error(), Some(libc::EFBIG));
}

#[test]
fn a_guests_sync_makes_its_writes_durable() {
    let cloud = Arc::new(Cloud::default());
    let rig = Rig::whole(&cloud, cloud.add(Keep::Branch));
    let header = |length: u32, code: u32| [length, code, 7, 9].map(u32::to_le_bytes).concat();
    let (log, mut reply) = (&rig.host.log, Vec::new());
    rig.put("/file", "work").unwrap();

    assert_eq!(syncfs::answer(log, &header(56, 3)[..], &mut reply), None);
    assert!(!log.is_durable());
    assert_eq!(
        syncfs::answer(log, &header(48, 50)[..], &mut reply),
        Some(16)
    );
    assert!(log.is_durable());
    assert_eq!(reply, header(16, 0));
}
