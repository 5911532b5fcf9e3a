//! The documents in `samples/` are version 1 of the format. The control plane's tests read them too.

use std::{fmt::Debug, fs, path::Path};

use falsework_orders::{
    DocumentError, Inventory, Moderation, Orders, Petition, Receipt, Report, decode, encode,
};
use fastrand::Rng;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// The samples whose names begin so.
fn samples(prefix: &str) -> Vec<Value> {
    let folder = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("samples")).unwrap();
    let mut files = Vec::from_iter(folder.map(Result::unwrap));
    files.retain(|file| file.file_name().to_string_lossy().starts_with(prefix));
    files.sort_by_key(fs::DirEntry::file_name);
    assert!(!files.is_empty());
    let parse = |file: fs::DirEntry| serde_json::from_slice(&fs::read(file.path()).unwrap());
    files.into_iter().map(|file| parse(file).unwrap()).collect()
}

fn read<T: DeserializeOwned>(document: &Value) -> Result<T, DocumentError> {
    decode(document.to_string().as_bytes())
}

fn stream_orders() -> Value {
    samples("orders-stream").remove(0)
}

fn check_samples<T: Serialize + DeserializeOwned + PartialEq + Debug>(prefix: &str) {
    for mut sample in samples(prefix) {
        let document: T = read(&sample).unwrap();
        assert_eq!(
            serde_json::from_slice::<Value>(&encode(&document)).unwrap(),
            sample
        );
        sample["added_later"] = json!({"list": [1.5, null]});
        assert_eq!(read::<T>(&sample).unwrap(), document);
    }
}

#[test]
fn every_sample_is_written_as_it_was_read_and_may_gain_fields() {
    check_samples::<Inventory>("inventory");
    check_samples::<Petition>("petition");
    check_samples::<Orders>("orders");
    check_samples::<Report>("report");
    check_samples::<Receipt>("receipt");
}

#[test]
fn orders_bring_their_bytes_and_need_no_moderation() {
    let mut sample = stream_orders();
    sample.as_object_mut().unwrap().remove("moderation");
    let Ok(Orders::Stream(orders)) = read(&sample) else {
        panic!("these are not stream orders");
    };
    assert_eq!((orders.deployment[15], orders.root), (15, [0xab; 32]));
    assert_eq!(orders.overlay[0].data[509..], [0, 0x55, 0xaa]);
    assert_eq!(orders.moderation, Moderation::default());
}

#[test]
fn a_receipt_tells_no_change_from_no_limit() {
    let moderation = |receipt| read::<Receipt>(&receipt).unwrap().moderation;
    assert_eq!(moderation(json!({"version": 1})), None);
    let lifted = json!({"version": 1, "moderation": {"max_bytes_per_second": null}});
    assert_eq!(moderation(lifted), Some(Moderation::default()));
}

#[test]
fn bad_orders_are_refused_with_the_cause() {
    for (pointer, value, cause) in [
        ("/version", json!(2), "has version 2"),
        ("/verb", json!("encrypt"), "unknown variant `encrypt`"),
        ("/fresh", json!("no"), "expected a boolean"),
        ("/root", json!("abab"), "length"),
        ("/image_bytes", json!(-1), "expected u64"),
        ("/state", json!({"offset": 0}), "missing field `length`"),
        ("/overlay/0/data", json!("no base64"), "Invalid"),
    ] {
        let mut sample = stream_orders();
        *sample.pointer_mut(pointer).unwrap() = value;
        let message = read::<Orders>(&sample).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn no_mark_of_a_deployment_has_a_default() {
    for mark in ["fresh", "filled", "zeroed"] {
        let mut sample = stream_orders();
        sample.as_object_mut().unwrap().remove(mark);
        assert!(read::<Orders>(&sample).is_err(), "{mark}");
    }
}

#[test]
fn deep_nesting_does_not_exhaust_the_stack() {
    let (open, close) = ("[".repeat(100_000), "]".repeat(100_000));
    let text = format!(r#"{{"version":1,"verb":"erase","more":{open}{close}}}"#);
    let message = decode::<Orders>(text.as_bytes()).unwrap_err().to_string();
    assert!(message.contains("recursion limit"), "{message}");
}

/// Whatever a damaged sample is read as must survive being written and read again.
fn fuzz<T: Serialize + DeserializeOwned + PartialEq + Debug>(prefix: &str) {
    let (mut rng, alphabet) = (Rng::with_seed(1), b"{}[]\",:\\-.e09af \0\xff");
    for sample in samples(prefix) {
        let sample = sample.to_string().into_bytes();
        for _ in 0..2000 {
            let mut bytes = sample.clone();
            let start = rng.usize(..bytes.len());
            let end = bytes.len().min(start + rng.usize(..4));
            let noise = (0..rng.u8(..4)).map(|_| alphabet[rng.usize(..alphabet.len())]);
            bytes.splice(start..end, noise);
            if let Ok(document) = decode::<T>(&bytes) {
                assert_eq!(decode::<T>(&encode(&document)).unwrap(), document);
            }
        }
    }
}

#[test]
fn damaged_documents_are_refused_or_read_consistently() {
    fuzz::<Inventory>("inventory");
    fuzz::<Petition>("petition");
    fuzz::<Orders>("orders");
    fuzz::<Report>("report");
    fuzz::<Receipt>("receipt");
}
