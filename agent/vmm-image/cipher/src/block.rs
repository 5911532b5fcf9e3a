//! AES-256 on runs of masked blocks, by whichever means the CPU has.

use alloc::boxed::Box;

use aes::{
    Aes256,
    cipher::{Array, BlockCipherDecrypt, BlockCipherEncrypt, KeyInit},
};

#[cfg(target_arch = "x86_64")]
use crate::aes_ni::AesNi;

pub type Block = [u8; 16];

/// What x<sup>128</sup> reduces to in the field of the masks.
pub const REDUCTION: u128 = 0x87;

/// Both kinds wipe their round keys when they are dropped.
pub enum Aes {
    #[cfg(target_arch = "x86_64")]
    Hardware(Box<AesNi>),
    /// Bitsliced, so that its timing says nothing of the key.
    Software(Box<Aes256>),
}

impl Aes {
    pub fn fastest(key: &[u8; 32]) -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(hardware) = AesNi::new(key) {
            return Self::Hardware(hardware);
        }
        Self::software(key)
    }

    pub fn software(key: &[u8; 32]) -> Self {
        Self::Software(Box::new(Aes256::new(key.into())))
    }

    /// The data is one run of blocks for each mask. Before and after the cipher, each block has its
    /// run's mask added, doubled once for each block before it.
    pub fn encrypt(&self, masks: &[Block], data: &mut [u8]) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Hardware(aes) => aes.encrypt(masks, data),
            Self::Software(aes) => masked(masks, data, |blocks| aes.encrypt_blocks(blocks)),
        }
    }

    pub fn decrypt(&self, masks: &[Block], data: &mut [u8]) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Hardware(aes) => aes.decrypt(masks, data),
            Self::Software(aes) => masked(masks, data, |blocks| aes.decrypt_blocks(blocks)),
        }
    }
}

fn masked(masks: &[Block], data: &mut [u8], cipher: impl FnOnce(&mut [aes::Block])) {
    let run_bytes = data.len() / masks.len();
    let add_masks = |data: &mut [u8]| {
        for (mask, run) in masks.iter().zip(data.chunks_exact_mut(run_bytes)) {
            let mut mask = u128::from_le_bytes(*mask);
            for block in run.as_chunks_mut().0 {
                *block = (u128::from_le_bytes(*block) ^ mask).to_le_bytes();
                mask = mask << 1 ^ (mask as i128 >> 127) as u128 & REDUCTION;
            }
        }
    };
    add_masks(data);
    cipher(Array::cast_slice_from_core_mut(data.as_chunks_mut().0));
    add_masks(data);
}
