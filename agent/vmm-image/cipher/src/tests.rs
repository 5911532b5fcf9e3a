use sha2::{Digest, Sha256};

use crate::{Xts, block::Aes};

const KEY: &str = "2718281828459045235360287471352662497757247093699959574966967627\
                   3141592653589793238462643383279502884197169399375105820974944592";

/// IEEE 1619, annex B, vectors 10 to 14, which are all that it has for AES-256: the data unit's
/// number, the ciphertext's first block, and the SHA-256 of all of it.
const VECTORS: [(u64, &str, &str); 5] = [
    (
        0xff,
        "1c3b3a102f770386e4836c99e370cf9b",
        "e97e974fa393af794f7a4684395814cf820de60a01eaec677d87b452e316b364",
    ),
    (
        0xffff,
        "77a31251618a15e6b92d1d66dffe7b50",
        "def4fad29e95dfe1a24b1ad4620f86d7be094cced5b19e0b121aa82d9e6baf98",
    ),
    (
        0xffffff,
        "e387aaa58ba483afa7e8eb469778317e",
        "8bf44861a081dd660d91ce615b5cdfb4d5df9d72c3025c12e67cc0ae097fa5d5",
    ),
    (
        0xffffffff,
        "bf53d2dade78e822a4d949a9bc6766b0",
        "c706140a11affda7402234f5e6331eacbfeb687d8e80d83962691823bb3636f0",
    ),
    (
        0xffffffffff,
        "64497e5a831e4a932c09be3e5393376d",
        "afba71abc4e95b186d89a63a5437c1bafcfd1a18ca273970c534aba4f8d05282",
    ),
];

fn both(key: &[u8; 64], sector_bytes: usize) -> [Xts; 2] {
    [Aes::fastest, Aes::software].map(|aes| Xts::with(aes, key, sector_bytes))
}

#[test]
fn both_kinds_of_aes_pass_the_standards_vectors() {
    let key = hex::decode(KEY).unwrap().try_into().unwrap();
    let plain = Vec::from_iter((0..=255).chain(0..=255));
    for xts in both(&key, 512) {
        for (unit, first_block, digest) in VECTORS {
            let mut data = plain.clone();
            xts.encrypt(unit * 512, &mut data);
            assert_eq!(hex::encode(&data[..16]), first_block);
            assert_eq!(hex::encode(Sha256::digest(&data)), digest);
            xts.decrypt(unit * 512, &mut data);
            assert_eq!(data, plain);
        }
    }
}

#[test]
fn a_run_of_sectors_is_encrypted_as_each_would_be_alone() {
    let mut rng = fastrand::Rng::with_seed(1);
    for sector_bytes in [512, 4096].repeat(20) {
        let [fastest, software] = both(&std::array::from_fn(|_| rng.u8(..)), sector_bytes);
        let offset = rng.u64(..1 << 40) * sector_bytes as u64;
        let mut plain = vec![0; rng.usize(..100) * sector_bytes];
        rng.fill(&mut plain);
        let mut data = plain.clone();

        fastest.encrypt(offset, &mut data);
        for (number, sector) in data.chunks_mut(sector_bytes).enumerate() {
            software.decrypt(offset + (number * sector_bytes) as u64, sector);
        }

        assert_eq!(data, plain);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn aes_ni_is_used_where_the_cpu_has_it() {
    let has_it = std::arch::is_x86_feature_detected!("aes");
    assert_eq!(Xts::new(&[1; 64], 512).is_accelerated(), has_it);
}
