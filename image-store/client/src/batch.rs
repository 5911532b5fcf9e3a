//! The body that carries a run of objects. Each is its codec, its length in 32 bits, and its bytes.

use falsework_disk_tree::Codec;

/// The most objects in a batch.
pub const MAX_OBJECTS: usize = 256;

/// The most that a batch's objects hold, uncompressed.
pub const MAX_BYTES: usize = 4 << 20;

/// Adds an object to a batch.
pub fn append(batch: &mut Vec<u8>, codec: Codec, body: &[u8]) {
    batch.push(codec as u8);
    batch.extend_from_slice(&(body.len() as u32).to_le_bytes());
    batch.extend_from_slice(body);
}

/// Splits a batch into its objects, unless it is malformed.
pub fn parse(mut batch: &[u8]) -> Option<Vec<(Codec, Vec<u8>)>> {
    let mut objects = Vec::new();
    while let Some((&codec, rest)) = batch.split_first() {
        let (length, rest) = rest.split_first_chunk()?;
        let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        objects.push((codec.try_into().ok()?, body.to_vec()));
        batch = rest;
    }
    Some(objects)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_parses_only_where_an_object_ends() {
        let mut batch = Vec::new();
        append(&mut batch, Codec::Lz4, b"one");
        append(&mut batch, Codec::Raw, b"two");
        let objects = [(Codec::Lz4, b"one".to_vec()), (Codec::Raw, b"two".to_vec())];
        for cut in 0..=batch.len() {
            let expected = (cut % 8 == 0).then(|| objects[..cut / 8].to_vec());
            assert_eq!(parse(&batch[..cut]), expected);
        }
        assert_eq!(parse(&[9, 0, 0, 0, 0]), None, "an unknown codec");
    }
}
