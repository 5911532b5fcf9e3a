//! The secrets from which a boot's keys are drawn.

use core::time::Duration;

use uefi::{boot, proto::rng::Rng};

use super::service;
use crate::cpu::instructions::{random, timestamp};

/// Mixes every source that the machine has, so that one good source is enough.
pub fn seed() -> [u8; 32] {
    let mut pool = blake3::Hasher::new_derive_key("falsework vmm session seed 1");
    let mut bytes = [0; 32];
    if service::<Rng>().is_some_and(|mut rng| rng.get_rng(None, &mut bytes).is_ok()) {
        pool.update(&bytes);
    }
    for _ in 0..64 {
        // The delay follows another clock than the counter's, and so jitters against it.
        boot::stall(Duration::from_micros(1));
        pool.update(&timestamp().to_le_bytes());
        pool.update(&random().unwrap_or_default().to_le_bytes());
    }
    pool.finalize().into()
}
