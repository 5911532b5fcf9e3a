//! Which parts of a node the VMM can use, and how, or why not.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use falsework_vmm_devices::{ahci, e1000e, ide, nvme, virtio_net};
use falsework_vmm_disk::BlockDevice;
use uefi::{Guid, guid};

use crate::{
    cpu::instructions::port_read,
    firmware::{
        self,
        disks::{Disk, Drive},
        network::Card,
        pci::Function,
        processors,
    },
    launch,
    machine::{Attachment, cpus::MAX_APIC_ID},
};

/// EDK II installs this when it has turned an IOMMU on to keep devices out of memory.
const DMA_PROTECTION: Guid = guid!("4e939de9-d948-4b0f-88ed-e6e1ce517c1e");

/// The APIC id of each CPU, or why the VMM cannot run on them.
pub fn usable_cpus() -> Result<Vec<u32>, String> {
    launch::check()?;
    if firmware::offers(&DMA_PROTECTION) {
        return Err(
            "firmware has turned the IOMMU on: turn its pre-boot DMA protection off".into(),
        );
    }
    let ids = processors::apic_ids().ok_or("firmware does not list the CPUs")?;
    match ids.iter().find(|&&id| id > MAX_APIC_ID) {
        Some(id) => Err(format!(
            "a CPU has the APIC id {id}, and the VMM knows ids up to {MAX_APIC_ID}"
        )),
        None => Ok(ids),
    }
}

/// How the VMM reaches a disk on its controller.
pub enum DiskAccess {
    Ahci { port: usize, write_cache: bool },
    Ide { seat: ide::Seat, write_cache: bool },
    Nvme(nvme::Drive),
}

/// Which of the VMM's drivers serves a card.
#[derive(Clone, Copy)]
pub enum CardModel {
    E1000e(e1000e::Model),
    Virtio(virtio_net::Windows),
}

impl CardModel {
    /// How much of its BAR the driver uses.
    pub fn register_bytes(self) -> u64 {
        match self {
            Self::E1000e(_) => e1000e::BAR_BYTES,
            Self::Virtio(windows) => windows.end,
        }
    }
}

/// A disk's controller and the way to it, or why the VMM cannot stream onto it. `all` may include the disk itself.
pub fn usable_disk(disk: &Disk, all: &[Disk]) -> Result<(Attachment, DiskAccess), String> {
    let controller = disk
        .controller
        .as_ref()
        .ok_or("the disk is not on a PCI controller")?;
    match (controller.class(), &disk.drive) {
        (ahci::PCI_CLASS, Drive::Ata(drive)) if drive.has_lba48() => {
            let access = DiskAccess::Ahci {
                port: disk.port.ok_or("the disk is behind a port multiplier")?,
                write_cache: drive.is_write_cache_on(),
            };
            Ok((attachment(controller, ahci::BAR)?, access))
        }
        (class, Drive::Ata(drive)) if class >> 8 == ide::PCI_CLASS && drive.has_lba48() => {
            let seat = disk
                .ide_seat
                .ok_or("firmware does not drive the disk as IDE")?;
            let attachment = attachment(controller, ide::BAR)?;
            let status_port = attachment.registers as u16 + ide::MASTER_STATUS;
            let traits = ide::Traits {
                pci_id: controller.id(),
                interface: class as u8,
                has_links: controller.bar(ide::LINK_BAR) != 0,
                // SAFETY: reading the bus master's status changes nothing.
                master_status: unsafe { port_read(status_port, 1) } as u8,
            };
            seat.check(traits, drive)?;
            let write_cache = drive.is_write_cache_on();
            let access = DiskAccess::Ide { seat, write_cache };
            Ok((attachment, access))
        }
        (class, _) if class == ahci::PCI_CLASS || class >> 8 == ide::PCI_CLASS => {
            Err("the disk does not take 48-bit ATA commands".into())
        }
        (nvme::PCI_CLASS, Drive::Nvme(drive)) => {
            let attachment = attachment(controller, nvme::BAR)?;
            nvme::check(
                controller.id(),
                attachment.first_register(),
                disk.queue_pairs(),
            )
            .map_err(|why| why.to_string())?;
            let on_controller = |other: &&Disk| {
                (other.controller.as_ref()).is_some_and(|it| it.handle == controller.handle)
                    && other.handle != disk.handle
            };
            let neighbours = all.iter().filter(on_controller).filter_map(namespace);
            let drive = nvme::Drive {
                disk: namespace(disk).ok_or("the NVMe namespace is formatted with metadata")?,
                neighbours: neighbours.collect(),
                max_transfer_bytes: drive.max_transfer_bytes(),
                has_write_cache: drive.has_write_cache(),
                rests_in_reset: nvme::rests_in_reset(controller.id()),
            };
            Ok((attachment, DiskAccess::Nvme(drive)))
        }
        (nvme::PCI_CLASS, _) => Err("firmware cannot identify the NVMe drive".into()),
        _ => Err(format!(
            "the disk controller {controller} is neither AHCI nor NVMe nor IDE"
        )),
    }
}

fn namespace(disk: &Disk) -> Option<nvme::Namespace> {
    let is_plain = matches!(&disk.drive, Drive::Nvme(drive) if !drive.has_metadata());
    Some(nvme::Namespace {
        id: disk.namespace.filter(|_| is_plain)?,
        geometry: disk.geometry(),
    })
}

/// Where a card is and what it is, or why the VMM cannot stream through it.
pub fn usable_card(card: &Card) -> Result<(Attachment, CardModel), String> {
    let function = card
        .function
        .as_ref()
        .ok_or("the network card is not on PCI")?;
    if let Some(model) = e1000e::Model::of(function.id()) {
        Ok((attachment(function, e1000e::BAR)?, CardModel::E1000e(model)))
    } else if virtio_net::PCI_IDS.contains(&function.id()) {
        let any = attachment(function, 0)?;
        let capabilities = Vec::from_iter(any.capabilities());
        let windows = virtio_net::Windows::find(&capabilities, |at| any.read(at))
            .ok_or_else(|| format!("the network card {function} has no VIRTIO 1.0 interface"))?;
        Ok((
            attachment(function, windows.bar)?,
            CardModel::Virtio(windows),
        ))
    } else {
        Err(format!(
            "the VMM has no driver for the network card {function}"
        ))
    }
}

fn attachment(function: &Function, bar: u8) -> Result<Attachment, String> {
    let page = function.configuration_page();
    if page.is_none() && function.segment != 0 {
        return Err(format!("ACPI's MCFG table does not cover {function}"));
    }
    Ok(Attachment {
        configuration: page,
        routing_id: function.routing_id,
        legacy_id: (function.segment == 0).then_some(function.routing_id),
        bar,
        is_bar_wide: function.is_bar_wide(bar),
        has_ports: function.has_ports_at(bar),
        registers: function.bar(bar),
    })
}
