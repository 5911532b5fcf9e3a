//! Collection frees what no root leads to, and nothing else.

use std::thread;

use serde_json::json;

use crate::samples::*;
use crate::store::{Store, path_of, roots};

#[test]
fn shared_chunks_outlive_the_disk_that_brought_them() {
    let mut store = Store::start();
    let old = noise(1, 2 * MIB);
    let new = patched(&old, MIB, &noise(2, MIB));
    let (dropped, kept) = (store.import(&old), store.import(&new));
    assert_eq!(
        store.collect(&[&dropped, &kept]).json(),
        json!({"freed_bytes": 0, "moved_bytes": 0})
    );

    let swept = store.collect(&[&kept]).json();
    for figure in ["freed_bytes", "moved_bytes"] {
        assert_eq!(swept[figure].as_u64().unwrap() >> 16, 16, "{swept}");
    }
    assert_eq!(store.get(&path_of(&dropped)).problem(), "404 not-found");
    store.assert_holds(&kept, &new);
    store.restart(&[]);
    store.assert_holds(&kept, &new);

    store.collect(&[]);
    assert_eq!(store.get("/usage").json()["objects"], 0);
    assert!(store.packs().is_empty());
    store.assert_holds(&store.import(&old), &old);
}

#[test]
fn every_level_of_a_tall_tree_is_kept() {
    let script = "qemu-img create -f qcow2 out 40G
        qemu-io -f qcow2 -c 'write -P 1 0 1k' -c 'write -P 2 17G 1k' -c 'write -P 3 41943039k 1k' out";
    let store = Store::start();
    let kept = store.import(&made_by(script, b""));
    let objects = store.get("/usage").json()["objects"].clone();
    store.collect(&[]);
    // The same disk again, but now in a pack that is mostly waste.
    store.import(&made_by(
        &format!("{script} -c 'write -s in 1G 1M'"),
        &noise(1, MIB),
    ));
    store.import(&made_by(script, b""));

    assert!(
        store.collect(&[&kept]).json()["moved_bytes"]
            .as_u64()
            .unwrap()
            > 0
    );
    assert_eq!(store.get("/usage").json()["objects"], objects);
    for chunk in [0, 17 << 14, (40 << 14) - 1] {
        assert_eq!(
            store
                .get(&format!("{}/objects/0/{chunk}", path_of(&kept)))
                .status,
            200
        );
    }
}

#[test]
fn a_disk_too_new_to_be_in_the_list_is_kept() {
    let store = Store::start();
    let files = [1, 2, 3].map(|seed| noise(seed, MIB));
    store.import(&files[0]);
    let upload = store.upload(&files[1]);
    let unrecorded = store.finish(&upload, &json!({}))["result"].clone();

    let collection = store.begin_collection();
    store.call("DELETE", &upload, b"");
    let (revived, new) = (store.import(&files[0]), store.import(&files[2]));
    assert_eq!(revived["new_stored_bytes"], 0);
    assert_eq!(store.call("PUT", &collection, &roots(&[])).status, 200);
    for (disk, file) in [revived, unrecorded, new].iter().zip(&files) {
        store.assert_holds(disk, file);
    }
}

#[test]
fn a_collection_runs_once_and_only_the_latest() {
    let mut store = Store::start();
    let (replaced, latest) = (store.begin_collection(), store.begin_collection());
    assert_eq!(store.call("PUT", &replaced, &roots(&[])).status, 404);
    assert_eq!(store.call("PUT", &latest, &roots(&[])).status, 200);
    assert_eq!(store.call("PUT", &latest, &roots(&[])).status, 404);
    let forgotten = store.begin_collection();
    store.restart(&[]);
    assert_eq!(store.call("PUT", &forgotten, &roots(&[])).status, 404);
}

#[test]
fn nothing_is_removed_while_a_wanted_disk_is_incomplete() {
    let store = Store::start();
    let old = noise(1, 2 * MIB);
    store.import(&old);
    let kept = store.import(&old[..MIB]);
    let packs = store.packs();
    let foreign = json!({"root": "ab".repeat(32)});
    assert_eq!(
        store.collect(&[&kept, &foreign]).problem(),
        "409 incomplete-disk"
    );

    let pack = store.rot(&old[..32]);
    assert_eq!(store.collect(&[&kept]).problem(), "409 incomplete-disk");
    assert_eq!(store.packs(), packs);

    store.import(&old[..MIB]);
    assert_eq!(store.collect(&[&kept]).status, 200);
    assert!(!store.packs().contains(&pack));
    store.assert_holds(&kept, &old[..MIB]);
}

#[test]
fn imports_and_reads_go_on_during_collections() {
    let store = Store::start();
    // The control plane's database: each importer's newest disk.
    let database = parking_lot::Mutex::new([None, None]);
    let importer = |slot: usize| {
        let mut random = fastrand::Rng::with_seed(slot as u64);
        for _ in 0..40 {
            let file: Vec<_> = (0..4)
                .flat_map(|_| noise(random.u64(..12), 1 << 16))
                .collect();
            let upload = store.upload(&file);
            let disk = store.finish(&upload, &json!({}))["result"].clone();
            database.lock()[slot] = Some(disk.clone());
            store.call("DELETE", &upload, b"");
            store.assert_holds(&disk, &file);
        }
    };
    thread::scope(|scope| {
        let importers = [0, 1].map(|slot| scope.spawn(move || importer(slot)));
        let mut freed_bytes = 0;
        while !importers.iter().all(|thread| thread.is_finished()) {
            let collection = store.begin_collection();
            let keep = roots(&database.lock().iter().flatten().collect::<Vec<_>>());
            let swept = store.call("PUT", &collection, &keep).json();
            freed_bytes += swept["freed_bytes"]
                .as_u64()
                .unwrap_or_else(|| panic!("{swept}"));
        }
        assert!(freed_bytes > 0);
    });
}
