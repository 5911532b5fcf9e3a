use falsework_vmm_preboot::acpi::{self, HEADER_BYTES};

use crate::mutants;

pub fn sum(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
}

pub fn table(signature: &[u8; 4], body: &[u8]) -> Vec<u8> {
    let length = (36 + body.len() as u32).to_le_bytes();
    let mut table = [signature, &length[..], &[1, 0], &[b'x'; 26], body].concat();
    table[9] = sum(&table).wrapping_neg();
    table
}

fn xsdt(addresses: &[u64]) -> Vec<u8> {
    table(
        b"XSDT",
        &Vec::from_iter(addresses.iter().flat_map(|at| at.to_le_bytes())),
    )
}

fn rsdt(addresses: &[u32]) -> Vec<u8> {
    table(
        b"RSDT",
        &Vec::from_iter(addresses.iter().flat_map(|at| at.to_le_bytes())),
    )
}

fn mcfg(windows: &[(u64, u8, [u8; 2])]) -> Vec<u8> {
    let mut body = vec![0; 8];
    for &(base, segment, [first, last]) in windows {
        body.extend(base.to_le_bytes());
        body.extend([segment, 0, first, last, 0, 0, 0, 0]);
    }
    table(b"MCFG", &body)
}

/// The table as an OS would read it, by the length in its header.
fn as_read(table: &[u8]) -> &[u8] {
    &table[..acpi::length(table.first_chunk().unwrap())]
}

#[test]
fn a_root_pointer_has_an_xsdt_only_from_revision_2() {
    let mut pointer = [0; 36];
    [pointer[17], pointer[28]] = [0x10, 1];
    assert_eq!(Vec::from_iter(acpi::roots(&pointer)), [0x1000]);
    pointer[15] = 2;
    assert_eq!(Vec::from_iter(acpi::roots(&pointer)), [1 << 32, 0x1000]);
    pointer[17] = 0;
    assert_eq!(Vec::from_iter(acpi::roots(&pointer)), [1 << 32]);
}

#[test]
fn a_root_is_left_as_if_the_hidden_table_had_never_been_there() {
    for (mut root, expected) in [
        (xsdt(&[1 << 40, 0x2000, 0x3000]), xsdt(&[1 << 40, 0x3000])),
        (rsdt(&[0x2000, 0, 0x1000, 0x2000]), rsdt(&[0x1000])),
        (xsdt(&[0x2000]), xsdt(&[])),
        (rsdt(&[0x1000, 0]), rsdt(&[0x1000, 0])),
    ] {
        acpi::remove_entries(&mut root, |address| address == 0x2000);
        assert_eq!(as_read(&root), expected);
    }
}

#[test]
fn configuration_space_is_found_by_segment_and_bus() {
    let mcfg = mcfg(&[(0xb000_0000, 0, [0, 0x7f]), (1 << 40, 1, [0x80, 0xff])]);
    let base = |segment, bus| acpi::configuration_base(&mcfg, segment, bus);
    assert_eq!((base(0, 0x7f), base(0, 0x80)), (Some(0xb000_0000), None));
    assert_eq!((base(1, 0x80), base(1, 0x7f)), (Some(1 << 40), None));
}

#[test]
fn any_root_comes_out_whole_with_the_other_tables_in_it() {
    let is_hidden = |address: u64| address.is_multiple_of(3);
    for mut root in mutants(&xsdt(&[0x1000, 0x2000, 0x3000, 0x4000])) {
        root.resize(root.len().max(HEADER_BYTES), 0);
        let mut expected = acpi::entries(&root);
        if expected
            .extract_if(.., |address| is_hidden(*address))
            .count()
            > 0
        {
            acpi::remove_entries(&mut root, is_hidden);
            assert_eq!(
                (acpi::entries(as_read(&root)), sum(as_read(&root))),
                (expected, 0)
            );
        }
    }
}

#[test]
fn a_base_is_never_taken_from_less_than_a_whole_window() {
    for table in mutants(&mcfg(&[(0xb000_0000, 0, [0, 0xff])])) {
        assert!(acpi::configuration_base(&table, 0, 1).is_none() || table.len() >= 60);
    }
}
