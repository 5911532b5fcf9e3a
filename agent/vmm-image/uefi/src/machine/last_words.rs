//! Tells the control plane why the VMM has failed.
//!
//! The failure may have struck in the midst of anything. So this has a session of its own and memory
//! set aside, and of the engine it uses only the network card. The disk is never touched again.

use alloc::{vec, vec::Vec};
use core::panic::PanicInfo;

use falsework_aoe_wire::{Call, Client};
use falsework_orders::{Failure, FailureCode, Report, encode};
use spin::Mutex;

use super::MACHINE;
use crate::clock;

const RESERVE_BYTES: usize = 128 << 10;

/// Behind an IOMMU bytes and words come from different heaps, and either may be the one that is full.
type Reserve = (Vec<u8>, Vec<u64>);

static PREPARED: Mutex<Option<(Client, Reserve)>> = Mutex::new(None);

/// `client` must never have been used.
pub fn prepare(client: Client) {
    let words = RESERVE_BYTES / size_of::<u64>();
    *PREPARED.lock() = Some((client, (vec![0; RESERVE_BYTES], vec![0; words])));
}

/// Returns once the control plane has stored it. Only the first failure is told.
pub fn tell(cause: &PanicInfo) {
    let prepared = PREPARED.lock().take();
    let (Some(machine), Some((mut client, reserve))) = (MACHINE.get(), prepared) else {
        return;
    };
    let Some(mut engine) = machine.turns.seize() else {
        return;
    };
    drop(reserve);
    let report = Report::Failed(Failure::new(FailureCode::Panic, cause));
    client.call(Call::Report, encode(&report));
    while client.next_reply().is_none() {
        client.poll(&mut engine.card, clock::now());
    }
}
