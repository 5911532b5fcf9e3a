//! The fence, as an IOMMU would read it.

use std::ops::Range;

use falsework_vmm_devices::iommu::{Arena, PageTable, amd, intel};
use fastrand::Rng;

const PAGE: u64 = 4096;

/// Follows a device's entry to the address that a transfer would reach.
fn translate_as_amd(tables: &[PageTable], mut entry: u64, address: u64) -> Option<u64> {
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

/// The same, from the root table.
fn translate_as_intel(tables: &[PageTable], root: u64, device: usize, address: u64) -> Option<u64> {
    let table = |entry: u64| &tables[(entry / PAGE) as usize];
    let context = &table(table(root)[device / 256 * 2])[device % 256 * 2..];
    let (mut entry, mut shift) = (context[0], 30 + 9 * (context[1] & 7));
    (address >> shift == 0).then_some(())?;
    loop {
        shift -= 9;
        entry = table(entry)[(address >> shift) as usize % 512];
        (entry & 3 == 3).then_some(())?;
        if shift == 12 || entry & 0x80 != 0 {
            return Some(entry / PAGE * PAGE + address % (1 << shift));
        }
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
        let place = &mut |table: &PageTable| {
            tables.push(*table);
            (tables.len() as u64 - 1) * PAGE
        };
        let [root, ..] = amd::domain(1, limit, &closed, place);
        let levels = rng.u64(3..=4);
        let entries = [(1, &closed[..]), (2, &[])]
            .map(|(id, closed)| intel::domain((id, levels), limit, closed, place));
        let intels = intel::root(entries, &[0x00fa, 0x0300], place);
        let edges = closed.iter().flat_map(|it| [it.start, it.end]);
        for edge in edges.chain([limit, 1 << 39, 4 << 30]) {
            for address in [edge - PAGE, edge - 1, edge, edge + PAGE] {
                let page = address / PAGE * PAGE;
                let is_apart = |it: &Range<u64>| it.end <= page || page + PAGE <= it.start;
                let is_open = address < limit && closed.iter().all(is_apart);
                let reached = translate_as_amd(&tables, root, address);
                assert_eq!(reached, is_open.then_some(address));

                let is_mapped = address < limit.min(PAGE << (9 * levels));
                let reach = |device| translate_as_intel(&tables, intels, device, address);
                assert_eq!(
                    [0x00fa, 0x0300].map(reach),
                    [is_mapped.then_some(address); 2]
                );
                assert_eq!(
                    [0, 0x03fa, 0xffff].map(reach),
                    [reached.filter(|_| is_mapped); 3]
                );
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
    assert_eq!(
        amd::units(&table),
        [0xfed8_0000, 1 << 40].map(|at| at..at + 0x4000)
    );
    for length in 0..76 {
        assert!(amd::units(&table[..length]).is_empty());
    }

    let mut large = block(0, 24, 0xfbf0_0000);
    large[5] = 2;
    let short = vec![2, 0, 8, 0, 0, 0, 0, 0];
    let table = [
        vec![0; 48],
        block(0, 16, 0xfed9_0000),
        short,
        block(1, 32, PAGE),
        large,
    ]
    .concat();
    assert_eq!(
        intel::units(&table),
        [0xfed9_0000..0xfed9_1000, 0xfbf0_0000..0xfbf0_4000]
    );
}

#[test]
fn intels_units_get_tables_that_all_of_them_can_walk() {
    let (three, four, large) = (1 << 9, 1 << 10, 3 << 34);
    let levels = |units: &[u64]| intel::levels(units.iter().copied());
    assert_eq!(levels(&[four | three | large, four | large]), Some(4));
    assert_eq!(levels(&[four | three | large, three | large]), Some(3));
    assert_eq!(levels(&[four | large, three | large]), None);
    assert_eq!(levels(&[four | large, four | 1 << 34]), None);
    assert_eq!(levels(&[]), None);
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
