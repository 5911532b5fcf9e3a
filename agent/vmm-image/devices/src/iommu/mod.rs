//! An IOMMU of AMD's or of Intel's, as a fence that never changes.
//!
//! Every address means itself, so the guest need not know. Some ranges are left out of the tables.
//! A guest can aim the disk controller too, so even the VMM's own devices reach only an [`Arena`].

pub mod amd;
mod arena;
pub mod intel;
mod tables;

pub use arena::Arena;
pub use tables::PageTable;

const FIRST_BLOCK: usize = 48;

/// The first 16 bytes of each block of either maker's ACPI table, and the address in their second half.
fn blocks(table: &[u8]) -> impl Iterator<Item = ([u8; 16], u64)> {
    let mut rest = table.get(FIRST_BLOCK..).unwrap_or_default();
    core::iter::from_fn(move || {
        loop {
            let length = u16::from_le_bytes(*rest.get(2..)?.first_chunk()?);
            let block;
            (block, rest) = rest
                .split_at_checked(length.into())
                .filter(|_| length >= 4)?;
            if let Some(&head) = block.first_chunk() {
                return Some((head, (u128::from_le_bytes(head) >> 64) as u64));
            }
        }
    })
}
