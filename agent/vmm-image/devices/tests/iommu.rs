//! The fence, as an IOMMU would read it.

use std::ops::Range;

use falsework_vmm_devices::iommu::{self, Arena, PageTable};
use fastrand::Rng;

const PAGE: u64 = 4096;

/// Follows a device's entry to the address that a transfer would reach.
fn translate(tables: &[PageTable], mut entry: u64, address: u64) -> Option<u64> {
    let mut shift = 48;
    loop {
        (entry & 1 != 0 && entry >> 61 & 3 == 3).then_some(())?;
        let (level, target) = (entry >> 9 & 7, entry & 0xf_ffff_ffff_f000);
        if level == 0 {
            return Some(target + address % (1 << shift));
        }
        shift -= 9;
        assert_eq!(shift, 3 + 9 * level);
        entry = tables[(target / PAGE) as usize][(address >> shift) as usize % 512];
    }
}

#[test]
fn every_address_means_itself_but_for_the_closed_pages() {
    let (mut rng, limit) = (Rng::with_seed(1), 1 << 40);
    for _ in 0..50 {
        let closed = [(); 4].map(|()| {
            let start = rng.u64(PAGE..8 << 30);
            start..start + (rng.u64(1 << 24..1 << 32) >> rng.u8(..24))
        });
        let mut tables = Vec::new();
        let [root, ..] = iommu::domain(1, limit, &closed, &mut |table| {
            tables.push(*table);
            (tables.len() as u64 - 1) * PAGE
        });
        let edges = closed.iter().flat_map(|it| [it.start, it.end]);
        for edge in edges.chain([limit, 1 << 39, 4 << 30]) {
            for address in [edge - PAGE, edge - 1, edge, edge + PAGE] {
                let page = address / PAGE * PAGE;
                let is_apart = |it: &Range<u64>| it.end <= page || page + PAGE <= it.start;
                let is_open = address < limit && closed.iter().all(is_apart);
                let reached = translate(&tables, root, address);
                assert_eq!(reached, is_open.then_some(address));
            }
        }
    }
}

#[test]
fn each_iommu_is_found_once_and_a_damaged_table_ends_the_search() {
    let block = |kind: u8, length: u8, registers: u64| {
        let mut block = [[kind, 0, length, 0, 0, 0, 0, 0], registers.to_le_bytes()].concat();
        block.resize(length.max(16).into(), 0);
        block
    };
    let table = [
        vec![0; 48],
        block(0x10, 28, 0xfed8_0000),
        block(0x21, 32, 0x10_0000),
        block(0x11, 44, 0xfed8_0000),
        block(0x40, 40, 1 << 40),
        block(0x10, 0, 0x20_0000),
    ]
    .concat();
    assert_eq!(iommu::units(&table), [0xfed8_0000, 1 << 40]);
    for length in 0..76 {
        assert!(iommu::units(&table[..length]).is_empty());
    }
}

#[test]
fn an_arena_lends_no_byte_twice_and_loses_none() {
    let (mut rng, whole) = (Rng::with_seed(1), PAGE..300 * PAGE);
    let (mut arena, mut lent) = (Arena::new(whole.clone()), Vec::<Range<u64>>::new());
    for _ in 0..20_000 {
        let (bytes, alignment) = (rng.u64(1..20 * PAGE), [1, PAGE][rng.usize(..2)]);
        if let Some(start) = arena.take(bytes, alignment) {
            let end = start + bytes;
            assert!(start.is_multiple_of(alignment) && whole.start <= start && end <= whole.end);
            assert!(lent.iter().all(|it| it.end <= start || end <= it.start));
            lent.push(start..end);
        } else {
            let piece = lent.swap_remove(rng.usize(..lent.len()));
            arena.give_back(piece.start, piece.end - piece.start);
        }
    }
    for piece in lent {
        arena.give_back(piece.start, piece.end - piece.start);
    }
    assert_eq!(arena.take(whole.end - whole.start, PAGE), Some(whole.start));
}
