//! A machine's side of its links: for each a region and a bell, and one volume with the client.
//!
//! Each boot has its own region and bell, so that no kernel inherits the trust of the last.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use falsework_link::device::bell_name;
use falsework_link::layout::REGION_BYTES;
use uuid::Uuid;

use crate::Context;
use crate::folders::Folders;
use crate::orders::{Machine, Orders};
use crate::qemu::{Options, quoted};

/// QEMU gives the machine's other devices the lowest slots.
const LAST_SLOT: u8 = 0x1e;
const REGION: &str = "region";

/// Where one boot's QEMU listens for its service's. It is short, because it is a socket's.
pub fn bell(folders: &Folders, machine: Uuid, boot: Uuid, link: Uuid) -> PathBuf {
    let name = (boot.as_u128() ^ link.as_u128()) & 0xffff_ffff_ffff;
    folders.running(machine).join(format!("{name:012x}"))
}

pub fn region(bell: &Path) -> PathBuf {
    bell.with_extension(REGION)
}

/// From the image that one of its services runs. It may not have been fetched yet.
pub fn client_volume(folders: &Folders, machine: &Machine, orders: &Orders) -> Option<PathBuf> {
    let link = machine.links.first()?;
    let service = orders.services.iter().find(|it| it.id == link.service)?;
    Some(folders.release(&service.release).join("client.img"))
}

pub fn add(
    options: &mut Options,
    folders: &Folders,
    machine: &Machine,
    boot: Uuid,
    client: Option<&Path>,
) -> io::Result<()> {
    for path in fs::read_dir(folders.running(machine.id))?
        .flatten()
        .map(|it| it.path())
    {
        if path.extension().is_some_and(|it| it == REGION) {
            let _ = (
                fs::remove_file(path.with_extension("")),
                fs::remove_file(path),
            );
        }
    }
    if let Some(volume) = client.map(quoted) {
        options
            .add(
                "-drive",
                format_args!("if=none,id=client,format=raw,readonly=on,file={volume}"),
            )
            .add("-device", "virtio-blk-pci,drive=client,serial=falsework");
    }
    if !machine.links.is_empty() {
        options.add("-device", "virtio-serial-pci,max_ports=12");
    }
    for (slot, link) in (0..=LAST_SLOT).rev().zip(&machine.links) {
        let bell = bell(folders, machine.id, boot, link.id);
        let (region, name) = (region(&bell), bell_name(slot));
        reserve(&region, REGION_BYTES)?;
        let (bell, region) = (quoted(&bell), quoted(&region));
        let memory = format!("id=region{slot},share=on,size={REGION_BYTES},mem-path={region}");
        options
            .add("-object", format_args!("memory-backend-file,{memory}"))
            .add(
                "-device",
                format_args!("ivshmem-plain,memdev=region{slot},addr={slot:x}"),
            )
            .add(
                "-chardev",
                format_args!("socket,id=bell{slot},path={bell},server=on,wait=off"),
            )
            .add(
                "-device",
                format_args!("virtserialport,chardev=bell{slot},name={name}"),
            );
    }
    Ok(())
}

/// Makes a file for shared memory, unless it exists. A page that a full tmpfs refused later would end a VM.
pub fn reserve(path: &Path, bytes: usize) -> io::Result<()> {
    let file = File::options().append(true).create(true).open(path)?;
    rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes as u64)
        .context(format_args!("cannot make {}", path.display()))
}
