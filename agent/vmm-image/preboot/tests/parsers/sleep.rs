use falsework_vmm_preboot::sleep::{self, States};

use crate::{
    acpi::{sum, table},
    mutants,
};

const S3: &[u8] = b"\x08_S3_\x12\x06\x04\x01\x01\x00\x00";
const S4: &[u8] = b"\x08\\_S4_\x12\x08\x04\x0a\x02\x0a\x06\x00\x00";
const S5: &[u8] = b"\x08_S5_\x12\x05\x01\x0b\x00\x07";
const ENABLE: u32 = 1 << 13;

/// PM1a is at 0x604 by its wide address, PM1b at 0x804, and the sleep control register at 0x900.
fn fadt() -> Vec<u8> {
    let mut fadt = table(b"FACP", &[0; 240]);
    [fadt[41], fadt[65], fadt[68], fadt[69]] = [0x10, 4, 4, 8];
    [fadt[172], fadt[176], fadt[177]] = [1, 4, 6];
    [fadt[244], fadt[249]] = [1, 9];
    fadt
}

fn states(definitions: &[&[u8]]) -> States {
    let mut states = States::default();
    for definition in definitions {
        states.take_from(&mut table(b"SSDT", definition));
    }
    states
}

/// The sleep types that a write may enter, where `write` gives its port, width and value.
fn allowed(states: &States, write: impl Fn(u32) -> (u16, usize, u32)) -> Vec<u32> {
    let gates = states.gates(&fadt());
    let passes = |&kind: &u32| {
        let (port, bytes, value) = write(kind << 10 | ENABLE);
        !gates.iter().any(|gate| gate.refuses(port, bytes, value))
    };
    (0..8).filter(passes).collect()
}

#[test]
fn only_the_states_that_keep_ram_are_hidden() {
    let mention = b"\x0d_S3_\x12\0";
    let mut dsdt = table(b"DSDT", &[S3, S4, S5, mention].concat());
    States::default().take_from(&mut dsdt);
    let hidden = [b"\x08X", &S3[2..], S4, S5, mention].concat();
    assert_eq!(dsdt, table(b"DSDT", &hidden));
}

#[test]
fn only_hibernation_and_power_off_pass_however_the_register_is_written() {
    let states = states(&[S3, S4, S5]);
    assert_eq!(allowed(&states, |word| (0x604, 2, word)), [0, 2]);
    assert_eq!(allowed(&states, |word| (0x605, 1, word >> 8)), [0, 2]);
    assert_eq!(allowed(&states, |word| (0x602, 4, word << 16)), [0, 2]);
    assert_eq!(allowed(&states, |word| (0x804, 2, word)), [6, 7]);
    assert_eq!(allowed(&states, |word| (0x900, 1, word >> 8)), [0, 2]);
}

#[test]
fn a_write_that_starts_no_sleep_passes() {
    let states = states(&[S3, S5]);
    assert_eq!(allowed(&states, |word| (0x604, 2, word ^ ENABLE)).len(), 8);
    assert_eq!(allowed(&states, |word| (0x604, 1, word)).len(), 8);
    assert_eq!(allowed(&states, |word| (0x606, 2, word)).len(), 8);
}

#[test]
fn a_machine_whose_off_state_cannot_be_read_can_still_be_turned_off() {
    let passing = allowed(&states(&[S3]), |word| (0x604, 2, word));
    assert_eq!(passing, [0, 2, 3, 4, 5, 6, 7]);
}

#[test]
fn an_old_fadt_has_only_the_narrow_addresses() {
    let mut fadt = fadt();
    fadt[144] = 1;
    let ports = |fadt| Vec::from_iter(states(&[]).gates(fadt).iter().map(|gate| gate.port));
    assert_eq!(ports(&fadt), [0x605, 0x805, 0x900]);
    assert_eq!(ports(&fadt[..116]), [0x401, 0x805]);
    assert_eq!(sleep::dsdt(&fadt), Some(1 << 32));
    assert_eq!(sleep::dsdt(&fadt[..116]), Some(0x1000));
}

#[test]
fn any_table_is_left_as_it_was_or_with_a_sound_checksum() {
    let dsdt = table(b"DSDT", &[S4, S5, S3].concat());
    for (before, fadt) in mutants(&dsdt).zip(mutants(&fadt())) {
        let (mut states, mut after) = (States::default(), before.clone());
        states.take_from(&mut after);
        assert!(after == before || sum(&after) == 0);
        assert!(states.gates(&fadt).len() <= 3);
    }
}
