//! A link as a Linux guest sees it: an ivshmem device, and a virtio-serial port named for its slot.
//!
//! Both are found by what the host has set. Nothing in the region says whose it is.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::layout::{REGION_BYTES, Side};
use crate::link::Link;
use crate::memory::Mapping;

const PORTS: &str = "/sys/class/virtio-ports";
const BELL_PREFIX: &str = "falsework.link.";

/// What the host calls the bell of the region that is in this slot of the root bus.
pub fn bell_name(slot: u8) -> String {
    format!("{BELL_PREFIX}{slot}")
}

/// The slots of this guest's links.
pub fn slots() -> Vec<u8> {
    let slot = |(name, _): (String, _)| name.strip_prefix(BELL_PREFIX)?.parse().ok();
    let mut slots = Vec::from_iter(ports().filter_map(slot));
    slots.sort_unstable();
    slots
}

/// Takes one side of a link. Only one process at a time can.
pub fn link(slot: u8, side: Side) -> io::Result<Link> {
    let bell = port(&bell_name(slot))?;
    Link::new(memory(slot, REGION_BYTES)?, side, bell.into())
}

/// The memory of an ivshmem device.
pub fn memory(slot: u8, bytes: usize) -> io::Result<Mapping> {
    let device = function(slot, 0);
    let enable = device.join("enable");
    // Only a device that is enabled answers at its addresses. The kernel counts how often it was.
    if fs::read(&enable).map_err(|it| about(&enable, it))? == b"0\n" {
        fs::write(&enable, "1").map_err(|it| about(&enable, it))?;
    }
    let path = device.join("resource2");
    Mapping::of(&open(&path)?, bytes).map_err(|it| about(&path, it))
}

/// Where sysfs has a PCI function of the root bus.
pub fn function(slot: u8, number: u8) -> PathBuf {
    format!("/sys/bus/pci/devices/0000:00:{slot:02x}.{number}").into()
}

/// The virtio-serial port of this name.
pub fn port(name: &str) -> io::Result<File> {
    let missing = || io::Error::new(io::ErrorKind::NotFound, format!("no port is named {name}"));
    open(&ports().find(|port| port.0 == name).ok_or_else(missing)?.1)
}

/// Each port's name and device.
fn ports() -> impl Iterator<Item = (String, PathBuf)> {
    (fs::read_dir(PORTS).into_iter().flatten().flatten()).filter_map(|entry| {
        let name = fs::read_to_string(entry.path().join("name")).ok()?;
        Some((
            name.trim().into(),
            Path::new("/dev").join(entry.file_name()),
        ))
    })
}

fn open(path: &Path) -> io::Result<File> {
    (File::options().read(true).write(true).open(path)).map_err(|it| about(path, it))
}

fn about(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
