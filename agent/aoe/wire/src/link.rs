//! What the client needs from a network card.

/// An Ethernet address.
pub type Mac = [u8; 6];

/// A polled Ethernet port. No call blocks, and any frame may be lost.
pub trait Link {
    /// The port's own address.
    fn mac(&self) -> Mac;

    /// The largest payload that the port can carry. The path to the server may carry less.
    fn mtu(&self) -> usize;

    /// How many frames the port can hold between two polls.
    fn receive_slots(&self) -> usize;

    /// Queues one frame, Ethernet header included. False if the port has no room for it.
    fn send(&mut self, frame: &[u8]) -> bool;

    /// The next frame that has arrived, lent until the next call so that it can be decrypted in place.
    fn receive(&mut self) -> Option<&mut [u8]>;

    /// Says whether multicast frames are wanted. A port with no filter for them lets them all in.
    fn accept_multicast(&mut self, _wanted: bool) {}
}
