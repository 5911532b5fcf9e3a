//! The stage that runs on firmware's services: it takes stock, asks for orders and carries them out.

mod erase;
mod session;
mod stream;
mod survey;

use alloc::{format, string::String};
use core::ops::Range;

use falsework_aoe_wire::Call;
use falsework_orders::{Failure, FailureCode, Orders, decode, encode};
use uefi::Handle;

use self::{session::Session, survey::Survey};
use crate::{clock, console::say, firmware, svm::Launch};

/// What the original is to do next.
#[derive(Clone, Copy)]
pub enum Plan {
    /// Go back to firmware.
    Return,
    /// The disk is whole: start its OS on the bare machine.
    BootAlone { disk: Handle },
    /// Start the disk's OS under the VMM.
    BootAsGuest { disk: Handle, launch: Launch },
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
    let orders = decode(&session.call(Call::Orders, encode(&survey.inventory())));

    match orders {
        Ok(Orders::Stream(orders)) => return stream::prepare(orders, survey, session, memory),
        Ok(Orders::Inspect) => say!("the inventory is sent"),
        Ok(Orders::Erase) => erase::erase_all(survey.disks, &mut session),
        Ok(Orders::Stop { reason }) => say!("stopped, and nothing was written: {reason}"),
        Err(error) => session.fail(failure(FailureCode::BadOrders, format!("{error}"))),
    }
    firmware::wait_for_ever()
}

fn failure(code: FailureCode, message: impl Into<String>) -> Failure {
    Failure {
        code,
        message: message.into(),
    }
}
