//! The stage that runs on firmware's services: it takes stock, asks for orders and carries them out.

mod erase;
mod guest;
mod petition;
mod session;
mod survey;
mod usable;

use core::ops::Range;

use falsework_orders::{Failure, FailureCode, Orders};
use falsework_vmm_preboot::recipient::Recipient;
use uefi::Handle;

use self::{guest::Stage, session::Session, survey::Survey};
use crate::{
    clock,
    console::say,
    firmware::{self, disks::Whereabouts},
    launch::Launch,
};

/// What the original is to do next.
#[derive(Clone, Copy)]
pub enum Plan {
    /// Go back to firmware.
    Return,
    /// The disk is whole: start its OS on the bare machine.
    BootAlone { disk: Handle },
    /// Start the disk's OS under the VMM.
    BootAsGuest {
        disk: Whereabouts,
        launch: Launch,
        holds_key: bool,
    },
}

/// Runs the stage. `memory` is the VMM's reserved range.
pub fn run(memory: Range<u64>) -> Plan {
    say!("VMM {}", env!("CARGO_PKG_VERSION"));
    let Some(arguments) = firmware::arguments::find() else {
        say!("there is no key and token in the load options, the boot URL or \\falsework.args");
        return Plan::Return;
    };
    clock::calibrate();
    let survey = Survey::take();
    let mut session = Session::connect(&arguments, &survey.cards);
    let recipient = Recipient::new(firmware::entropy::seed());
    let orders = petition::ask(
        &mut session,
        survey.inventory(),
        &recipient,
        &arguments.server_key,
    );

    match orders {
        Ok(Orders::Stream(orders)) => {
            return Stage::new(survey, &orders.disk, session, memory).stream(orders, &recipient);
        }
        Ok(Orders::Cipher(orders)) => {
            return Stage::new(survey, &orders.disk, session, memory).cipher(&orders, &recipient);
        }
        Ok(Orders::Attest(_) | Orders::Wait { .. } | Orders::StandBy) => {
            unreachable!("asking deals with these")
        }
        Ok(Orders::Inspect) => say!("the inventory is sent"),
        Ok(Orders::Erase) => erase::erase_all(survey.disks, &mut session),
        Ok(Orders::Stop { reason }) => say!("stopped, and nothing was written: {reason}"),
        Err(error) => session.fail(Failure::new(FailureCode::BadOrders, error)),
    }
    firmware::wait_for_ever()
}
