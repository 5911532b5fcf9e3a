//! The disk logic, with the mediator on one side of it and the network on the other.

use alloc::boxed::Box;
use core::time::Duration;

use falsework_aoe_wire::Client;
use falsework_orders::{Failure, FailureCode};
use falsework_vmm_devices::{Alarm, Card, Mediator, Tagged, Urgency};
use falsework_vmm_disk::{Activity, Duty, Guest, Need};

use super::{Layout, attachment::Decoding};
use crate::{clock, console::say};

/// How far the VMM is from gone.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Stage {
    /// The guest needs the mediator.
    Mediating,
    /// The disk and its controller are the guest's alone. One CPU must stay to say so.
    Leaving,
    /// The control plane knows, and the network card is stopped.
    Dismissed,
}

pub struct Engine {
    layout: &'static Layout,
    duty: Duty,
    pub mediator: Box<dyn Mediator + Send>,
    client: Client,
    pub card: Tagged<dyn Card + Send>,
    pub alarm_set_at: Duration,
    stage: Stage,
}

impl Engine {
    pub fn new(
        layout: &'static Layout,
        duty: Duty,
        mediator: Box<dyn Mediator + Send>,
        client: Client,
        card: Tagged<dyn Card + Send>,
    ) -> Self {
        Self {
            layout,
            duty,
            mediator,
            client,
            card,
            alarm_set_at: Duration::ZERO,
            stage: Stage::Mediating,
        }
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub fn alarm(&mut self) -> Option<&mut dyn Alarm> {
        self.card.port.alarm()
    }

    pub fn mediated_bytes(&self) -> u64 {
        self.mediator.trapped_bytes() as u64
    }

    /// Does one slice of work.
    pub fn poll(&mut self, guest: Guest) -> Need {
        if self.stage == Stage::Dismissed {
            return Need::Nothing;
        }
        self.mediator.poll();
        let need = self.duty.poll(
            &mut self.mediator,
            &mut self.client,
            &mut self.card,
            clock::now(),
            guest,
        );
        self.mediator.poll();

        if self.stage == Stage::Mediating && self.duty.is_complete() && self.mediator.hand_back() {
            if let Some(alarm) = self.alarm() {
                alarm.retire();
            }
            self.stage = Stage::Leaving;
        }
        if self.duty.is_dismissed() {
            // A card that will not reset is silenced all the same, by losing the bus.
            // CPUs that have left may be using the configuration ports, so those are a last resort.
            if self.card.port.stop().is_err() || self.layout.card.configuration.is_some() {
                self.layout.card.disable();
            }
            self.stage = Stage::Dismissed;
        }
        match (need, self.mediator.urgency()) {
            (Need::Urgent, _) | (_, Urgency::Blocking) => Need::Urgent,
            // The background copy would wait for that command anyway.
            (_, Urgency::Interrupt) => Need::Nothing,
            (_, Urgency::Background) => Need::Background,
            (need, Urgency::None) => need,
        }
    }

    /// Whether a busy guest's interrupts are worth an exit each, after a poll that gave `need`.
    pub fn wants_interrupts(&self, need: Need) -> bool {
        match need {
            _ if self.stage != Stage::Mediating => true,
            Need::Urgent => true,
            Need::Background => !self.duty.is_resting(clock::now()),
            Need::Nothing => false,
        }
    }

    pub fn observe(&mut self, activity: Activity) {
        self.duty.observe(activity, clock::now());
    }

    /// Whether the VMM will never leave, and has no work but the guest's own commands.
    pub fn is_steady(&self) -> bool {
        self.duty.is_steady()
    }

    /// Tells the control plane that the last CPU is leaving.
    pub fn say_farewell(&mut self) {
        self.duty.say_farewell();
    }

    pub fn report_failure(&mut self, code: FailureCode, message: &str) {
        self.duty.report_failure(Failure::new(code, message));
    }

    /// Carries out the guest's `write` to a register that says where the disk controller answers.
    /// Gives the new address, if it has moved.
    pub fn reconfigure_controller(&mut self, write: impl FnOnce()) -> Option<u64> {
        if self.stage != Stage::Mediating {
            write();
            return None;
        }
        self.mediator.suspend();
        write();
        match self.layout.controller_decoding() {
            Decoding::Working => self.mediator.resume(),
            Decoding::Paused => {}
            Decoding::Moved(address) => return Some(address),
        }
        None
    }

    /// An OS that reached the disk unmediated would read what is not there yet.
    pub fn stop_the_guest(&mut self, reason: &str) -> ! {
        self.layout.controller.disable();
        say!("stopped: {reason}");
        self.report_failure(FailureCode::UnsupportedHardware, reason);
        loop {
            self.poll(Guest::Busy);
        }
    }
}
