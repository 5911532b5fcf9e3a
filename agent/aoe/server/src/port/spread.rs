//! How the kernel deals frames out to the threads.

use libc::{
    BPF_A, BPF_ABS, BPF_ADD, BPF_ALU, BPF_B, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_MISC, BPF_MUL,
    BPF_RET, BPF_RSH, BPF_TAX, BPF_W, BPF_X, SKF_LL_OFF, sock_filter,
};

const SOURCE_TAIL: u32 = SKF_LL_OFF as u32 + 8;
const ATA_COMMAND: u32 = SKF_LL_OFF as u32 + 27;
const LBA_THIRD_BYTE: u32 = SKF_LL_OFF as u32 + 30;
/// Of the commands that are served, only the writes have it. AoE's own flag may be left unset.
const WRITE_BIT: u32 = 0x10;

/// Which frames go to the same thread, and so keep their order.
#[derive(Clone, Copy)]
pub enum Spread {
    /// Those of one sender.
    BySender,
    /// All writes, so that a repeated write never passes a newer one. Other requests go by their
    /// sender and 32 MiB stretch of the disk: a sequential run stays together to be merged, while
    /// scattered reads wait for the disk side by side.
    WritesInOrder,
}

impl Spread {
    /// Classic BPF whose result, modulo the number of sockets, picks one.
    pub(super) fn program(self) -> Vec<sock_filter> {
        // Fibonacci hashing, since the addresses of a rack often differ by a multiple of four.
        let sender = [
            step(BPF_LD | BPF_W | BPF_ABS, SOURCE_TAIL),
            step(BPF_ALU | BPF_MUL, 0x9e37_79b9),
            step(BPF_ALU | BPF_RSH, 16),
        ];
        let writes_to_the_first = [
            step(BPF_LD | BPF_B | BPF_ABS, ATA_COMMAND),
            sock_filter {
                jf: 1,
                ..step(BPF_JMP | BPF_JSET | BPF_K, WRITE_BIT)
            },
            step(BPF_RET | BPF_K, 0),
        ];
        let plus_stretch = [
            step(BPF_MISC | BPF_TAX, 0),
            step(BPF_LD | BPF_B | BPF_ABS, LBA_THIRD_BYTE),
            step(BPF_ALU | BPF_ADD | BPF_X, 0),
        ];
        let mut program = match self {
            Self::BySender => sender.to_vec(),
            Self::WritesInOrder => [writes_to_the_first, sender, plus_stretch].concat(),
        };
        program.push(step(BPF_RET | BPF_A, 0));
        program
    }
}

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}
