//! The verb `stream`, up to the moment when the guest starts.

use alloc::{format, string::String, vec::Vec};
use core::ops::Range;

use falsework_aoe_wire::Link;
use falsework_orders::{DiskIdentity, Failure, FailureCode, StreamOrders};
use falsework_vmm_devices::{ahci::Ahci, e1000e::E1000e};
use falsework_vmm_disk::{BlockDevice, Start, begin};
use falsework_vmm_guest::paging::PAGE_BYTES;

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

pub fn prepare(
    orders: StreamOrders,
    survey: Survey,
    mut session: Session,
    memory: Range<u64>,
) -> Plan {
    let mac = session.link.mac();
    let card = survey
        .cards
        .iter()
        .find(|card| card.mac == mac)
        .expect("the session runs on a card");
    let mut disk = find_disk(survey.disks, &orders.disk).unwrap_or_else(|why| session.fail(why));
    // A filled disk boots on any hardware. Otherwise this is known before the first write.
    let parts =
        (!orders.filled).then(|| find_parts(&disk, card).unwrap_or_else(|why| session.fail(why)));

    let taken_bytes = memory.end - memory.start + PAGE_BYTES;
    let Session { client, link, .. } = &mut session;
    let stream = match begin(
        orders,
        &mut disk,
        client,
        link,
        &mut clock::now,
        taken_bytes,
    ) {
        Ok(Start::Stream(stream)) => stream,
        Ok(Start::Finished) => {
            say!("the disk is whole; booting it");
            return Plan::BootAlone { disk: disk.handle };
        }
        Err(why) => session.fail(why),
    };
    let parts = parts.expect("a filled disk is not streamed onto");
    // A disk that is not whole has no partition table, so firmware comes back to the network anyway.
    if let Err(error) = boot_order::keep_this_entry_first() {
        say!("the boot order could not be set: {}", error.status());
    }
    acpi::hide_iommus();

    let layout = Layout::settle(memory, parts.trampoline, parts.controller, parts.card);
    let write_cache = matches!(&disk.drive, Drive::Ata(drive) if drive.is_write_cache_on());
    let registers = Registers::new(&layout.controller, layout);
    let mediator = Ahci::attach(registers, parts.port, disk.geometry(), write_cache)
        .unwrap_or_else(|why| session.fail(failure(FailureCode::DiskError, format!("{why}"))));

    let Session {
        mut client, link, ..
    } = session;
    drop(link);
    let card = take_card(&parts.card_function, layout, mac).unwrap_or_else(|why| {
        say!("stopped: {why}");
        firmware::wait_for_ever()
    });
    client.link_changed();

    say!("streaming onto {}", disk.path);
    machine::assemble(
        layout,
        &parts.apic_ids,
        Engine::new(layout, stream, mediator, client, card),
    );
    Plan::BootAsGuest {
        disk: disk.handle,
        launch: svm::prepare(),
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
