//! AES-256 by the CPU's own instructions.
//!
//! The vector registers hold the guest's values. Each piece of assembly puts back those that it
//! uses, which also leaves no round key in them. The legacy encodings keep the upper halves intact.
#![allow(unsafe_code)]

use alloc::boxed::Box;
use core::arch::{asm, x86_64::__cpuid};

use zeroize::Zeroize;

use crate::block::{Block, REDUCTION};

const ROUNDS: usize = 14;
const KEY_WORDS: usize = 8;
const AES_AND_SSE4_1: u32 = 1 << 25 | 1 << 19;

type RoundKeys = [Block; ROUNDS + 1];

/// Aligned, since the VMM's allocator puts plain bytes where devices can reach them.
#[repr(align(16))]
pub struct AesNi {
    encryption: RoundKeys,
    decryption: RoundKeys,
}

/// Runs each block through all rounds, masked before and after. The keys take fifteen registers, and
/// the block the last, so the mask is in two ordinary ones. Blocks are independent, so the CPU
/// overlaps them by itself.
macro_rules! apply {
    ($round:literal, $keys:expr, $masks:expr, $data:expr) => {{
        let mut saved: [Block; 16] = [[0; 16]; 16];
        let run_bytes = $data.len() / $masks.len();
        assert!(run_bytes > 0 && run_bytes % 16 == 0 && run_bytes * $masks.len() == $data.len());
        let data = $data.as_mut_ptr_range();
        // SAFETY: `AesNi` exists only where the CPU has these instructions. The data is one run of
        // whole blocks for each mask. The code touches the four arrays alone, and restores every
        // vector register.
        unsafe {
            asm!(
                "movdqu [{saved} + 16 * 15], xmm15",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14",
                "movdqu [{saved} + 16 * \\n], xmm\\n",
                "movdqu xmm\\n, [{keys} + 16 * \\n]",
                ".endr",
                "jmp 3f",
                // An emulator looks a loop up anew at each turn if it crosses a page.
                ".p2align 8",
                "2:",
                "mov {a}, [{at}]",
                "mov {b}, [{at} + 8]",
                "xor {a}, {low}",
                "xor {b}, {high}",
                "movq xmm15, {a}",
                "pinsrq xmm15, {b}, 1",
                "pxor xmm15, xmm0",
                ".irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13",
                concat!($round, " xmm15, xmm\\n"),
                ".endr",
                concat!($round, "last xmm15, xmm14"),
                "movq {a}, xmm15",
                "pextrq {b}, xmm15, 1",
                "xor {a}, {low}",
                "xor {b}, {high}",
                "mov [{at}], {a}",
                "mov [{at} + 8], {b}",
                // The mask is doubled.
                "mov {a}, {high}",
                "sar {a}, 63",
                "and {a}, {reduction}",
                "shld {high}, {low}, 1",
                "add {low}, {low}",
                "xor {low}, {a}",
                "add {at}, 16",
                "cmp {at}, {run_end}",
                "jb 2b",
                "cmp {at}, {end}",
                "jae 4f",
                "3:",
                "mov {low}, [{masks}]",
                "mov {high}, [{masks} + 8]",
                "add {masks}, 16",
                "lea {run_end}, [{at} + {run_bytes}]",
                "jmp 2b",
                "4:",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
                "movdqu xmm\\n, [{saved} + 16 * \\n]",
                ".endr",
                saved = in(reg) saved.as_mut_ptr(),
                keys = in(reg) $keys.as_ptr(),
                masks = inout(reg) $masks.as_ptr() => _,
                at = inout(reg) data.start => _,
                end = in(reg) data.end,
                run_bytes = in(reg) run_bytes,
                run_end = out(reg) _,
                low = out(reg) _,
                high = out(reg) _,
                a = out(reg) _,
                b = out(reg) _,
                reduction = const REDUCTION,
                options(nostack),
            );
        }
    }};
}

/// Runs one instruction on a block in XMM0.
macro_rules! on_block {
    ($instruction:literal, $block:expr) => {{
        let (mut block, mut saved): (Block, Block) = ($block, [0; 16]);
        // SAFETY: as above.
        unsafe {
            asm!(
                "movdqu [{saved}], xmm0",
                "movdqu xmm0, [{block}]",
                $instruction,
                "movdqu [{block}], xmm0",
                "movdqu xmm0, [{saved}]",
                saved = in(reg) saved.as_mut_ptr(),
                block = in(reg) block.as_mut_ptr(),
                options(nostack, preserves_flags),
            );
        }
        block
    }};
}

impl AesNi {
    /// Expands the key (FIPS 197, 5.2 and 5.3.5), unless the CPU lacks the instructions.
    pub fn new(key: &[u8; 32]) -> Option<Box<Self>> {
        if __cpuid(1).ecx & AES_AND_SSE4_1 != AES_AND_SSE4_1 {
            return None;
        }
        let mut aes = Box::new(Self {
            encryption: [[0; 16]; _],
            decryption: [[0; 16]; _],
        });
        let words = aes.encryption.as_flattened_mut().as_chunks_mut::<4>().0;
        words[..KEY_WORDS].copy_from_slice(key.as_chunks().0);
        for at in KEY_WORDS..words.len() {
            let last = u32::from_le_bytes(words[at - 1]);
            let mixed = match at % KEY_WORDS {
                0 => substitute(last).rotate_right(8) ^ 1 << (at / KEY_WORDS - 1),
                4 => substitute(last),
                _ => last,
            };
            words[at] = (u32::from_le_bytes(words[at - KEY_WORDS]) ^ mixed).to_le_bytes();
        }
        for round in 0..=ROUNDS {
            aes.decryption[ROUNDS - round] = match round {
                0 | ROUNDS => aes.encryption[round],
                _ => on_block!("aesimc xmm0, xmm0", aes.encryption[round]),
            };
        }
        Some(aes)
    }

    pub fn encrypt(&self, masks: &[Block], data: &mut [u8]) {
        apply!("aesenc", self.encryption, masks, data);
    }

    pub fn decrypt(&self, masks: &[Block], data: &mut [u8]) {
        apply!("aesdec", self.decryption, masks, data);
    }
}

impl Drop for AesNi {
    fn drop(&mut self) {
        self.encryption.zeroize();
        self.decryption.zeroize();
    }
}

/// The S-box on each byte, without a table. The instruction puts that of the second word in the first.
fn substitute(word: u32) -> u32 {
    let block = (u128::from(word) << 32).to_le_bytes();
    u128::from_le_bytes(on_block!("aeskeygenassist xmm0, xmm0, 0", block)) as u32
}
