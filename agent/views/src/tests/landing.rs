//! How work reaches the server, and what happens while it cannot.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use falsework_files::Kind;
use serde_json::json;

use super::cloud::Cloud;
use super::rig::{Rig, cat, put, refusal};
use crate::error::{Errno, Error};
use crate::host::Host;
use crate::orders::Keep;
use crate::view::IfTaken;

#[test]
fn two_hosts_see_each_others_work_and_keep_their_handles() {
    let cloud = Arc::new(Cloud::default());
    let tree = cloud.add(Keep::Branch);
    let mut rigs = [Rig::whole(&cloud, tree), Rig::whole(&cloud, tree)];
    let nodes = [
        rigs[0].put("/one", "1").unwrap(),
        rigs[1].put("/two", "2").unwrap(),
    ];
    [0, 1, 0].into_iter().for_each(|it| rigs[it].sync());
    for rig in rigs {
        let rig = rig.restart(|_| ());
        assert_eq!(nodes.map(|it| rig.read(it).unwrap()), ["1", "2"]);
    }
}

#[test]
fn a_hoarded_view_works_through_an_outage_and_both_sides_of_a_conflict_are_kept() {
    let cloud = Arc::new(Cloud::default());
    let tree = cloud.add(Keep::Branch);
    put(&cloud, tree, "/plan", "first");
    let (mut rig, cold) = (Rig::whole(&cloud, tree), Rig::whole(&cloud, tree));
    rig.order(|mount| mount["hoard"] = true.into());
    rig.host.hoard(&rig.session().view.mount).unwrap();
    put(&cloud, tree, "/later", "came after the hoarding");
    rig.sync();
    rig.host.evict(0).unwrap();

    cloud.is_away.store(true, Relaxed);
    let mut rig = rig.restart(|_| ());
    assert!(matches!(cold.cat("/plan"), Err(Error::Away(_))));
    assert_eq!(rig.cat("/later").unwrap(), "came after the hoarding");
    rig.put("/plan", "mine").unwrap();
    put(&cloud, tree, "/plan", "theirs");
    rig.syncer.round().unwrap_err();
    rig.host.evict(0).unwrap();

    cloud.is_away.store(false, Relaxed);
    rig.sync();
    let plans = cloud.versions(tree).into_iter().rev().take(2);
    let plans = Vec::from_iter(plans.map(|it| cat(cloud.tree(&it), "/plan").unwrap()));
    assert_eq!(plans, [&b"mine"[..], b"theirs"]);
    assert_eq!(*cloud.conflicts.lock(), [r#""/plan""#]);
}

#[test]
fn objects_that_a_collection_took_are_sent_again() {
    let cloud = Arc::new(Cloud::default());
    let tree = cloud.add(Keep::Branch);
    let (mut rig, before) = (Rig::whole(&cloud, tree), cloud.objects.lock().clone());
    rig.put("/file", "work").unwrap();
    cloud.loses_answers.store(true, Relaxed);
    rig.syncer.round().unwrap_err();
    cloud.loses_answers.store(false, Relaxed);
    cloud.trees.lock().get_mut(&tree).unwrap().1.pop();
    rig.desk.landed.lock().clear();
    *cloud.objects.lock() = before;

    rig.syncer.round().unwrap_err();
    rig.sync();
    assert_eq!(cat(cloud.head(tree), "/file").unwrap(), b"work");
}

#[test]
fn a_directorys_handle_moves_with_it_through_a_merge() {
    let cloud = Arc::new(Cloud::default());
    let tree = cloud.add(Keep::Branch);
    put(&cloud, tree, "/current/app", "old");
    put(&cloud, tree, "/next/app", "new");
    let mut rig = Rig::whole(&cloud, tree);
    let before = ["/current", "/next"].map(|it| rig.node(it).unwrap());
    for names in [["/current", "/old"], ["/next", "/current"]] {
        let [from, to] = names.map(|it| rig.slot(it).unwrap());
        rig.session().rename(from, to, IfTaken::Refuse).unwrap();
    }
    put(&cloud, tree, "/other", "");
    rig.sync();
    assert_eq!(["/old", "/current"].map(|it| rig.node(it).unwrap()), before);
    assert_eq!(rig.cat("/current/app").unwrap(), "new");
}

#[test]
fn a_client_that_never_stops_writing_still_catches_up() {
    let cloud = Arc::new(Cloud::default());
    let tree = cloud.add(Keep::Branch);
    let mut rig = Rig::whole(&cloud, tree);
    rig.put("/log", "sealed").unwrap();
    cloud.is_away.store(true, Relaxed);
    rig.syncer.round().unwrap_err();
    rig.put("/plan", "mine").unwrap();
    put(&cloud, tree, "/plan", "theirs");
    put(&cloud, tree, "/news", "news");
    cloud.is_away.store(false, Relaxed);
    rig.sync();

    assert!(matches!(rig.put("/plan", "more"), Err(Error::Away(_))));
    rig.sync();
    rig.put("/plan", "more").unwrap();
    assert_eq!(rig.cat("/news").unwrap(), "news");
}

#[test]
fn an_object_that_has_rotted_costs_no_other_write_and_holds_back_only_its_group() {
    let cloud = Arc::new(Cloud::default());
    let [unlucky, other] = [0; 2].map(|_| cloud.add(Keep::Branch));
    let rig = Rig::new(
        &cloud,
        &[("/a", unlucky, "/", "write"), ("/b", other, "/", "write")],
    );
    rig.put("/a/file", "this will rot").unwrap();
    rig.make("/a/later", Kind::Fifo).unwrap();
    rig.put("/b/file", "sound").unwrap();
    rig.host.log.sync_and_mark().unwrap();
    let mut rig = rig.restart(|log| {
        let path = log.join("0".repeat(16));
        let mut bytes = fs::read(&path).unwrap();
        let place = bytes.windows(8).position(|it| it == b"will rot").unwrap();
        bytes[place] ^= 1;
        fs::write(path, bytes).unwrap();
    });
    rig.node("/a/later").unwrap();
    assert!(matches!(rig.cat("/a/file"), Err(Error::Broken(_))));

    rig.desk.mounts.lock()[0]["attachments"][0]["access"] = "read".into();
    (0..2).for_each(|_| drop(rig.syncer.round().unwrap_err()));
    assert_eq!(cat(cloud.head(other), "/file").unwrap(), b"sound");
}

#[test]
fn work_lands_although_its_mount_has_gone() {
    let cloud = Arc::new(Cloud::default());
    let tree = cloud.add(Keep::Branch);
    let mut rig = Rig::whole(&cloud, tree);
    rig.put("/sealed", "1").unwrap();
    cloud.is_away.store(true, Relaxed);
    rig.syncer.round().unwrap_err();
    rig.put("/later", "2").unwrap();
    *rig.desk.mounts.lock() = json!([]);
    cloud.is_away.store(false, Relaxed);
    (0..2).for_each(|_| rig.sync());
    assert_eq!(cat(cloud.head(tree), "/later").unwrap(), b"2");
    assert!(rig.host.trees.read().held.is_empty());
}

#[test]
fn volatile_files_stay_on_the_host_and_both_kinds_go_at_the_next_mount() {
    let cloud = Arc::new(Cloud::default());
    let [kept, volatile] = [Keep::Mount, Keep::Host].map(|keep| cloud.add(keep));
    let mut rig = Rig::new(
        &cloud,
        &[
            ("/tmp", kept, "/", "write"),
            ("/run", volatile, "/", "write"),
        ],
    );
    rig.put("/tmp/draft", "draft").unwrap();
    rig.put("/run/ticket", "secret").unwrap();
    rig.sync();
    rig.host.evict(0).unwrap();
    let mut rig = rig.restart(|_| ());
    assert_eq!(rig.cat("/run/ticket").unwrap(), "secret");
    assert_eq!(cat(cloud.head(kept), "/draft").unwrap(), b"draft");
    assert!(cloud.objects.lock().values().all(|it| it != b"secret"));

    rig.host.begin_anew(&rig.session().view.mount).unwrap();
    rig.sync();
    assert_eq!(
        ["/tmp/draft", "/run/ticket"].map(|it| refusal(rig.node(it))),
        [Errno::NOENT; 2]
    );
    assert_eq!(cat(cloud.head(kept), "/draft"), None);
}

#[test]
fn the_log_keeps_to_its_size_and_to_one_process() {
    let cloud = Arc::new(Cloud::default());
    let mut rig = Rig::whole(&cloud, cloud.add(Keep::Branch));
    for round in 0..200 {
        rig.put(&format!("/{round}"), &format!("{round:03}").repeat(20_000))
            .unwrap();
        rig.sync();
    }
    assert!(rig.host.log.bytes() < 5 << 20);
    assert_eq!(rig.cat("/0").unwrap(), "000".repeat(20_000));
    let second = Host::open(rig.folder.path(), 4 << 20, cloud);
    assert_eq!(
        second.err().unwrap().to_string(),
        "another process is using it"
    );
}
