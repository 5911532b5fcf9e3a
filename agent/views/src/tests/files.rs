//! The name space of a view, its listings and its limits.

use std::sync::Arc;

use falsework_files::{Kind, MAX_DEPTH};

use super::cloud::Cloud;
use super::rig::{Rig, cat, path, put, refusal};
use crate::error::Errno;
use crate::orders::Keep;
use crate::view::{IfTaken, READ, ROOT_NODE};

#[test]
fn trees_subtrees_and_single_files_make_one_name_space() {
    let cloud = Arc::new(Cloud::default());
    let [system, common, own] = [0; 3].map(|_| cloud.add(Keep::Branch));
    put(&cloud, system, "/etc/passwd", "hidden");
    put(&cloud, system, "/etc/issue", "Debian");
    put(&cloud, common, "/etc/passwd", "common");
    put(&cloud, own, "/cad/bin", "cad");
    let attachments = [
        ("/", system, "/", "write"),
        ("/etc/passwd", common, "/etc/passwd", "write"),
        ("/etc/absent", common, "/absent", "read"),
        ("/opt/soft/cad", own, "/cad", "write"),
    ];
    let mut rig = Rig::new(&cloud, &attachments);
    let paths = [
        "/etc",
        "/etc/issue",
        "/etc/passwd",
        "/opt",
        "/opt/soft",
        "/opt/soft/cad",
        "/opt/soft/cad/bin",
    ];
    assert_eq!(Vec::from_iter(rig.listing().into_keys()), paths);
    assert_eq!(
        rig.cat("/opt/soft/cad/../../../etc/passwd").unwrap(),
        "common"
    );

    let [from, to] = ["/etc/issue", "/opt/soft/cad/issue"].map(|it| rig.slot(it).unwrap());
    assert_eq!(
        refusal(rig.session().rename(from, to, IfTaken::Replace)),
        Errno::XDEV
    );
    assert_eq!(refusal(rig.remove("/etc/passwd", false)), Errno::BUSY);
    let node = rig.put("/etc/passwd", "written").unwrap();
    rig.sync();
    assert_eq!(cat(cloud.head(common), "/etc/passwd").unwrap(), b"written");

    cloud.edit(common, |it| it.remove(&path("/etc"), true));
    put(&cloud, common, "/etc/passwd", "replaced");
    rig.sync();
    assert_eq!(rig.read(node).unwrap(), "replaced");
}

#[test]
fn a_listing_gives_each_name_once_through_removals_and_a_restart() {
    let cloud = Arc::new(Cloud::default());
    let mut rig = Rig::whole(&cloud, cloud.add(Keep::Branch));
    let names = Vec::from_iter((0..40).map(|it| format!("{it:02}")));
    for name in &names {
        rig.make(&format!("/{name}"), Kind::Fifo).unwrap();
    }
    let (mut seen, mut cookie) = (Vec::new(), 2);
    while let page @ [.., last] = &rig.session().list(ROOT_NODE, cookie, 7).unwrap().1[..] {
        cookie = last.cookie;
        seen.extend(
            page.iter()
                .map(|it| String::from_utf8(it.name.clone()).unwrap()),
        );
        match seen.len() {
            14 => rig = rig.restart(|_| ()),
            _ => rig
                .remove(&format!("/{}", seen.last().unwrap()), false)
                .unwrap(),
        }
    }
    assert_eq!(seen, names);
}

#[test]
fn an_open_file_outlives_its_name_whoever_removes_it() {
    let cloud = Arc::new(Cloud::default());
    let tree = cloud.add(Keep::Branch);
    let mut rig = Rig::whole(&cloud, tree);
    let nodes = ["/here", "/there"].map(|it| rig.put(it, "old").unwrap());
    let numbers = nodes.map(|it| rig.session().open(it, READ).unwrap().1);
    rig.remove("/here", false).unwrap();
    rig.sync();
    cloud.edit(tree, |it| it.remove(&path("/there"), false));
    rig.sync();

    for (node, number) in nodes.into_iter().zip(numbers) {
        assert_eq!(
            rig.session()
                .write(node, 3, b"er")
                .unwrap()
                .after
                .inode
                .links,
            0
        );
        rig.host.evict(0).unwrap();
        assert_eq!(rig.read(node).unwrap(), "older");
        rig.host.close(number);
        assert_eq!(refusal(rig.read(node)), Errno::STALE);
    }
    rig.sync();
    assert_eq!(cloud.head(tree).totals().files, 0);
}

#[test]
fn no_path_grows_beyond_what_a_tree_may_have() {
    let cloud = Arc::new(Cloud::default());
    let rig = Rig::whole(&cloud, cloud.add(Keep::Branch));
    for depth in 1..=MAX_DEPTH {
        rig.make(&"/d".repeat(depth), Kind::Directory).unwrap();
    }
    rig.make("/e", Kind::Directory).unwrap();
    assert_eq!(
        refusal(rig.make(&"/d".repeat(MAX_DEPTH + 1), Kind::File)),
        Errno::NAMETOOLONG
    );
    let [from, deeper, beside] = ["/d", "/e/d", "/longer"].map(|it| rig.slot(it).unwrap());
    assert_eq!(
        refusal(rig.session().rename(from, deeper, IfTaken::Replace)),
        Errno::NAMETOOLONG
    );
    rig.session()
        .rename(from, beside, IfTaken::Replace)
        .unwrap();
}

#[test]
fn a_punched_range_is_a_hole() {
    let cloud = Arc::new(Cloud::default());
    let rig = Rig::whole(&cloud, cloud.add(Keep::Branch));
    let (node, session) = (
        rig.put("/file", &"x".repeat(200_000)).unwrap(),
        rig.session(),
    );
    session.zero(node, 10..140_000, 0).unwrap();
    assert_eq!(session.seek(node, 0, true).unwrap(), 65_536);
    assert_eq!(session.seek(node, 70_000, false).unwrap(), 131_072);
    assert_eq!(
        rig.read(node).unwrap(),
        "x".repeat(10) + &"\0".repeat(139_990) + &"x".repeat(60_000)
    );
}
