//! What the node is made of.

use alloc::{string::ToString, vec::Vec};

use falsework_orders as orders;
use falsework_vmm_devices::ahci;
use falsework_vmm_disk::BlockDevice;

use super::usable::{usable_card, usable_cpus, usable_disk};
use crate::{
    cpu::features,
    firmware::{
        self,
        disks::{Disk, Drive},
        network::Card,
        pci::{self, Function},
        processors,
    },
};

/// Firmware drives every controller of these classes, so one without a disk is merely empty.
const STANDARD_CLASSES: [u32; 2] = [0x0101, 0x0106];

pub struct Survey {
    pub disks: Vec<Disk>,
    pub cards: Vec<Card>,
    functions: Vec<Function>,
}

impl Survey {
    pub fn take() -> Self {
        let functions = Function::all();
        // EDK II's SNP layer tries a card that has another's, fails, and leaves a call into freed
        // memory for the end of boot services. So a card that has a driver is left as it is.
        let driven = Vec::from_iter(Card::all().into_iter().flat_map(|card| card.function));
        for function in &functions {
            if [pci::CLASS_STORAGE, pci::CLASS_NETWORK].contains(&function.base_class())
                && driven.iter().all(|other| other.handle != function.handle)
            {
                function.connect();
            }
        }
        Self {
            disks: Disk::all(),
            cards: Card::all(),
            functions,
        }
    }

    pub fn inventory(&self) -> orders::Inventory {
        let has_disk = |function: &Function| {
            let mut controllers = self
                .disks
                .iter()
                .filter_map(|disk| disk.controller.as_ref());
            controllers.any(|controller| controller.handle == function.handle)
        };
        let unreadable = self.functions.iter().filter(|function| {
            function.base_class() == pci::CLASS_STORAGE
                && !STANDARD_CLASSES.contains(&(function.class() >> 8))
                && !has_disk(function)
        });
        orders::Inventory {
            vmm_version: env!("CARGO_PKG_VERSION").into(),
            cpu: orders::Cpu {
                model: features::brand(),
                count: processors::count() as u32,
                unsupported: usable_cpus().err(),
            },
            memory_bytes: firmware::memory_bytes() + crate::residence::bytes(),
            tpm: firmware::tpm::Device::find().is_some(),
            disks: (self
                .disks
                .iter()
                .map(|disk| describe_disk(disk, &self.disks)))
            .collect(),
            nics: self.cards.iter().map(describe_card).collect(),
            unreadable_controllers: unreadable.map(ToString::to_string).collect(),
        }
    }
}

fn describe_disk(disk: &Disk, all: &[Disk]) -> orders::Disk {
    let (model, wwn) = match &disk.drive {
        Drive::Ata(drive) => (drive.model(), drive.wwn()),
        Drive::Nvme(drive) => (drive.model(), drive.wwn()),
        Drive::Other { model } => (model.clone(), None),
    };
    let controller = match (&disk.drive, &disk.controller) {
        (Drive::Nvme(_), _) => "nvme".into(),
        (_, Some(function)) if function.class() == ahci::PCI_CLASS => "ahci".into(),
        _ if disk.ide_seat.is_some() => "ide".into(),
        (_, function) => function.as_ref().map(Function::id_text).unwrap_or_default(),
    };
    let geometry = disk.geometry();
    orders::Disk {
        path: disk.path.clone(),
        model,
        serial: disk.serial(),
        wwn: wwn.unwrap_or_default(),
        size_bytes: geometry.size_bytes,
        sector_size: geometry.sector_size,
        controller,
        unsupported: usable_disk(disk, all).err(),
    }
}

fn describe_card(card: &Card) -> orders::Nic {
    orders::Nic {
        mac: card.mac_text(),
        model: card
            .function
            .as_ref()
            .map(Function::id_text)
            .unwrap_or_default(),
        unsupported: usable_card(card).err(),
    }
}
