//! SIGKILL, or an I/O error, before each step of an import, an edit and a collection in turn; and
//! at random among writers and collections that race.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::{fs, thread};

use fastrand::Rng;
use parking_lot::{Mutex, RwLock};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::samples::*;
use crate::store::{Answer, Store, path_of, roots, wait_for};
use crate::trees::put;

/// Holds `faults.c`, compiled, and its fuse.
struct Faults(TempDir);

impl Faults {
    fn new() -> Self {
        let faults = Self(TempDir::new().unwrap());
        let script = "cc -shared -fPIC -x c -o out in -ldl";
        let library = made_by(script, include_bytes!("faults.c"));
        fs::write(faults.path("faults.so"), library).unwrap();
        faults
    }

    /// Restarts a store, with the fault waiting at a step.
    fn arm(&self, store: &mut Store, fault: &str, step: usize) {
        println!("{fault} at step {step}");
        fs::write(self.path("fuse"), "").unwrap();
        store.restart(&[
            ("LD_PRELOAD", &self.path("faults.so")),
            ("FAULT", fault),
            ("FAULT_AT", &step.to_string()),
            ("FAULT_FUSE", &self.path("fuse")),
        ]);
    }

    /// Returns whether the fault had struck.
    fn disarm(&self) -> bool {
        fs::remove_file(self.path("fuse")).is_err()
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.0.path().display())
    }
}

/// Restarts a store, and lets some work meet the fault.
type Strike<'a> = &'a dyn Fn(&mut Store, &mut dyn FnMut(&Store));

