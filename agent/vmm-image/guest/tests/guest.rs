//! Known encodings and tables, and noise.

use std::collections::HashMap;

use falsework_vmm_guest::{
    instruction::{Access, MAX_BYTES, Registers, Transfer, decode},
    ipi::{self, Ipi, Kind, Touch},
    memory_types::MemoryTypes,
    msr::{self, APIC_BASE},
    paging::{LARGE, PRESENT, index, translate},
};

fn registers() -> Registers {
    std::array::from_fn(|number| 0x1122_3344_5566_7700 + number as u64)
}

#[test]
fn stores_carry_their_value_at_their_width() {
    let cases: [(&[u8], usize, u64); 7] = [
        (&[0x89, 0x08], 4, 0x5566_7701),                 // mov [rax], ecx
        (&[0x4c, 0x89, 0x38], 8, 0x1122_3344_5566_770f), // mov [rax], r15
        (&[0x66, 0x89, 0x10], 2, 0x7702),                // mov [rax], dx
        (&[0x88, 0x38], 1, 0x77),                        // mov [rax], bh
        (&[0x40, 0x88, 0x38], 1, 0x07),                  // mov [rax], dil
        (&[0xc7, 0, 0xff, 0xff, 0xff, 0xff], 4, 0xffff_ffff), // mov dword [rax], -1
        (&[0x48, 0xc7, 0, 0xff, 0xff, 0xff, 0xff], 8, !0), // mov qword [rax], -1
    ];
    for (code, bytes, value) in cases {
        let (length, transfer) = (code.len(), Transfer::Store(value));
        let expected = Access {
            length,
            bytes,
            transfer,
        };
        assert_eq!(decode(code, 64, &registers()), Some(expected), "{code:x?}");
    }
}

#[test]
fn loads_change_what_the_cpu_would() {
    let cases: [(&[u8], usize, u64); 5] = [
        (&[0x8b, 0x08], 1, 0xab),                        // mov ecx, [rax]
        (&[0x66, 0x8b, 0x08], 1, 0x1122_3344_5566_00ab), // mov cx, [rax]
        (&[0x8a, 0x28], 1, 0x1122_3344_5566_ab01),       // mov ch, [rax]
        (&[0x44, 0x8a, 0x08], 9, 0x1122_3344_5566_77ab), // mov r9b, [rax]
        (&[0x44, 0x0f, 0xb6, 0x20], 12, 0xab),           // movzx r12d, byte [rax]
    ];
    for (code, number, value) in cases {
        let (mut actual, mut expected) = (registers(), registers());
        let Transfer::Load(into) = decode(code, 64, &actual).unwrap().transfer else {
            panic!("{code:x?} is a load");
        };
        into.set(&mut actual, 0xab);
        expected[number] = value;
        assert_eq!(actual, expected, "{code:x?}");
    }
}

#[test]
fn other_instructions_are_not_guessed_at() {
    // rep movsb; or [rax], ecx; mov ds, [rax]; mov eax, ecx; a move that is cut short.
    for code in [
        &[0xf3, 0xa4][..],
        &[0x09, 0x08],
        &[0x8e, 0x18],
        &[0x89, 0xc8],
        &[0x89],
    ] {
        assert_eq!(decode(code, 64, &registers()), None, "{code:x?}");
    }
}

#[test]
fn noise_decodes_to_a_sound_access_or_to_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut decoded = 0;
    for _ in 0..200_000 {
        let code: Vec<u8> = (0..random.usize(..=MAX_BYTES))
            .map(|_| random.u8(..))
            .collect();
        let Some(access) = decode(&code, 16 << random.u32(..3), &registers()) else {
            continue;
        };
        decoded += 1;
        assert!((1..=code.len()).contains(&access.length));
        match access.transfer {
            Transfer::Load(into) => into.set(&mut registers(), !0),
            Transfer::Store(value) => assert_eq!(u128::from(value) >> (8 * access.bytes), 0),
        }
    }
    assert!(decoded > 1000);
}

#[test]
fn pages_of_every_size_translate_at_both_depths() {
    let (linear, page) = (0xffff_8123_4567_89ab, 0x80_0000_0000);
    for levels in [4, 5] {
        for (leaf, offset) in [(1, 0x9ab), (2, 0x7_89ab), (3, 0x567_89ab)] {
            let table = |level: u32| u64::from(level) << 12;
            // Bit 12 of a large page's entry picks its memory type, and is no part of its address.
            let entry = |level| match level {
                1 => page,
                _ if level == leaf => page | LARGE | 1 << 12,
                _ => table(level - 1),
            };
            let memory: HashMap<u64, u64> = (leaf..=levels)
                .map(|at| {
                    (
                        table(at) + 8 * index(linear, at) as u64,
                        entry(at) | PRESENT | 1 << 63,
                    )
                })
                .collect();
            let read = |address| memory.get(&address).copied().unwrap_or(0);
            let root = table(levels) | 5;
            assert_eq!(translate(root, levels, linear, read), Some(page + offset));
            assert_eq!(translate(root, levels, linear ^ 1 << 30, read), None);
        }
    }
    assert_eq!(translate(0, 0, 0x7c00, |_| 0), Some(0x7c00));
}

