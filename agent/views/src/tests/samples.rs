//! Logs in which any release has left work that never landed.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use falsework_disk_tree::{Hash, hash};
use falsework_link::{Mapping, Memory};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::cloud::Cloud;
use super::releases::{self, copy};
use super::rig::{Rig, cat, put};
use crate::log::{Log, Tail};
use crate::orders::{Keep, RootName};
use crate::view::Node;

/// What the server has of a branch.
#[derive(Serialize, Deserialize)]
pub struct Branch {
    pub tree: Uuid,
    head: RootName,
    objects: Vec<String>,
}

impl Branch {
    pub fn of(cloud: &Cloud, tree: Uuid, head: Hash) -> Self {
        Self {
            tree,
            head: RootName(head),
            objects: cloud.objects.lock().values().map(hex::encode).collect(),
        }
    }

    pub fn cloud(&self) -> Arc<Cloud> {
        let cloud = Arc::new(Cloud::default());
        let objects = self.objects.iter().map(|it| hex::decode(it).unwrap());
        (cloud.objects.lock()).extend(objects.map(|it| (hash(&it), it)));
        (cloud.trees.lock()).insert(self.tree, (Keep::Branch, vec![self.head.0]));
        cloud
    }
}

/// What the server and a client knew when the host stopped.
#[derive(Serialize, Deserialize)]
struct Others {
    #[serde(flatten)]
    branch: Branch,
    /// Of the file that was written last.
    node: Node,
}

fn make_log(folder: &Path) {
    let cloud = Arc::new(Cloud::default());
    let tree = cloud.add(Keep::Branch);
    put(&cloud, tree, "/landed", "in the branch");
    let mut rig = Rig::whole(&cloud, tree);
    rig.put("/sealed", "on its way").unwrap();
    cloud.is_away.store(true, Relaxed);
    rig.syncer.round().unwrap_err();
    let standing = rig.host.trees.read().held[&tree].standing.clone();
    assert!(standing.sealed.is_some());
    let node = rig.put("/noted", "only in the log").unwrap();
    // The first restart drops the zeros at the log's end.
    (rig.restart(|_| {})).restart(|log| copy(log, &folder.join("log")));
    let branch = Branch::of(&cloud, tree, standing.base);
    let others = serde_json::to_vec(&Others { branch, node }).unwrap();
    fs::write(folder.join("others.json"), others).unwrap();
}

#[test]
fn samples_of_every_release_keep_their_nodes_and_land() {
    releases::check("views-log", make_log, |folder| {
        let others = fs::read(folder.join("others.json")).unwrap();
        let others: Others = serde_json::from_slice(&others).unwrap();
        let (cloud, tree) = (others.branch.cloud(), others.branch.tree);

        let mut rig = Rig::whole(&cloud, tree).restart(|log| {
            fs::remove_dir_all(log).unwrap();
            copy(&folder.join("log"), log);
        });

        assert_eq!(rig.read(others.node).unwrap(), "only in the log");
        let head = |path| cat(cloud.head(tree), path);
        rig.sync();
        assert_eq!(head("/sealed").unwrap(), b"on its way");
        assert_eq!(head("/noted"), None);
        rig.sync();
        assert_eq!(head("/noted").unwrap(), b"only in the log");
        assert_eq!(head("/landed").unwrap(), b"in the branch");
    });
}

const TAIL_BYTES: usize = 4352;

/// With its notes.
fn open(folder: &Path, tail: Option<Arc<Tail>>) -> (Log, Vec<Vec<u8>>) {
    let mut notes = Vec::new();
    let log = Log::open(&folder.join("log"), 1 << 20, tail, &mut |note| {
        notes.push(note.to_vec());
        Ok(())
    });
    (log.unwrap(), notes)
}

fn make_tail(folder: &Path) {
    let disk = tempfile::tempdir().unwrap();
    open(disk.path(), None).0.note(b"on the disk").unwrap();
    let memory = Mapping::private(TAIL_BYTES).unwrap();
    let tail = Arc::new(Tail::new(memory.clone(), TAIL_BYTES).unwrap());
    let (log, _) = open(disk.path(), Some(tail.clone()));
    copy(disk.path(), folder);
    tail.stamping(3, 77, || log.note(b"in the tail")).unwrap();
    let mut bytes = [0; TAIL_BYTES];
    memory.read(0, &mut bytes);
    fs::write(folder.join("tail"), bytes).unwrap();
}

#[test]
fn samples_of_every_release_give_back_what_only_the_tail_has() {
    releases::check("views-tail", make_tail, |folder| {
        let bytes = fs::read(folder.join("tail")).unwrap();
        let memory = Mapping::private(bytes.len()).unwrap();
        memory.write(0, &bytes);
        let tail = Arc::new(Tail::new(memory, bytes.len()).unwrap());
        let era = tail.era();

        let (_log, notes) = open(folder, Some(tail.clone()));

        assert_eq!(notes, [b"on the disk", b"in the tail"]);
        assert!(tail.has_receipt(77) && tail.era() == era);
    });
}