/// Runs `trial` with the fault at each step in turn, and returns the number of steps.
fn at_every_step(fault: &str, mut trial: impl FnMut(Strike)) -> usize {
    let (faults, mut step, has_struck) = (Faults::new(), 0, Cell::new(true));
    while has_struck.get() {
        step += 1;
        trial(&|store, work| {
            faults.arm(store, fault, step);
            work(store);
            has_struck.set(faults.disarm());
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
            if store.bucket.is_some() {
                // Packs are sent before the commit.
                store.collect(&[&older]).ok();
            }
            assert_eq!(store.packs().len(), 1);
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
        assert!(store.packs().is_empty());
        store.assert_tidy();
    });
    assert!(steps > 15, "{steps}");
}

/// Each step's edit builds on the last that was acknowledged, whatever the faults have left behind.
fn interrupt_edits(fault: &str) {
    let mut store = Store::start();
    let (mut tree, mut files) = (store.new_tree(), Files::new());
    let mut random = Rng::with_seed(1);
    let steps = at_every_step(fault, |strike| {
        strike(&mut store, &mut |store| {
            if let Some(version) = try_write(store, &tree, &files, &mut random) {
                (tree, files) = version;
            }
        });
        store.restart(&[]);
        assert_has(&store, &tree, &files);
        store.assert_tidy();
    });
    assert!(steps > 10 && !files.is_empty(), "{steps}");
}

fn interrupt_combining(fault: &str) {
    let steps = at_every_step(fault, |strike| {
        let mut store = Store::start();
        let (mut versions, mut random) =
            (vec![(store.new_tree(), Files::new())], Rng::with_seed(1));
        for last in 0..7 {
            let (tree, files) = &versions[last];
            versions.push(try_write(&store, tree, files, &mut random).unwrap());
        }
        strike(&mut store, &mut |store| {
            let _ = store.try_call("POST", "/packs/combine", b"");
        });
        if fault == "kill" {
            store.restart(&[]);
        }
        let trees = Vec::from_iter(versions.iter().map(|version| &version.0));
        let report = store.scrub(&trees);
        assert_eq!(
            json!([report["state"], report["damaged"]]),
            json!(["done", []])
        );
        store.collect(&trees).ok();
        assert_has(&store, &versions[7].0, &versions[7].1);
    });
    assert!(steps > 20, "{steps}");
}

/// What a tree should hold: each path's content.
type Files = BTreeMap<String, Vec<u8>>;

/// The next version, if the store acknowledges it. Contents recur, so garbage comes back to life.
fn try_write(
    store: &Store,
    tree: &Value,
    files: &Files,
    random: &mut Rng,
) -> Option<(Value, Files)> {
    let (path, seed) = (format!("/{}", random.u8(..4)), random.u64(..12));
    let content = noise(seed, 1 + 7000 * seed as usize);
    let edits = json!({"edits": [put(&path, &content)]});
    let tree = succeeded(store.try_ask(tree, "edit", edits))?;
    let mut files = files.clone();
    files.insert(path, content);
    Some((tree, files))
}

#[track_caller]
fn assert_has(store: &Store, tree: &Value, files: &Files) {
    assert_eq!(tree["files"], files.len());
    for (path, content) in files {
        assert!(store.read(tree, path) == *content, "{path} of {tree}");
    }
}

/// Two branches each keep their last few versions. The lock is the control plane's, which lets no
/// collection begin while a root is on its way into the database.
fn kill_at_random(rounds: usize) {
    let (faults, mut store, mut random) = (Faults::new(), Store::start(), Rng::with_seed(1));
    let branches = [3, 9].map(|kept| {
        let versions = VecDeque::from([(store.new_tree(), Files::new())]);
        (kept, Mutex::new(versions))
    });
    let (lock, mut writes, mut moved_bytes) = (RwLock::new(()), 0, 0);
    let write = |store: &Store, branch: usize, random: &mut Rng| {
        let ((kept, versions), _shared) = (&branches[branch], lock.read());
        let mut versions = versions.lock();
        let version = try_write(store, &versions[0].0, &versions[0].1, random)?;
        versions.push_front(version);
        versions.truncate(*kept);
        Some(())
    };
    let collect = |store: &Store| {
        let alone = lock.write();
        let id = succeeded(store.try_call("POST", "/collections", b""))?["id"].take();
        let versions = branches.iter().flat_map(|branch| branch.1.lock().clone());
        let trees = Vec::from_iter(versions.map(|version| version.0));
        drop(alone);
        let path = format!("/collections/{}", id.as_str().unwrap());
        let answer = store.try_call("PUT", &path, &roots(&Vec::from_iter(&trees)));
        answer.ok()?.ok()["moved_bytes"].as_u64()
    };
    for _ in 0..rounds {
        faults.arm(&mut store, "kill", random.usize(1..300));
        // In bouts, so that writers cannot outrun collections and draw every kill.
        let mut is_alive = true;
        while is_alive {
            thread::scope(|scope| {
                let writers = [0, 1].map(|branch| {
                    let (store, mut random) = (&store, random.fork());
                    scope.spawn(move || {
                        (0..2)
                            .map_while(|_| write(store, branch, &mut random))
                            .count()
                    })
                });
                let collected = collect(&store);
                is_alive = collected.is_some();
                moved_bytes += collected.unwrap_or(0);
                writes += writers.map(|it| it.join().unwrap()).iter().sum::<usize>();
            });
        }
        assert!(faults.disarm());
        store.restart(&[]);
        for (tree, files) in branches.iter().flat_map(|branch| branch.1.lock().clone()) {
            assert_has(&store, &tree, &files);
        }
    }
    assert!(writes > rounds && moved_bytes > 0, "{writes} {moved_bytes}");
}

#[test]
fn no_acknowledged_write_is_lost_to_kills_among_writers_and_collections() {
    kill_at_random(20);
}

#[test]
#[ignore = "long: it kills the store 500 times"]
fn no_acknowledged_write_is_lost_to_many_kills() {
    kill_at_random(500);
}

#[test]
fn an_interrupted_edit_loses_nothing() {
    interrupt_edits("kill");
    interrupt_edits("error");
}

#[test]
fn combining_that_is_killed_loses_nothing() {
    interrupt_combining("kill");
}

#[test]
fn combining_that_fails_loses_nothing() {
    interrupt_combining("error");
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
