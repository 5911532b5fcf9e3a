//! The verb `erase`.

use alloc::{format, vec::Vec};
use core::time::Duration;

use falsework_aoe_wire::{Call, Ticket};
use falsework_orders::{EraseMethod, ErasedDisk, Failure, FailureCode, Report, encode};
use falsework_vmm_disk::BlockDevice;
use falsework_vmm_preboot::erase::{Watcher, erase};

use super::session::Session;
use crate::{
    clock::Deadline,
    console::say,
    cpu::instructions::halt,
    firmware::{boot_order, disks::Disk},
};

const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// Erases every disk and removes the boot entries that pointed at them.
pub fn erase_all(disks: Vec<Disk>, session: &mut Session) {
    let mut reporter = Reporter {
        session,
        total_bytes: disks.iter().map(|disk| disk.geometry().size_bytes).sum(),
        earlier_disks_bytes: 0,
        this_disk_bytes: 0,
        next_report: Deadline::after(Duration::ZERO),
        last_report: None,
    };
    let (mut erased, mut troubles) = (Vec::new(), Vec::new());
    // One disk that fails is no reason to leave data on the others.
    for mut disk in disks {
        say!("erasing {}", disk.path);
        let serial = disk.serial();
        match erase(&mut disk, &mut reporter) {
            Ok(method) => erased.push(ErasedDisk {
                path: disk.path.clone(),
                serial,
                method,
                zeroed: method == EraseMethod::Overwrite,
            }),
            Err(error) => {
                let name = if serial.is_empty() {
                    &disk.path
                } else {
                    &serial
                };
                troubles.push(format!("the disk {name} was not erased: {error}"));
            }
        }
        reporter.earlier_disks_bytes += disk.geometry().size_bytes;
        reporter.this_disk_bytes = 0;
    }
    reporter.withdraw();

    if let Err(error) = boot_order::remove_stale_entries() {
        troubles.push(format!(
            "firmware kept a stale boot entry: {}",
            error.status()
        ));
    }
    if !troubles.is_empty() {
        session.fail(Failure::new(FailureCode::EraseFailed, troubles.join("; ")));
    }
    session.report(&Report::Erased { disks: erased });
    say!("every disk is erased");
}

/// Reports progress without ever waiting for the control plane.
struct Reporter<'a> {
    session: &'a mut Session,
    total_bytes: u64,
    earlier_disks_bytes: u64,
    this_disk_bytes: u64,
    next_report: Deadline,
    last_report: Option<Ticket>,
}

impl Reporter<'_> {
    fn withdraw(&mut self) {
        if let Some(outdated) = self.last_report.take() {
            self.session.client.cancel(outdated);
        }
    }
}

impl Watcher for Reporter<'_> {
    fn progress(&mut self, bytes: u64) {
        self.this_disk_bytes = bytes;
        if self.next_report.has_passed() {
            self.next_report = Deadline::after(REPORT_INTERVAL);
            self.withdraw();
            let report = Report::Erasing {
                done_bytes: self.earlier_disks_bytes + bytes,
                total_bytes: self.total_bytes,
            };
            self.last_report = Some(self.session.client.call(Call::Report, encode(&report)));
        }
        self.session.poll();
    }

    fn pause(&mut self, duration: Duration) {
        let end = Deadline::after(duration);
        while !end.has_passed() {
            self.progress(self.this_disk_bytes);
            halt();
        }
    }
}
