//! The Falsework VMM. `docs/vmm.md` tells how it works.
//!
//! The OS reclaims an application's memory, so this program first copies itself into reserved
//! memory. The copy runs the [`preboot`] stage and becomes the hypervisor. The original carries on
//! as the guest, and starts the image's boot loader.
#![no_std]
#![no_main]

extern crate alloc;

mod clock;
mod console;
mod cpu;
mod exits;
mod firmware;
mod heap;
mod launch;
mod machine;
mod preboot;
mod residence;
mod svm;
mod vmx;

use falsework_vmm_preboot::stage_end::{Sequel, sequel};
use uefi::{ResultExt, Status, boot};

use crate::{console::say, firmware::tpm, preboot::Plan, residence::Residence};

#[uefi::entry]
fn main() -> Status {
    // Waiting for orders has no time limit. Firmware without a watchdog refuses the call.
    let _ = boot::set_watchdog_timer(0, 0x1_0000, None);
    let residence = match Residence::establish().and_then(|made| heap::borrow().map(|()| made)) {
        Ok(residence) => residence,
        Err(error) => {
            say!(
                "firmware has too little memory below 4 GiB: {}",
                error.status()
            );
            end_stage(false);
            return error.status();
        }
    };

    let plan = residence.run(preboot::run);
    end_stage(matches!(
        plan,
        Plan::BootAsGuest {
            holds_key: true,
            ..
        }
    ));
    match plan {
        Plan::Return => Status::INVALID_PARAMETER,
        Plan::BootAlone { disk } => {
            residence.release();
            firmware::loader::start(disk);
            say!("the disk has no boot loader that firmware would start");
            Status::NOT_FOUND
        }
        Plan::BootAsGuest { disk, launch, .. } => {
            launch::become_guest(launch);
            if let Some(disk) = disk.find() {
                firmware::loader::start(disk);
            }
            say!("the image has no boot loader that firmware would start");
            launch::report_no_loader();
            firmware::wait_for_ever()
        }
    }
}

fn end_stage(holds_key: bool) {
    let outcome = tpm::end_stage().status();
    let sequel = sequel(
        outcome.is_success(),
        tpm::Device::find().is_some(),
        holds_key,
    );
    if sequel != Sequel::Boot {
        say!("the TPM did not take note of the stage's end: {outcome}");
    }
    if sequel == Sequel::Halt {
        firmware::wait_for_ever();
    }
}
