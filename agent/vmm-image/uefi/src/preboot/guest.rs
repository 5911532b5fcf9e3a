//! The verbs `stream` and `cipher`, up to the moment when the guest starts.

use alloc::{boxed::Box, format, string::String, vec::Vec};
use core::ops::Range;

use falsework_aoe_wire::Link;
use falsework_orders::{
    CipherOrders, DiskIdentity, Failure, FailureCode, StreamOrders, WrappedKey,
};
use falsework_vmm_cipher::Xts;
use falsework_vmm_devices::{
    self as devices, Mediator, Tagged, ahci::Ahci, e1000e::E1000e, ide::Ide, nvme::Nvme,
    virtio_net::VirtioNet,
};
use falsework_vmm_disk::{BlockDevice, Duty, Keys};
use falsework_vmm_guest::paging::PAGE_BYTES;
use falsework_vmm_preboot::recipient::Recipient;

use super::{
    Plan,
    session::Session,
    survey::Survey,
    usable::{CardModel, DiskAccess, usable_card, usable_cpus, usable_disk},
};
use crate::{
    clock,
    console::say,
    firmware::{
        self, acpi, boot_order,
        disks::{Disk, Whereabouts},
        loader, memory_reset,
        network::Card,
    },
    launch,
    machine::{
        self, Attachment, Engine, Layout, Registers,
        fence::{EXCHANGE_BYTES, Fence},
    },
};

/// A CPU starts in real mode, and firmware keeps the top of low memory for itself.
const HIGHEST_TRAMPOLINE: u64 = 0x7_ffff;

/// All that the VMM needs, and has found.
struct Parts {
    apic_ids: Vec<u32>,
    controller: Attachment,
    access: DiskAccess,
    card: Attachment,
    card_model: CardModel,
    trampoline: u64,
}

/// The pre-boot stage, once it knows its disk.
pub struct Stage {
    disk: Disk,
    other_disks: Vec<Disk>,
    card: Card,
    session: Session,
    /// The VMM's reserved range.
    memory: Range<u64>,
    holds_key: bool,
    fence: Option<Fence>,
}

impl Stage {
    pub fn new(
        mut survey: Survey,
        ordered: &DiskIdentity,
        mut session: Session,
        memory: Range<u64>,
    ) -> Self {
        let mac = session.link.mac();
        let card = survey.cards.into_iter().find(|card| card.mac == mac);
        Self {
            disk: take_disk(&mut survey.disks, ordered).unwrap_or_else(|why| session.fail(why)),
            other_disks: survey.disks,
            card: card.expect("the session runs on a card"),
            session,
            memory,
            holds_key: false,
            fence: None,
        }
    }

    pub fn stream(mut self, orders: StreamOrders, recipient: &Recipient) -> Plan {
        let key = self.unwrap(orders.encryption.as_ref().map(|it| &it.key), recipient);
        let parts = (!orders.filled || key.is_some()).then(|| self.find_parts());
        let exchange_bytes = self.fence.as_ref().map_or(0, |_| EXCHANGE_BYTES);
        let taken_bytes = self.memory.end - self.memory.start + PAGE_BYTES + exchange_bytes;
        let Session { client, link, .. } = &mut self.session;
        let duty = Duty::stream(
            orders,
            key,
            &mut self.disk,
            (client, link),
            &mut clock::now,
            taken_bytes,
        );
        self.launch(duty, parts)
    }

    pub fn cipher(mut self, orders: &CipherOrders, recipient: &Recipient) -> Plan {
        let conversion = orders.conversion.as_ref();
        let keys = Keys {
            old: self.unwrap(orders.key.as_ref(), recipient),
            new: self.unwrap(conversion.and_then(|it| it.new_key.as_ref()), recipient),
        };
        let parts = self.holds_key.then(|| self.find_parts());
        // Once its table is encrypted, only the VMM can start this disk's OS.
        let takes_over = keys.old.is_none() && conversion.is_some_and(|it| it.journal.is_none());
        if takes_over && !loader::exists(self.disk.handle) {
            let message =
                "the disk has neither \\EFI\\BOOT\\BOOTX64.EFI nor a loader that a BOOT.CSV names";
            self.session
                .fail(Failure::new(FailureCode::NoLoader, message));
        }
        let duty = Duty::cipher(orders, keys, &mut self.disk, |report| {
            self.session.report(report)
        });
        self.launch(duty, parts)
    }

    fn unwrap(&mut self, wrapped: Option<&WrappedKey>, recipient: &Recipient) -> Option<Xts> {
        let wrapped = wrapped?;
        if !core::mem::replace(&mut self.holds_key, true) {
            memory_reset::request();
            self.fence = Fence::plan().unwrap_or_else(|_| {
                let message = "firmware has too little memory below 4 GiB";
                self.session
                    .fail(Failure::new(FailureCode::Firmware, message))
            });
        }
        let key = recipient.unwrap(wrapped).unwrap_or_else(|| {
            self.session.fail(Failure::new(
                FailureCode::BadOrders,
                "the key was wrapped for another boot",
            ))
        });
        Some(Xts::new(&key, self.disk.geometry().sector_size as usize))
    }

    /// A disk that boots by itself does so on any hardware. Otherwise this is known before the first write.
    fn find_parts(&mut self) -> Parts {
        find_parts(&self.disk, &self.other_disks, &self.card)
            .unwrap_or_else(|why| self.session.fail(why))
    }

