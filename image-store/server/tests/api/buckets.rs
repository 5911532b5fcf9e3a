//! Packs in a real S3 server.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::json;
use tempfile::TempDir;

use crate::releases::{self, copy};
use crate::s3::{Prefix, SERVER_VARIABLE, Server};
use crate::samples::*;
use crate::store::{Store, path_of};

/// One test, since the server takes seconds to start.
#[test]
fn a_bucket_holds_the_packs_and_belongs_to_one_store() {
    let mut server = Server::start();
    let bucket = Prefix::new(&server.url);
    let mut store = Store::on(Some(bucket.clone()), &[]);
    let old = noise(1, 3 * MIB);
    let new = patched(&old, MIB, &noise(2, 2 * MIB));
    let (dropped, kept) = (store.import(&old), store.import(&new));
    let tree = store.put(&store.new_tree(), "/motd", b"hello");
    assert!(store.files("packs").is_empty());
    assert_eq!(store.collect(&[&kept, &tree]).status, 200);
    assert_eq!(store.get(&path_of(&dropped)).problem(), "404 not-found");
    assert!(store.get("/usage").json()["stored_bytes"].as_u64().unwrap() >> 20 == 3);

    let over_tls = ("FALSEWORK_STORE_S3_URL", &*bucket.url_at(&server.tls_url));
    store.kill();
    store.assert_stops(&[over_tls], "certificate");
    store.assert_stops(&[("FALSEWORK_STORE_S3_SECRET_KEY", "a guess")], "403");
    store.assert_stops(&[("FALSEWORK_STORE_S3_URL", "")], "are in a bucket");
    let elsewhere = Prefix::new(&server.url).url_at(&server.url);
    store.assert_stops(&[("FALSEWORK_STORE_S3_URL", &elsewhere)], "not that of");
    store.restart(&[
        over_tls,
        ("FALSEWORK_STORE_S3_CA_FILE", &server.certificate),
    ]);
    store.assert_holds(&kept, &new);

    // The bucket alone is enough to begin again on another machine.
    let mut heir = Store::on(None, &[]);
    heir.kill();
    (heir.bucket, heir.dir) = (Some(bucket), TempDir::new().unwrap());
    heir.assert_stops(&[], "not that of");
    heir.reindex();
    let refused = store.edit(&tree, json!([{"op": "mkdir", "path": "/late"}]));
    assert_eq!(refused.problem(), "503 bucket-unavailable");
    assert_eq!(store.collect(&[]).problem(), "503 bucket-unavailable");
    heir.assert_holds(&kept, &new);
    assert_eq!(heir.read(&tree, "/motd"), b"hello");

    let mut mover = Store::on(None, &[]);
    let moved = mover.import(&old);
    mover.bucket = Some(Prefix::new(&server.url));
    mover.reindex();
    assert!(mover.files("packs").is_empty());
    mover.assert_holds(&moved, &old);

    // An outage is not damage.
    server.kill();
    let root = format!("{}/objects/255/0", path_of(&kept));
    assert_eq!(heir.get(&root).problem(), "503 bucket-unavailable");
    let report = heir.scrub(&[&kept]);
    assert_eq!(report["state"], "failed");
    assert_eq!(report["damaged"], json!([]));
}

#[test]
fn samples_of_every_release_keep_their_bucket() {
    let server = Server::start();
    let make = |folder: &Path| {
        let bucket = Prefix::new(&server.url);
        let mut store = Store::on(Some(bucket.clone()), &[]);
        let tree = store.put(&store.new_tree(), "/motd", b"hello");
        store.kill();
        copy(store.dir.path(), &folder.join("store"));
        fs::create_dir_all(folder.join("bucket/packs")).unwrap();
        for key in bucket.list("packs").into_iter().chain(["mark".into()]) {
            fs::write(folder.join("bucket").join(&key), bucket.get(&key)).unwrap();
        }
        fs::write(folder.join("tree.json"), tree.to_string()).unwrap();
    };
    releases::check("store-bucket", make, |folder| {
        let (bucket, objects) = (Prefix::new(&server.url), folder.join("bucket"));
        let packs = fs::read_dir(objects.join("packs")).unwrap();
        let packs = packs.map(|it| format!("packs/{}", it.unwrap().file_name().display()));
        for key in packs.chain(["mark".into()]) {
            let bytes = fs::read(objects.join(&key)).unwrap();
            bucket.try_put(&key, &bytes).unwrap();
        }
        let mut store = Store::on(None, &[]);
        store.kill();
        copy(&folder.join("store"), store.dir.path());
        store.bucket = Some(bucket.clone());
        store.restart(&[]);

        let tree = serde_json::from_slice(&fs::read(folder.join("tree.json")).unwrap()).unwrap();
        let tree = store.put(&tree, "/news", b"a write checks the mark");
        assert_eq!(store.read(&tree, "/motd"), b"hello");

        store.kill();
        let later = b"falsework-bucket 99 of a later release\n";
        bucket.try_put("mark", later).unwrap();
        store.assert_stops(&[], "version \"99\"");
        store.assert_cannot_reindex("version \"99\"");
        assert_eq!(bucket.get("mark"), later);
    });
}

#[test]
#[ignore = "long: it makes over a thousand packs"]
fn a_listing_of_several_pages_is_read_to_its_end() {
    let server = Server::start();
    let mut store = Store::on(Some(Prefix::new(&server.url)), &[]);
    let mut tree = store.new_tree();
    for number in 0..1100u32 {
        tree = store.put(&tree, "/count", &number.to_be_bytes());
    }
    assert!(store.reindex().contains("in 1101 packs"));
    assert_eq!(store.collect(&[&tree]).status, 200);
    assert_eq!(store.packs().len(), 1);
    assert_eq!(store.read(&tree, "/count"), 1099u32.to_be_bytes());
}

#[test]
#[ignore = "long: it runs the quick tests again"]
fn every_quick_test_passes_with_the_packs_in_a_bucket() {
    let server = Server::start();
    let mut tests = Command::new(env::current_exe().unwrap());
    tests.env(SERVER_VARIABLE, &server.url);
    assert!(tests.status().unwrap().success());
}
