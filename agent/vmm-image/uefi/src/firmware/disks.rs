//! Disks, through firmware's own drivers.

use alloc::{boxed::Box, string::String, vec::Vec};
use core::time::Duration;

use falsework_orders::EraseMethod;
use falsework_vmm_devices::{ata::Identity, ide, printable};
use falsework_vmm_disk::{BlockDevice, DiskError, Geometry};
use falsework_vmm_preboot::{
    erase::{Erasable, erase_ata, erase_nvme},
    nvme::NvmeIdentity,
};
use uefi::{
    Handle, boot,
    proto::{
        device_path::{DevicePath, DevicePathNodeEnum},
        media::{
            block::BlockIO,
            disk_info::{DiskInfo, DiskInfoInterface},
        },
    },
};

use super::{
    Shared, handles,
    pass_through::{AtaDevice, NvmeNamespace},
    path_text,
    pci::Function,
    protocol,
};

/// In a SATA path: the drive is not behind a port multiplier. Firmware spells it in two ways.
const DIRECT: [u16; 2] = [0xffff, 0x8000];
const SMALLEST_SECTOR: u32 = 512;

/// What kind of drive it is, and what it says about itself.
pub enum Drive {
    Ata(Box<Identity>),
    Nvme(NvmeIdentity),
    Other { model: String },
}

/// A fixed disk.
pub struct Disk {
    pub handle: Handle,
    pub path: String,
    pub drive: Drive,
    pub controller: Option<Function>,
    /// The SATA port that it is plugged straight into.
    pub port: Option<usize>,
    pub ide_seat: Option<ide::Seat>,
    /// Its number on an NVMe controller.
    pub namespace: Option<u32>,
    device_path: Shared<DevicePath>,
    blocks: Shared<BlockIO>,
}

/// How to find a disk again.
#[derive(Clone, Copy)]
pub enum Whereabouts {
    Handle(Handle),
    /// Firmware's driver has been stopped, and the disk's handle went with it.
    Namespace {
        controller: Handle,
        id: u32,
    },
}

impl Whereabouts {
    pub fn find(self) -> Option<Handle> {
        let (controller, id) = match self {
            Self::Handle(handle) => return Some(handle),
            Self::Namespace { controller, id } => (controller, id),
        };
        boot::connect_controller(controller, &[], None, true).ok()?;
        handles::<BlockIO>().into_iter().find(|&handle| {
            protocol::<DevicePath>(handle).is_some_and(|path| {
                namespace_in(&path) == Some(id)
                    && Function::above(&path).is_some_and(|above| above.handle == controller)
            })
        })
    }
}

/// The namespace that a path ends in. A partition's goes on from there.
fn namespace_in(path: &DevicePath) -> Option<u32> {
    match path.node_iter().last()?.as_enum() {
        Ok(DevicePathNodeEnum::MessagingNvmeNamespace(node)) => Some(node.namespace_identifier()),
        _ => None,
    }
}

fn ide_seat_in(path: &DevicePath) -> Option<ide::Seat> {
    match path.node_iter().last()?.as_enum() {
        Ok(DevicePathNodeEnum::MessagingAtapi(node)) => Some(ide::Seat {
            is_secondary: node.primary_secondary().0 != 0,
            is_device_1: node.master_slave().0 != 0,
        }),
        _ => None,
    }
}

/// Drivers want aligned buffers, so every transfer is made through these.
#[derive(Clone)]
#[repr(C, align(4096))]
struct Page([u8; 4096]);

impl Disk {
    pub fn all() -> Vec<Self> {
        handles::<BlockIO>()
            .into_iter()
            .filter_map(Self::on)
            .collect()
    }

    fn on(handle: Handle) -> Option<Self> {
        let (blocks, device_path) = (
            protocol::<BlockIO>(handle)?,
            protocol::<DevicePath>(handle)?,
        );
        let media = blocks.media();
        if media.is_logical_partition() || media.is_removable_media() || !media.is_media_present() {
            return None;
        }
        // iPXE puts a dummy device with one-byte blocks on its NIC, to carry its file system.
        if media.block_size() < SMALLEST_SECTOR {
            return None;
        }
        let port = device_path
            .node_iter()
            .find_map(|node| match node.as_enum() {
                Ok(DevicePathNodeEnum::MessagingSata(sata)) => DIRECT
                    .contains(&sata.port_multiplier_port_number())
                    .then(|| sata.hba_port_number().into()),
                _ => None,
            });
        Some(Self {
            handle,
            path: path_text(&device_path),
            drive: identify(handle, &device_path),
            controller: Function::above(&device_path),
            port,
            ide_seat: ide_seat_in(&device_path),
            namespace: namespace_in(&device_path),
            device_path,
            blocks,
        })
    }

