//! What the pre-boot stage reads from firmware and from images, well formed and not.

mod acpi;
mod arguments;
mod boot_options;
mod loaders;
mod sleep;

use fastrand::Rng;

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// Many copies of `sample`, each with a few bytes changed, added or cut off.
fn mutants(sample: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut rng = Rng::with_seed(1);
    (0..5000).map(move |_| {
        let mut bytes = sample.to_vec();
        for _ in 0..rng.u8(1..6) {
            let at = rng.usize(..=bytes.len());
            let byte = [0, 0xff, 0xd8, rng.u8(..)][rng.usize(..4)];
            match (rng.u8(..8), bytes.get_mut(at)) {
                (0, _) => bytes.truncate(at),
                (1, _) | (_, None) => bytes.insert(at, byte),
                (_, Some(old)) => *old = byte,
            }
        }
        bytes
    })
}
