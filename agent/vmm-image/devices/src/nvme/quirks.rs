//! Drives that depart from the specification, by their PCI ids. Linux's driver has the same lists.

/// An OS zeroes sectors on these by deallocating them. The VMM takes that for advice, and may drop it.
const ZERO_BY_DEALLOCATING: [(u16, u16); 4] = [
    (0x8086, 0x0953),
    (0x8086, 0x0a53),
    (0x8086, 0x0a54),
    (0x8086, 0x0a55),
];

/// These hang if their status is read too soon after they are disabled.
const REST_IN_A_RESET: [(u16, u16); 6] = [
    (0x144d, 0xa821),
    (0x144d, 0xa822),
    (0x1bb1, 0x0100),
    (0x1c58, 0x0003),
    (0x1c58, 0x0023),
    (0x1c5f, 0x0540),
];

pub fn zeroes_by_deallocating(pci_id: (u16, u16)) -> bool {
    ZERO_BY_DEALLOCATING.contains(&pci_id)
}

/// The value of [`super::Drive::rests_in_reset`].
pub fn rests_in_reset(pci_id: (u16, u16)) -> bool {
    REST_IN_A_RESET.contains(&pci_id)
}