    pub fn serial(&self) -> String {
        match &self.drive {
            Drive::Ata(drive) => drive.serial(),
            Drive::Nvme(drive) => drive.serial(),
            Drive::Other { .. } => String::new(),
        }
    }

    /// How many I/O queue pairs its controller has, if that is NVMe.
    pub fn queue_pairs(&self) -> u32 {
        NvmeNamespace::at(&self.device_path).map_or(0, |mut at| at.queue_pairs())
    }

    /// Runs `transfer` on an aligned buffer of `length` bytes, with the media's id and the sector.
    fn transfer(
        &mut self,
        offset: u64,
        length: usize,
        transfer: impl FnOnce(&mut BlockIO, u32, u64, &mut [u8]) -> uefi::Result,
    ) -> Result<(), DiskError> {
        let mut pages = alloc::vec![Page([0; _]); length.div_ceil(size_of::<Page>())];
        // SAFETY: pages are plain bytes with no padding, and there are enough of them.
        let buffer = unsafe { core::slice::from_raw_parts_mut(pages.as_mut_ptr().cast(), length) };
        let media = self.blocks.media();
        let (id, sector) = (media.media_id(), offset / u64::from(media.block_size()));
        transfer(&mut self.blocks, id, sector, buffer).map_err(|_| DiskError)
    }
}

fn identify(handle: Handle, path: &DevicePath) -> Drive {
    if let Some(drive) = NvmeNamespace::at(path).and_then(|mut at| NvmeIdentity::read(&mut at).ok())
    {
        return Drive::Nvme(drive);
    }
    let mut answer = [0; 512];
    if let Some(info) = protocol::<DiskInfo>(handle) {
        let is_ata = matches!(
            info.interface(),
            DiskInfoInterface::AHCI | DiskInfoInterface::IDE
        );
        if is_ata && info.identify(&mut answer).is_ok() {
            return Drive::Ata(Box::new(Identity::new(&answer)));
        }
        // Without an answer the model stays empty.
        let _ = info.inquiry(&mut answer);
    }
    // SCSI's vendor and product fields.
    Drive::Other {
        model: printable(answer[8..32].iter().copied()),
    }
}

impl BlockDevice for Disk {
    fn geometry(&self) -> Geometry {
        let media = self.blocks.media();
        Geometry {
            size_bytes: (media.last_block() + 1) * u64::from(media.block_size()),
            sector_size: media.block_size(),
        }
    }

    fn read(&mut self, offset: u64, into: &mut [u8]) -> Result<(), DiskError> {
        self.transfer(offset, into.len(), |blocks, id, sector, buffer| {
            blocks
                .read_blocks(id, sector, buffer)
                .map(|()| into.copy_from_slice(buffer))
        })
    }

    fn write(&mut self, offset: u64, data: &[u8]) -> Result<(), DiskError> {
        self.transfer(offset, data.len(), |blocks, id, sector, buffer| {
            buffer.copy_from_slice(data);
            blocks.write_blocks(id, sector, buffer)
        })
    }

    fn flush(&mut self) -> Result<(), DiskError> {
        self.blocks.flush_blocks().map_err(|_| DiskError)?;
        // EDK II's ATA driver answers a flush without sending one to the drive.
        match (&self.drive, AtaDevice::at(&self.device_path)) {
            (Drive::Ata(drive), Some(mut device)) if drive.has_lba48() => device.flush(),
            _ => Ok(()),
        }
    }
}

impl Erasable for Disk {
    fn erase_itself(&mut self, pause: &mut dyn FnMut(Duration)) -> Option<EraseMethod> {
        let path = &self.device_path;
        match &self.drive {
            Drive::Ata(drive) => erase_ata(&mut AtaDevice::at(path)?, drive, pause),
            Drive::Nvme(drive) => erase_nvme(&mut NvmeNamespace::at(path)?, drive, pause),
            Drive::Other { .. } => None,
        }
    }
}
