//! SIGKILL, or an I/O error, before each step of an import and of a collection in turn.

use std::cell::Cell;
use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::samples::*;
use crate::store::{Answer, Store, path_of, roots, wait_for};

/// Restarts a store, and lets some work meet the fault.
type Strike<'a> = &'a dyn Fn(&mut Store, &mut dyn FnMut(&Store));

/// Runs `trial` with the fault at each step in turn, and returns the number of steps.
fn at_every_step(fault: &str, mut trial: impl FnMut(Strike)) -> usize {
    let dir = TempDir::new().unwrap();
    let [library, fuse] =
        ["faults.so", "fuse"].map(|name| format!("{}/{name}", dir.path().display()));
    let script = "cc -shared -fPIC -x c -o out in -ldl";
    fs::write(&library, made_by(script, include_bytes!("faults.c"))).unwrap();
    let (mut step, has_struck) = (0, Cell::new(true));
    while has_struck.get() {
        step += 1;
        println!("{fault} at step {step}");
        trial(&|store, work| {
            fs::write(&fuse, "").unwrap();
            store.restart(&[
                ("LD_PRELOAD", &library),
                ("FAULT", fault),
                ("FAULT_AT", &step.to_string()),
                ("FAULT_FUSE", &fuse),
            ]);
            work(store);
            has_struck.set(fs::remove_file(&fuse).is_err());
        });
    }
    step - 1
}

fn succeeded(answer: Result<Answer, ureq::Error>) -> Option<Value> {
    Some(answer.ok().filter(|answer| answer.status < 300)?.json())
}

/// The upload's last status, unless the store fails to give one.
fn try_import(store: &Store, upload: &str, file: &[u8]) -> Option<Value> {
    succeeded(store.try_call("PUT", &format!("{upload}?offset=0"), file))?;
    succeeded(store.try_call("POST", &format!("{upload}/import"), b"{}"))?;
    wait_for("the import", || {
        let status = succeeded(store.try_call("GET", upload, b""));
        status
            .as_ref()
            .is_none_or(|status| status["state"] != "importing")
            .then_some(status)
    })
}

fn interrupt_an_import(fault: &str) {
    // Small enough to try often, and like the older disk in size, so that their runs are merged.
    let older_bytes = noise(1, 4 << 16);
    let bytes = [&older_bytes[..1 << 16], &[0; 1 << 16], &noise(2, 4 << 16)].concat();
    let file = compressed(&converted(&bytes, "-O qcow2"), "zstd");
    let reference = Store::start();
    reference.import(&older_bytes);
    let objects_before = reference.get("/usage").json()["objects"].clone();
    let disk = reference.import(&file);

    let upload = format!("/uploads/{}", uuid::Uuid::new_v4());
    let mut outcomes = [0, 0];
    let steps = at_every_step(fault, |strike| {
        let mut store = Store::start();
        let older = store.import(&older_bytes);
        let mut was_acknowledged = false;
        strike(&mut store, &mut |store| {
            let status = try_import(store, &upload, &file);
            was_acknowledged = status.is_some_and(|status| status["state"] == "done");
            if was_acknowledged {
                let _ = store.try_call("DELETE", &upload, b"");
            }
        });
        store.restart(&[]);

        store.assert_holds(&older, &older_bytes);
        let is_there = store.get(&path_of(&disk)).status != 404;
        outcomes[usize::from(is_there)] += 1;
        if is_there {
            store.assert_holds(&disk, &bytes);
        } else {
            assert!(!was_acknowledged);
            assert_eq!(store.files("packs").len(), 1);
            assert_eq!(store.get("/usage").json()["objects"], objects_before);
        }

        // The sender goes on from where the store says it was, or starts again after a failure.
        let status = store.get(&upload).json();
        if status["state"] == "failed" {
            assert_eq!(
                (fault, &status["error"]["code"]),
                ("error", &json!("internal"))
            );
            store.import(&file);
        } else {
            let received = status["received_bytes"].as_u64().unwrap_or(0) as usize;
            store.call(
                "PUT",
                &format!("{upload}?offset={received}"),
                &file[received..],
            );
            assert_eq!(
                store.finish(&upload, &json!({}))["result"]["root"],
                disk["root"]
            );
        }
        store.assert_holds(&disk, &bytes);
        store.call("DELETE", &upload, b"");
        store.assert_tidy();
    });
    assert!(
        steps > 40 && outcomes[0] > 10 && outcomes[1] > 10,
        "{outcomes:?}"
    );
}

fn interrupt_a_collection(fault: &str) {
    let old = noise(1, 8 << 16);
    let new = patched(&old, 0, &noise(2, 4 << 16));
    let steps = at_every_step(fault, |strike| {
        let mut store = Store::start();
        store.import(&old);
        store.import(&noise(3, 1 << 16));
        let kept = store.import(&new);
        strike(&mut store, &mut |store| {
            let _ = store.try_call("PUT", &store.begin_collection(), &roots(&[&kept]));
        });
        if fault == "kill" {
            store.restart(&[]);
        }
        store.assert_holds(&kept, &new);

        // What the collection left must neither mislead an import nor stay for good.
        let revived = store.import(&old);
        store.restart(&[]);
        store.assert_holds(&revived, &old);
        assert_eq!(store.collect(&[&kept]).status, 200);
        store.assert_holds(&kept, &new);
        store.collect(&[]);
        assert!(store.files("packs").is_empty());
        store.assert_tidy();
    });
    assert!(steps > 15, "{steps}");
}

#[test]
fn a_killed_import_leaves_the_whole_image_or_nothing() {
    interrupt_an_import("kill");
}

#[test]
fn a_failed_import_leaves_the_whole_image_or_nothing() {
    interrupt_an_import("error");
}

#[test]
fn a_killed_collection_loses_nothing() {
    interrupt_a_collection("kill");
}

#[test]
fn a_failed_collection_loses_nothing() {
    interrupt_a_collection("error");
}
