//! The verbs `stream` and `cipher`, up to the moment when the guest starts.

use alloc::{format, string::String, vec::Vec};
use core::ops::Range;

use falsework_aoe_wire::Link;
use falsework_orders::{
    CipherOrders, DiskIdentity, Failure, FailureCode, StreamOrders, WrappedKey,
};
use falsework_vmm_cipher::Xts;
use falsework_vmm_devices::{ahci::Ahci, e1000e::E1000e};
use falsework_vmm_disk::{BlockDevice, Duty, Keys};
use falsework_vmm_guest::paging::PAGE_BYTES;
use falsework_vmm_preboot::recipient::Recipient;

use super::{
    Plan, failure,
    session::Session,
    survey::{Survey, usable_card, usable_cpus, usable_disk},
};
use crate::{
    clock,
    console::say,
    firmware::{
        self, acpi, boot_order,
        disks::{Disk, Drive},
        loader, memory_reset,
        network::Card,
        pci::Function,
    },
    machine::{self, Attachment, Engine, Layout, Registers},
    svm,
};

/// A CPU starts in real mode, and firmware keeps the top of low memory for itself.
const HIGHEST_TRAMPOLINE: u64 = 0x7_ffff;

/// All that the VMM needs, and has found.
struct Parts {
    apic_ids: Vec<u32>,
    controller: Attachment,
    port: usize,
    card: Attachment,
    card_function: Function,
    trampoline: u64,
}

/// The pre-boot stage, once it knows its disk.
pub struct Stage {
    disk: Disk,
    card: Card,
    session: Session,
    /// The VMM's reserved range.
    memory: Range<u64>,
    holds_key: bool,
}

impl Stage {
    pub fn new(
        survey: Survey,
        ordered: &DiskIdentity,
        mut session: Session,
        memory: Range<u64>,
    ) -> Self {
        let mac = session.link.mac();
        let card = survey.cards.into_iter().find(|card| card.mac == mac);
        Self {
            disk: find_disk(survey.disks, ordered).unwrap_or_else(|why| session.fail(why)),
            card: card.expect("the session runs on a card"),
            session,
            memory,
            holds_key: false,
        }
    }

    pub fn stream(mut self, orders: StreamOrders, recipient: &Recipient) -> Plan {
        let key = self.unwrap(orders.encryption.as_ref().map(|it| &it.key), recipient);
        let parts = (!orders.filled || key.is_some()).then(|| self.find_parts());
        let taken_bytes = self.memory.end - self.memory.start + PAGE_BYTES;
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
            self.session.fail(failure(FailureCode::NoLoader, message));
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
        }
        let key = recipient.unwrap(wrapped).unwrap_or_else(|| {
            self.session.fail(failure(
                FailureCode::BadOrders,
                "the key was wrapped for another boot",
            ))
        });
        Some(Xts::new(&key, self.disk.geometry().sector_size as usize))
    }

    /// A disk that boots by itself does so on any hardware. Otherwise this is known before the first write.
    fn find_parts(&mut self) -> Parts {
        find_parts(&self.disk, &self.card).unwrap_or_else(|why| self.session.fail(why))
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

        let layout = Layout::settle(self.memory, parts.trampoline, parts.controller, parts.card);
        let write_cache = matches!(&disk.drive, Drive::Ata(drive) if drive.is_write_cache_on());
        let registers = Registers::new(&layout.controller, layout);
        let mediator = Ahci::attach(registers, parts.port, disk.geometry(), write_cache)
            .unwrap_or_else(|why| session.fail(failure(FailureCode::DiskError, format!("{why}"))));

        let Session {
            mut client, link, ..
        } = session;
        drop(link);
        let card = take_card(&parts.card_function, layout, self.card.mac).unwrap_or_else(|why| {
            say!("stopped: {why}");
            firmware::wait_for_ever()
        });
        client.link_changed();

        let work = if self.holds_key {
            "ciphering"
        } else {
            "streaming onto"
        };
        say!("{work} {}", disk.path);
        machine::assemble(
            layout,
            &parts.apic_ids,
            acpi::hide_suspend(),
            Engine::new(layout, duty, mediator, client, card),
        );
        Plan::BootAsGuest {
            disk: disk.handle,
            launch: svm::prepare(),
            holds_key: self.holds_key,
        }
    }
}

fn find_disk(disks: Vec<Disk>, ordered: &DiskIdentity) -> Result<Disk, Failure> {
    let mut matching: Vec<Disk> = disks
        .into_iter()
        .filter(|disk| disk.serial() == ordered.serial)
        .collect();
    if ordered.serial.is_empty() || matching.len() > 1 {
        matching.retain(|disk| disk.path == ordered.path);
    }
    matching.pop().ok_or_else(|| {
        let message = format!(
            "no disk has the serial number {:?}; it was at {}",
            ordered.serial, ordered.path
        );
        failure(FailureCode::WrongDisk, message)
    })
}

fn find_parts(disk: &Disk, card: &Card) -> Result<Parts, Failure> {
    let unsupported = |why| failure(FailureCode::UnsupportedHardware, why);
    let apic_ids = usable_cpus().map_err(unsupported)?;
    let (controller, port) = usable_disk(disk).map_err(unsupported)?;
    Ok(Parts {
        apic_ids,
        controller,
        port,
        card: usable_card(card).map_err(unsupported)?,
        card_function: card.function.clone().expect("a usable card is on PCI"),
        trampoline: firmware::reserve(PAGE_BYTES, HIGHEST_TRAMPOLINE).map_err(|_| {
            failure(
                FailureCode::Firmware,
                "firmware has no free page below 512 KiB",
            )
        })?,
    })
}

/// Takes the card from firmware's driver, and starts the VMM's own.
fn take_card(
    function: &Function,
    layout: &'static Layout,
    mac: [u8; 6],
) -> Result<E1000e<Registers>, String> {
    let status =
        |error: uefi::Error| format!("firmware will not give up {function}: {}", error.status());
    function.disconnect().map_err(status)?;
    layout.card.enable();
    E1000e::start(Registers::new(&layout.card, layout), mac).map_err(|why| format!("{why}"))
}
