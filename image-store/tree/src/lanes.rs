//! BLAKE3 on four inputs at once, with SSE2, for the VMM.
//!
//! Its compiler may not use vector registers, since they hold the guest's values. This assembly
//! puts them all back, and its legacy encodings keep their upper halves intact. Names and numbers
//! are those of the BLAKE3 paper, section 2.
#![allow(unsafe_code)]

use core::{arch::naked_asm, array, mem::offset_of};

use blake3::hazmat::{Mode, merge_subtrees_non_root, merge_subtrees_root};

use crate::Hash;

const LANES: usize = 4;
const BLOCK_BYTES: usize = 64;
const LEAF_BLOCKS: usize = 16;
const LEAST_BYTES: usize = LANES * LEAF_BLOCKS * BLOCK_BYTES;
const IV: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];
const ROUNDS: usize = 7;
const PERMUTATION: [usize; 16] = [2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8];
/// Where each round finds its words in the message.
static SCHEDULE: [[u8; 16]; ROUNDS] = {
    let (mut places, mut at) = ([[0; _]; _], 0);
    while at < ROUNDS * 16 {
        let (round, word) = (at / 16, at % 16);
        places[round][word] = match round {
            0 => (word * size_of::<Word>()) as u8,
            _ => places[round - 1][PERMUTATION[word]],
        };
        at += 1;
    }
    places
};
/// The flags of each block.
static PARENT: [Word; 1] = [Word::all(4)];
static LEAF: [Word; LEAF_BLOCKS] = {
    let mut flags = [Word::all(0); _];
    (flags[0], flags[LEAF_BLOCKS - 1]) = (Word::all(1), Word::all(2));
    flags
};

/// One word of each lane.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
struct Word([u32; LANES]);

impl Word {
    const fn all(value: u32) -> Self {
        Self([value; LANES])
    }
}

/// What the assembly works in. It asks for more alignment than a stack promises, so it rests on none.
#[repr(C, align(64))]
struct Scratch {
    iv: [Word; 8],
    block_bytes: Word,
    counters: Word,
    output: [Word; 8],
    message: [Word; 16],
    /// The state's words 8 and 10 take turns in one register, which leaves another for rotations.
    spilled: [Word; 2],
    saved: [Word; 16],
}

impl Scratch {
    fn new() -> Self {
        let zero = Word::all(0);
        Self {
            iv: IV.map(Word::all),
            block_bytes: Word::all(BLOCK_BYTES as u32),
            counters: zero,
            output: [zero; _],
            message: [zero; _],
            spilled: [zero; _],
            saved: [zero; _],
        }
    }
}

/// The hash, if the length is a power of two and fills the lanes, as that of a chunk or node does.
pub fn hash(bytes: &[u8]) -> Option<Hash> {
    let fits = bytes.len().is_power_of_two() && (LEAST_BYTES..1 << 31).contains(&bytes.len());
    fits.then(|| {
        let [a, b, c, d] = quarters(&mut Scratch::new(), bytes, 0);
        let merge = |left, right| merge_subtrees_non_root(left, right, Mode::Hash);
        merge_subtrees_root(&merge(&a, &b), &merge(&c, &d), Mode::Hash).into()
    })
}

/// The chaining value of each quarter of a subtree, which begins `offset` bytes into the input.
fn quarters(scratch: &mut Scratch, bytes: &[u8], offset: usize) -> [Hash; LANES] {
    if bytes.len() == LEAST_BYTES {
        let first = offset / (LEAF_BLOCKS * BLOCK_BYTES);
        scratch.counters = Word(array::from_fn(|lane| (first + lane) as u32));
        return compress(scratch, bytes, &LEAF);
    }
    let (left, right) = bytes.split_at(bytes.len() / 2);
    let eighths = [
        quarters(scratch, left, offset),
        quarters(scratch, right, offset + left.len()),
    ];
    scratch.counters = Word::all(0);
    compress(scratch, eighths.as_flattened().as_flattened(), &PARENT)
}

