use falsework_vmm_preboot::boot_options::{
    encode_order, names_a_partition, parse_order, put_first,
};

use crate::{mutants, utf16};

// Device path nodes: type, subtype and length.
const PCI: [u8; 3] = [1, 1, 6];
const SATA: [u8; 3] = [3, 18, 10];
const MAC: [u8; 3] = [3, 11, 37];
const PARTITION: [u8; 3] = [4, 1, 42];
const FILE: [u8; 3] = [4, 4, 30];
const FIRMWARE_FILE: [u8; 3] = [4, 6, 20];
const END: [u8; 3] = [0x7f, 0xff, 4];

/// A `Boot####` variable. Its description, its nodes' data and its options all look like a partition.
fn option(nodes: &[[u8; 3]]) -> Vec<u8> {
    let lookalike = [4, 1, 4, 0].repeat(16);
    let mut path = Vec::new();
    for &[kind, subkind, length] in nodes.iter().chain([&END]) {
        path.extend([kind, subkind, length, 0]);
        path.extend(&lookalike[..usize::from(length) - 4]);
    }
    let (length, description) = (
        (path.len() as u16).to_le_bytes(),
        utf16("\u{104}A\u{100}\0"),
    );
    [&[1, 0, 0, 0], &length[..], &description, &path, &lookalike].concat()
}

#[test]
fn only_an_entry_that_an_os_made_names_a_partition() {
    assert!(names_a_partition(&option(&[PARTITION, FILE])));
    assert!(names_a_partition(&option(&[PCI, SATA, PARTITION, FILE])));
    for firmwares in [&[PCI, SATA][..], &[PCI, MAC], &[FIRMWARE_FILE], &[]] {
        assert!(!names_a_partition(&option(firmwares)));
    }
}

#[test]
fn an_entry_goes_first_and_the_others_keep_their_order() {
    let order = parse_order(&[3, 0, 1, 0x20, 7, 0, 1, 0x20, 9]);
    assert_eq!(order, [3, 0x2001, 7, 0x2001]);
    assert_eq!(
        encode_order(&put_first(&order, 0x2001)),
        [1, 0x20, 3, 0, 7, 0]
    );
    assert_eq!(put_first(&[], 5), [5]);
}

#[test]
fn any_variable_is_read_to_an_end() {
    for variable in mutants(&option(&[PCI, SATA, PARTITION, FILE])) {
        let may_name_one = variable.windows(2).any(|pair| pair == [4, 1]);
        assert!(!names_a_partition(&variable) || may_name_one);
        assert_eq!(
            encode_order(&parse_order(&variable)),
            variable[..variable.len() & !1]
        );
    }
}
