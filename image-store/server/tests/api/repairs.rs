//! A scrub names what is damaged, and `reindex` rebuilds a lost index.

use std::fs;

use falsework_disk_tree::hash;
use serde_json::{Value, json};

use crate::samples::*;
use crate::store::{Store, path_of};
use crate::trees::{column, put};

fn damage_to<'a>(report: &'a Value, root: &Value) -> Option<&'a Value> {
    let damaged = report["damaged"].as_array().unwrap();
    damaged.iter().find(|it| it["root"] == root["root"])
}

#[test]
fn a_scrub_names_each_disk_and_path_that_needs_a_bad_object() {
    let (store, bytes) = (Store::start(), noise(1, 4 << 16));
    let chunk = &bytes[2 << 16..3 << 16];
    assert_eq!(store.get("/scrub").json()["state"], "idle");
    let (disk, other_disk) = (store.import(&bytes), store.import(&bytes[..1 << 16]));
    let many = (0..300).map(|number| put(&format!("/many/{number}"), b"sound"));
    let before = store.edit(&store.new_tree(), many.collect()).ok();
    let edits = json!([put("/a/disk", &bytes), put("/chunk", chunk)]);
    let with = store.edit(&before, edits).ok();
    let later = store.put(&with, "/many/7", b"changed");
    let all = [&disk, &other_disk, &before, &with, &later];
    let clean = store.scrub(&all);
    assert_eq!(clean["state"], "done");
    assert_eq!(
        json!([clean["bad_objects"], clean["damaged"]]),
        json!([[], []])
    );
    assert_eq!(clean["checked_bytes"], clean["total_bytes"]);

    store.rot(&chunk[..32]);
    let (report, name) = (store.scrub(&all), hex::encode(hash(chunk)));
    assert_eq!(column(&report["bad_objects"], "name"), name);
    assert_eq!(report["damaged"].as_array().unwrap().len(), 3);
    let losses = |root| &damage_to(&report, root).unwrap()["losses"];
    assert_eq!(*losses(&disk), json!([{"object": name, "path": null}]));
    for tree in [&with, &later] {
        assert_eq!(column(losses(tree), "path"), "/a/disk /chunk");
        assert_eq!(losses(tree)[1]["object"], name);
    }

    store.put(&before, "/again", chunk);
    let mended = store.scrub(&all);
    assert_eq!(mended["damaged"], json!([]));
    assert_eq!(mended["bad_objects"][0]["has_sound_copy"], true);
    store.assert_holds(&disk, &bytes);
}

#[test]
fn a_scrub_goes_on_past_lost_nodes_and_roots() {
    let store = Store::start();
    let marker = noise(1, 2000);
    let mut edits = Vec::from_iter((0..600).map(|it| put(&format!("/{it:03}"), b"sound")));
    let xattrs = json!({"user.marker": put("/", &marker)["content"]});
    edits.push(json!({"op": "set", "path": "/300", "xattrs": xattrs}));
    let tree = store.edit(&store.new_tree(), edits.into()).ok();
    let absent = json!({"root": "ab".repeat(32)});
    store.rot(&marker[1000..1032]);

    let report = store.scrub(&[&tree, &absent]);
    let lost = &damage_to(&report, &absent).unwrap()["losses"];
    assert_eq!(*lost, json!([{"object": absent["root"], "path": null}]));
    let paths = column(&damage_to(&report, &tree).unwrap()["losses"], "path");
    assert!(!paths.contains('-') && !paths.contains("/599"), "{paths}");
    for path in paths.split(' ').filter(|path| *path != "/").take(3) {
        let read = store.try_ask(&tree, "read", json!({"path": path}));
        let stat = store.ask(&tree, "stat", json!({"path": path}));
        assert!(stat.status == 500 || !read.is_ok_and(|read| read.status == 200));
    }
}

#[test]
fn a_lost_or_damaged_index_is_rebuilt_from_the_packs() {
    let (mut store, bytes) = (Store::start(), noise(1, 4 << 16));
    let (rotten, disk) = (store.import(&bytes), store.import(&bytes[1 << 16..]));
    let tree = store.put(&store.new_tree(), "/motd", b"hello");
    let objects = store.get("/usage").json()["objects"].as_u64().unwrap();
    store.kill();
    fs::write(&store.files("indexes")[0], "cut").unwrap();
    store.assert_stops(&[], "reindex");
    assert_eq!(
        store.reindex(),
        format!("indexed {objects} objects in 4 packs\n")
    );
    store.assert_holds(&rotten, &bytes);

    store.rot(&bytes[..32]);
    store.kill();
    fs::remove_dir_all(store.dir.path().join("indexes")).unwrap();
    assert!(store.reindex().contains("has 65577 damaged bytes"));
    store.assert_holds(&disk, &bytes[1 << 16..]);
    assert_eq!(store.read(&tree, "/motd"), b"hello");
    let first = store.get(&format!("{}/objects/0/0", path_of(&rotten)));
    assert_eq!(first.problem(), "500 damaged-object");
    let report = store.scrub(&[&rotten, &disk, &tree]);
    assert_eq!(column(&report["damaged"], "root"), rotten["root"]);
    store.assert_tidy();
}