/// Chains the blocks of each quarter of `bytes`.
fn compress(scratch: &mut Scratch, bytes: &[u8], flags: &[Word]) -> [Hash; LANES] {
    let lane_bytes = flags.len() * BLOCK_BYTES;
    assert!(lane_bytes > 0 && bytes.len() == LANES * lane_bytes);
    // SAFETY: every x86-64 CPU has SSE2, and the lengths agree.
    unsafe { chain(scratch, bytes.as_ptr(), lane_bytes, flags.as_ptr()) };
    array::from_fn(|lane| {
        let words = scratch.output.map(|word| word.0[lane].to_le_bytes());
        (words.as_flattened().try_into()).expect("eight words are a hash")
    })
}

/// XMMn holds the state's word n, except that XMM10 is scratch. Rotations are two shifts, and no
/// shuffle: an emulator is many times slower at those.
///
/// # Safety
/// `input` must be four lanes of `lane_bytes`, and `flags` one word for each block of a lane.
#[unsafe(naked)]
unsafe extern "sysv64" fn chain(
    scratch: &mut Scratch,
    input: *const u8,
    lane_bytes: usize,
    flags: *const Word,
) {
    naked_asm!(
        ".macro lanes_mix to, from, into, bits",
        "paddd xmm\\to, xmm\\from",
        "pxor xmm\\into, xmm\\to",
        "movdqa xmm10, xmm\\into",
        "psrld xmm\\into, \\bits",
        "pslld xmm10, 32 - \\bits",
        "por xmm\\into, xmm10",
        ".endm",
        // R10 holds the places of the next message words.
        ".macro lanes_take a",
        "movzx eax, r10b",
        "shr r10, 8",
        "paddd xmm\\a, [rdi + rax + {message}]",
        ".endm",
        ".macro lanes_g a, b, c, d",
        "lanes_take \\a",
        "lanes_mix \\a, \\b, \\d, 16",
        "lanes_mix \\c, \\d, \\b, 12",
        "lanes_take \\a",
        "lanes_mix \\a, \\b, \\d, 8",
        "lanes_mix \\c, \\d, \\b, 7",
        ".endm",
        // Interleaves two registers. The lower halves go to the first, and the upper to the third.
        ".macro lanes_weave unit, low, other, high",
        "movdqa xmm\\high, xmm\\low",
        "punpckl\\unit xmm\\low, xmm\\other",
        "punpckh\\unit xmm\\high, xmm\\other",
        ".endm",

        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movdqa [rdi + {saved} + 16 * \\n], xmm\\n",
        ".endr",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movdqa xmm\\n, [rdi + {iv} + 16 * \\n]",
        ".endr",
        "push rbx",
        "lea r8, [rsi + rdx]",
        "lea r9, [rdx + 2 * rdx]",

        // One block of each lane, turned so that a register has the same word of all four.
        "2:",
        ".irp n, 0, 1, 2, 3",
        "movdqu xmm8, [rsi + 16 * \\n]",
        "movdqu xmm9, [rsi + rdx + 16 * \\n]",
        "movdqu xmm10, [rsi + 2 * rdx + 16 * \\n]",
        "movdqu xmm11, [rsi + r9 + 16 * \\n]",
        "lanes_weave dq, 8, 9, 12",
        "lanes_weave dq, 10, 11, 13",
        "lanes_weave qdq, 8, 10, 9",
        "lanes_weave qdq, 12, 13, 11",
        "movdqa [rdi + {message} + 64 * \\n], xmm8",
        "movdqa [rdi + {message} + 64 * \\n + 16], xmm9",
        "movdqa [rdi + {message} + 64 * \\n + 32], xmm12",
        "movdqa [rdi + {message} + 64 * \\n + 48], xmm11",
        ".endr",
        "movdqa xmm8, [rdi + {iv} + 32]",
        "movdqa [rdi + {spilled} + 16], xmm8",
        "movdqa xmm8, [rdi + {iv}]",
        "movdqa xmm9, [rdi + {iv} + 16]",
        "movdqa xmm11, [rdi + {iv} + 48]",
        "movdqa xmm12, [rdi + {counters}]",
        "pxor xmm13, xmm13",
        "movdqa xmm14, [rdi + {block_bytes}]",
        "movdqa xmm15, [rcx]",
        "lea r11, [rip + {schedule}]",
        "mov ebx, {rounds}",
        "jmp 3f",

        // One round. An emulator looks a loop up anew at each turn if it crosses a page.
        ".p2align 11",
        "3:",
        "mov r10, [r11]",
        "lanes_g 0, 4, 8, 12",
        "lanes_g 1, 5, 9, 13",
        "movdqa [rdi + {spilled}], xmm8",
        "movdqa xmm8, [rdi + {spilled} + 16]",
        "lanes_g 2, 6, 8, 14",
        "lanes_g 3, 7, 11, 15",
        "mov r10, [r11 + 8]",
        "lanes_g 0, 5, 8, 15",
        "lanes_g 1, 6, 11, 12",
        "movdqa [rdi + {spilled} + 16], xmm8",
        "movdqa xmm8, [rdi + {spilled}]",
        "lanes_g 2, 7, 8, 13",
        "lanes_g 3, 4, 9, 14",
        "add r11, 16",
        "sub ebx, 1",
        "jnz 3b",

        "pxor xmm0, xmm8",
        "pxor xmm1, xmm9",
        "pxor xmm2, [rdi + {spilled} + 16]",
        "pxor xmm3, xmm11",
        "pxor xmm4, xmm12",
        "pxor xmm5, xmm13",
        "pxor xmm6, xmm14",
        "pxor xmm7, xmm15",
        "add rcx, 16",
        "add rsi, 64",
        "cmp rsi, r8",
        "jb 2b",

        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movdqa [rdi + {output} + 16 * \\n], xmm\\n",
        ".endr",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movdqa xmm\\n, [rdi + {saved} + 16 * \\n]",
        ".endr",
        "pop rbx",
        "ret",
        ".irp name, mix, take, g, weave",
        ".purgem lanes_\\name",
        ".endr",
        rounds = const ROUNDS,
        schedule = sym SCHEDULE,
        iv = const offset_of!(Scratch, iv),
        block_bytes = const offset_of!(Scratch, block_bytes),
        counters = const offset_of!(Scratch, counters),
        output = const offset_of!(Scratch, output),
        message = const offset_of!(Scratch, message),
        spilled = const offset_of!(Scratch, spilled),
        saved = const offset_of!(Scratch, saved),
    )
}

