//! What the platform needs from a network card's driver.

use falsework_aoe_wire::Link;

/// The card did not come out of reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the network card did not come out of reset")]
pub struct ResetFailed;

/// A running card.
pub trait Card: Link {
    /// Ends all DMA, and leaves the card as a driver expects to find it.
    fn stop(&mut self) -> Result<(), ResetFailed>;

    /// The card's alarm clock, if it has one.
    fn alarm(&mut self) -> Option<&mut dyn Alarm> {
        None
    }
}

/// An interrupt that a card raises after some tens of milliseconds.
pub trait Alarm {
    /// Starts the wait, unless it has begun.
    fn set(&mut self);

    /// True if the alarm has rung since it was set. Its interrupt has then arrived, and no other
    /// will until it is set again.
    fn silence(&mut self) -> bool;

    /// Rings at once if the alarm is set, and then never again.
    fn retire(&mut self);
}
