//! `falsework-aoe serve` on a wire.

use std::os::unix::fs::FileExt;

use falsework_aoe_wire::Link;
use fastrand::Rng;
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use tempfile::NamedTempFile;

use crate::{ata::*, segment::*};

/// Past what 32 bits of LBA can name.
const SECTORS: u64 = (1 << 32) + 100;

fn start(options: &str) -> (Running, Port, NamedTempFile) {
    let (mut port, file) = (Port::open(CLIENT), NamedTempFile::new().unwrap());
    file.as_file().set_len(SECTORS * 512).unwrap();
    let arguments = format!("serve --interface server --shelf 7 --slot 3 {options}");
    let server = Running(falsework_aoe(&arguments).arg(file.path()).spawn().unwrap());
    assert_eq!(
        port.next()[14..30],
        [0x18, 0, 0, 7, 3, 1, 0, 0, 0, 0, 1, 0, 0, 1, 17, 0x10],
        "it announces itself"
    );
    // A veth pair keeps frames in order only if one core sends them.
    let mut core = CpuSet::new();
    core.set(sched_getcpu());
    sched_setaffinity(None, &core).unwrap();
    (server, port, file)
}

#[test]
fn a_client_finds_the_disk_and_uses_all_of_it() {
    isolated(|| {
        let (_server, mut port, file) = start("--threads 4");
        let mut query = config(0, b"");
        query[..6].fill(0xff);
        query[16..19].fill(0xff);
        assert_eq!(
            port.ask(&query)[6..24],
            [&SERVER[..], &[0x88, 0xa2, 0x18, 0, 0, 7, 3, 1, 1, 2, 3, 4]].concat()
        );

        let page = port.ask(&ata(IDENTIFY, 0, 1, &[])).split_off(DATA);
        assert_eq!(page[200..208], SECTORS.to_le_bytes());
        assert_eq!(page[120..124], 0x0fff_ffff_u32.to_le_bytes());
        assert_eq!(
            page.iter().fold(0_u8, |sum, &byte| sum.wrapping_add(byte)),
            0
        );

        // The stretches fall to different threads, and the ring wraps several times.
        let mut random = Rng::with_seed(1);
        for round in 0..40 {
            let places = (0..64).map(|place| SECTORS - 17 * (round + 1) - place * 70_000);
            let written: Vec<_> = places
                .map(|lba| (lba, noise(&mut random, 17 * 512)))
                .collect();
            for (lba, data) in &written {
                port.send(&write(*lba, data));
            }
            assert!(written.iter().all(|_| status(&port.next()) == DONE));
            for (lba, _) in &written {
                port.send(&ata(READ, *lba, 17, &[]));
            }
            let mut read: Vec<_> = written
                .iter()
                .map(|_| port.next())
                .map(|reply| (lba(&reply), reply[DATA..].to_vec()))
                .collect();
            read.sort_by_key(|&(lba, _)| std::cmp::Reverse(lba));
            assert!(read == written);

            let mut stored = vec![0; 17 * 512];
            file.as_file()
                .read_exact_at(&mut stored, written[0].0 * 512)
                .unwrap();
            assert!(stored == written[0].1);
        }
        assert_eq!(port.status(&ata(FLUSH, 0, 0, &[])), DONE);
        assert_eq!(port.status(&write(SECTORS - 1, &[1; 1024])), NO_SUCH_SECTOR);
        assert_eq!(file.as_file().metadata().unwrap().len(), SECTORS * 512);

        file.as_file().set_len(512).unwrap();
        assert_eq!(
            port.status(&ata(READ, 0, 2, &[])),
            UNREADABLE,
            "data is never invented"
        );
    });
}

#[test]
fn writes_keep_their_order_across_senders_and_stretches() {
    isolated(|| {
        let (_server, mut port, _file) = start("--threads 4");
        let mut ports: Vec<_> = (2..6)
            .map(|last| Port::open([2, 0, 0, 0, 0, last]))
            .collect();
        for round in 0..50_u8 {
            for (value, port) in (round * 4..).zip(&mut ports) {
                let mut frame = write((1 << 16) - u64::from(value % 2), &[value; 1024]);
                frame[6..12].copy_from_slice(&port.mac());
                // The command makes a write, whatever the flag says.
                frame[24] &= !(round % 2);
                port.send(&frame);
            }
            assert!(ports.iter_mut().all(|port| status(&port.next()) == DONE));
            assert_eq!(port.ask(&ata(READ, 1 << 16, 1, &[]))[DATA], round * 4 + 3);
        }
    });
}

#[test]
fn a_read_only_disk_survives_any_frame_unchanged() {
    isolated(|| {
        let (_server, mut port, file) = start("--threads 1 --read-only --allow 02-00-00-00-00-01");
        let modified = || file.as_file().metadata().unwrap().modified().unwrap();
        let (before, mut random) = (modified(), Rng::with_seed(1));
        let mut release = frame(3, &[2, 0]);
        release[20..24].copy_from_slice(b"last");
        for _ in 0..50 {
            for _ in 0..100 {
                port.send(&mangled(&mut random));
            }
            port.send(&release);
            while port.next()[20..24] != *b"last" {}
        }
        assert_eq!(port.status(&write(0, &[1; 512])), ABORTED);
        assert_eq!(port.ask(&ata(READ, 0, 1, &[]))[DATA..], [0; 512]);
        assert_eq!(modified(), before);
    });
}

#[test]
fn the_server_follows_its_interface_and_ends_with_it() {
    isolated(|| {
        let (mut server, mut port, _file) = start("--sync");
        ip("link set server down");
        ip("link set server up");
        ip("link set server mtu 1500");
        assert_eq!(
            port.next()[28],
            2,
            "it announces the sectors that now fit a frame"
        );
        assert_eq!(port.status(&write(0, &[1; 1024])), DONE);

        ip("link delete server");
        assert_eq!(
            wait_for("the server's end", || server.0.try_wait().unwrap()).code(),
            Some(1)
        );
    });
}

impl Port {
    fn status(&mut self, frame: &[u8]) -> (u8, u8) {
        status(&self.ask(frame))
    }
}