#[cfg(test)]
mod tests {
    use alloc::vec;
    use core::arch::asm;

    use super::*;

    #[test]
    fn it_agrees_with_the_library_at_any_alignment_and_declines_other_lengths() {
        let mut bytes = vec![0; (1 << 20) + 8];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        for (start, power) in (12..=20).enumerate() {
            let input = &bytes[start..][..1 << power];
            assert_eq!(hash(input), Some(blake3::hash(input).into()));
            assert_eq!(hash(&input[1..]), None);
        }
        assert_eq!(hash(&bytes[..2048]), None);
    }

    #[test]
    fn every_vector_register_is_left_as_it_was() {
        let before: [u128; 16] = array::from_fn(|_| fastrand::u128(..));
        let (mut after, input) = ([0_u128; 16], [7_u8; LANES * BLOCK_BYTES]);
        // SAFETY: the lengths agree, and all that a call may change is declared.
        unsafe {
            asm!(
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                "movdqu xmm\\n, [r12 + 16 * \\n]",
                ".endr",
                "call {chain}",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                "movdqu [r13 + 16 * \\n], xmm\\n",
                ".endr",
                chain = sym chain,
                in("r12") &before,
                in("r13") &mut after,
                in("rdi") &mut Scratch::new(),
                in("rsi") &input,
                in("rdx") BLOCK_BYTES,
                in("rcx") &PARENT,
                clobber_abi("sysv64"),
            );
        }
        assert_eq!(before, after);
    }
}