#[test]
fn the_commands_that_start_a_cpu_are_recognized() {
    let to_third = |command| Ipi::from_xapic(command, 3 << 24);
    assert_eq!(to_third(0xc500).kind(), Kind::Init);
    assert_eq!(to_third(0x8500).kind(), Kind::Other);
    assert_eq!(to_third(0x069a).kind(), Kind::Startup(0x9a));
    assert_eq!(to_third(0x069a).with_vector(7).kind(), Kind::Startup(7));

    let reached = |ipi: Ipi| {
        (0..4)
            .filter(|&id| ipi.may_reach(id, 0))
            .collect::<Vec<_>>()
    };
    assert_eq!(reached(to_third(0xc500)), [3]);
    assert_eq!(reached(to_third(0xc_4500)), [1, 2, 3]);
    assert_eq!(reached(Ipi::from_xapic(0x4500, !0)), [0, 1, 2, 3]);
    assert_eq!(reached(Ipi::from_x2apic(2 << 32 | 0x4500)), [2]);
}

#[test]
fn only_a_whole_write_of_the_command_register_is_a_command() {
    assert_eq!(ipi::touch(0x300, 4), Some(Touch::Whole));
    for (offset, bytes) in [
        (0x300, 8),
        (0x300, 2),
        (0x301, 4),
        (0x304, 4),
        (0x30f, 1),
        (0x2fc, 8),
    ] {
        assert_eq!(ipi::touch(offset, bytes), Some(Touch::Askew), "{offset:#x}");
    }
    for offset in [0xb0, 0x2fc, 0x310] {
        assert_eq!(ipi::touch(offset, 4), None);
    }
}

#[test]
fn the_apic_may_change_its_mode_but_not_its_place() {
    let may_write = |value| msr::may_write(APIC_BASE, value, || Some(0xfee0_0900));
    assert!(may_write(0xfee0_0d00) && may_write(0xfee0_0100));
    assert!(!may_write(0xfee0_1900) && !may_write(0x1_fee0_0900));
}

#[test]
fn the_memory_map_and_smm_stay_as_firmware_set_them() {
    for (number, _) in msr::PINNED {
        assert!(msr::may_write(number, 1 << 30, || Some(1 << 30)));
        assert!(!msr::may_write(number, 1 << 31, || Some(1 << 30)));
        assert!(!msr::may_write(number, 0, || None));
    }
    assert!(msr::may_write(0x277, 6, || unreachable!()));
}

#[test]
fn memory_types_follow_the_fixed_and_the_variable_ranges() {
    const GIB: u64 = 1 << 30;
    let mask = |bytes: u64| 0xff_ffff_ffff & !(bytes - 1) | 0x800;
    let with_default = |default: u64| {
        MemoryTypes::read(move |number| match number {
            0xfe => 0x503,
            0x2ff => default,
            // Write-back for 4 GiB, but uncached for the last 256 MiB of those; then one that is off.
            0x200 => 6,
            0x201 => mask(4 * GIB),
            0x202 => 4 * GIB - GIB / 4,
            0x203 => mask(GIB / 4),
            0x204 | 0x205 | 0x259 => 0,
            0x26f => 0x0500_0000_0000_0000,
            0x250 | 0x258 | 0x268..=0x26e => 0x0606_0606_0606_0606,
            _ => panic!("the CPU has no register {number:#x}"),
        })
    };
    let types = with_default(0xc00);
    let small = [0x9_f000, 0xa_0000, 0xc_0000, 0xf_e000, 0xf_f000, 0x10_0000];
    assert_eq!(
        small.map(|at| types.of(at, 4096).unwrap()),
        [6, 0, 6, 0, 5, 6]
    );
    let huge = [0, 1, 3, 4].map(|at| types.of(at * GIB, GIB));
    assert_eq!(huge, [None, Some(6), None, Some(0)]);
    assert_eq!(types.of(3 * GIB, 2 << 20), Some(6));
    assert_eq!(types.of(0xfee0_0000, 2 << 20), Some(0));
    assert_eq!(with_default(0x800).of(0, GIB), Some(6));
    assert_eq!(with_default(0x406).of(GIB, GIB), Some(0));
}