    fn launch(self, duty: Result<Option<Duty>, Failure>, parts: Option<Parts>) -> Plan {
        let Self {
            disk, mut session, ..
        } = self;
        let Some(duty) = duty.unwrap_or_else(|why| session.fail(why)) else {
            say!("the disk is whole; booting it");
            return Plan::BootAlone { disk: disk.handle };
        };
        let parts = parts.expect("a disk that needs the VMM has had its parts found");
        // Such a disk shows no partition table, so firmware comes back to the network anyway.
        if let Err(error) = boot_order::keep_this_entry_first() {
            say!("the boot order could not be set: {}", error.status());
        }
        acpi::hide_iommus();

        let fenced = self.fence.iter().flat_map(Fence::hidden);
        let layout = Layout::settle(
            fenced.chain([self.memory]).collect(),
            parts.trampoline,
            parts.controller,
            (parts.card, parts.card_model.register_bytes()),
        );
        let path = disk.path.clone();
        let (mediator, whereabouts) =
            take_controller(disk, parts.access, layout).unwrap_or_else(|why| session.fail(why));

        machine::last_words::prepare(session.successor());
        let Session {
            mut client, link, ..
        } = session;
        let vlan = link.vlan;
        drop(link);
        let card = take_card(&self.card, parts.card_model, layout).unwrap_or_else(|why| {
            say!("stopped: {why}");
            firmware::wait_for_ever()
        });
        client.link_changed();
        if self.holds_key && !self.fence.is_some_and(|fence| fence.raise(layout)) {
            say!("no IOMMU keeps devices from the key");
        }

        let work = if self.holds_key {
            "ciphering"
        } else {
            "streaming onto"
        };
        say!("{work} {path}");
        machine::assemble(
            layout,
            &parts.apic_ids,
            acpi::hide_suspend(),
            Engine::new(layout, duty, mediator, client, Tagged::new(card, vlan)),
            self.holds_key,
        );
        Plan::BootAsGuest {
            disk: whereabouts,
            launch: launch::prepare(),
            holds_key: self.holds_key,
        }
    }
}

fn take_disk(disks: &mut Vec<Disk>, ordered: &DiskIdentity) -> Result<Disk, Failure> {
    let mut matching =
        Vec::from_iter((0..disks.len()).filter(|&at| disks[at].serial() == ordered.serial));
    // The namespaces of an NVMe drive share its serial number.
    if ordered.serial.is_empty() || matching.len() > 1 {
        matching.retain(|&at| disks[at].path == ordered.path);
    }
    matching.pop().map(|at| disks.remove(at)).ok_or_else(|| {
        let message = format!(
            "no disk has the serial number {:?}; it was at {}",
            ordered.serial, ordered.path
        );
        Failure::new(FailureCode::WrongDisk, message)
    })
}

fn find_parts(disk: &Disk, others: &[Disk], card: &Card) -> Result<Parts, Failure> {
    let unsupported = |why| Failure::new(FailureCode::UnsupportedHardware, why);
    let apic_ids = usable_cpus().map_err(unsupported)?;
    let (controller, access) = usable_disk(disk, others).map_err(unsupported)?;
    let (attachment, card_model) = usable_card(card).map_err(unsupported)?;
    Ok(Parts {
        apic_ids,
        controller,
        access,
        card: attachment,
        card_model,
        trampoline: firmware::reserve(PAGE_BYTES, HIGHEST_TRAMPOLINE).map_err(|_| {
            Failure::new(
                FailureCode::Firmware,
                "firmware has no free page below 512 KiB",
            )
        })?,
    })
}

/// Puts a mediator between the disk's controller and whoever drives it next.
fn take_controller(
    disk: Disk,
    access: DiskAccess,
    layout: &'static Layout,
) -> Result<(Box<dyn Mediator + Send>, Whereabouts), Failure> {
    let registers = Registers::new(&layout.controller, layout);
    match access {
        DiskAccess::Ahci { port, write_cache } => {
            let mediator = Ahci::attach(registers, port, disk.geometry(), write_cache)
                .map_err(|why| Failure::new(FailureCode::DiskError, why))?;
            Ok((Box::new(mediator), Whereabouts::Handle(disk.handle)))
        }
        DiskAccess::Ide { seat, write_cache } => {
            let bus_master = layout.controller.registers as u16;
            let mediator = Ide::attach(registers, seat, bus_master, disk.geometry(), write_cache);
            Ok((Box::new(mediator), Whereabouts::Handle(disk.handle)))
        }
        // No register tells where firmware's queues are. So it must make them again, as the guest.
        DiskAccess::Nvme(drive) => {
            let function = disk.controller.expect("a usable disk is on PCI");
            function.disconnect().map_err(|error| {
                let why = format!("firmware will not give up {function}: {}", error.status());
                Failure::new(FailureCode::Firmware, why)
            })?;
            layout.controller.keep_enabled();
            let (controller, id) = (function.handle, drive.disk.id);
            let mediator = Nvme::attach(registers, drive);
            Ok((
                Box::new(mediator),
                Whereabouts::Namespace { controller, id },
            ))
        }
    }
}

/// Takes the card from firmware's driver, and starts the VMM's own.
fn take_card(
    card: &Card,
    model: CardModel,
    layout: &'static Layout,
) -> Result<Box<dyn devices::Card + Send>, String> {
    card.retire()
        .map_err(|error| format!("firmware will not stop its driver: {}", error.status()))?;
    layout.card.enable();
    let registers = Registers::new(&layout.card, layout);
    let describe = |why| format!("{why}");
    Ok(match model {
        CardModel::E1000e(model) => {
            Box::new(E1000e::start(registers, model, card.mac).map_err(describe)?)
        }
        CardModel::Virtio(windows) => {
            Box::new(VirtioNet::start(registers, windows, card.mac).map_err(describe)?)
        }
    })
}
