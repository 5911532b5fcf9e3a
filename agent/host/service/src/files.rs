//! The file service: the host manager's core, on a disk of its own.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use falsework_link::wire::control::{Brief, Seat, Status, TAIL_BYTES, TAIL_SLOT, Upstream};
use falsework_link::{Link, Sidecore, Waker, device};
use falsework_views::FileService;
use rustix::mount::{MountFlags, mount};

use crate::system::{patiently, run};
use crate::{Seats, Service};

const FOLDER: &str = "/state";

pub fn start(upstream: &Upstream, waker: Waker) -> io::Result<FileService> {
    run("modprobe -a virtio_blk crc32c_generic ext4")?;
    // A disk that fails must end the VM, and not pass for one that is read-only.
    let options = c"errors=panic,discard,noinit_itable";
    patiently(|| {
        Ok(mount(
            "/dev/vda",
            FOLDER,
            "ext4",
            MountFlags::NOATIME,
            options,
        )?)
    })
    .map_err(|error| io::Error::other(format!("its disk cannot be mounted: {error}")))?;
    // QEMU's user network, which only this VM is on.
    patiently(|| run("ip link set eth0 up"))?;
    run("ip address add 10.0.2.15/24 dev eth0")?;
    run("ip route add default via 10.0.2.2")?;
    fs::write("/etc/resolv.conf", "nameserver 10.0.2.3\n")?;
    FileService::start(
        Path::new(FOLDER),
        device::memory(TAIL_SLOT, TAIL_BYTES)?,
        upstream,
        waker,
    )
}

/// A client needs nothing but its link.
pub struct Usher;

impl crate::Usher for Usher {
    type Room = ();

    fn follow(&mut self, _: &Brief) -> io::Result<()> {
        Ok(())
    }

    fn prepare(&mut self, _: &Seat, _: Duration) -> io::Result<()> {
        Ok(())
    }
}

impl Service for FileService {
    type Room = ();

    fn follow(&mut self, _: &Sidecore, seats: Seats<()>) -> io::Result<()> {
        let seats = seats
            .into_iter()
            .map(|(seat, new)| (seat, new.map(|it| it.0)));
        self.follow(seats.collect());
        Ok(())
    }

    fn turn(&mut self, _: &Sidecore, _: &[u64]) -> Duration {
        self.turn()
    }

    fn links(&mut self) -> Vec<&mut Link> {
        self.links()
    }

    fn status(&mut self) -> Status {
        self.status()
    }
}
