//! AES-256 on whole blocks, by whichever means the CPU has.

use alloc::boxed::Box;

use aes::{
    Aes256,
    cipher::{Array, BlockCipherDecrypt, BlockCipherEncrypt, KeyInit},
};

#[cfg(target_arch = "x86_64")]
use crate::aes_ni::AesNi;

pub type Block = [u8; 16];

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

    pub fn encrypt(&self, blocks: &mut [Block]) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Hardware(aes) => aes.encrypt(blocks),
            Self::Software(aes) => aes.encrypt_blocks(Array::cast_slice_from_core_mut(blocks)),
        }
    }

    pub fn decrypt(&self, blocks: &mut [Block]) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Hardware(aes) => aes.decrypt(blocks),
            Self::Software(aes) => aes.decrypt_blocks(Array::cast_slice_from_core_mut(blocks)),
        }
    }
}
