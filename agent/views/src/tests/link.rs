//! A file service and its clients, in turns on one thread.

use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use falsework_files::{Kind, Xattrs};
use falsework_link::wire::Greeting;
use falsework_link::wire::control::{LabelRule, Seat, Trust, Use, View};
use falsework_link::wire::files::{Answer, Attributes, Call, Name, Opening, Reply, Request, key};
use falsework_link::{Link, Mapping, Sidecore, board};
use serde_json::json;
use uuid::Uuid;

use super::cloud::Cloud;
use super::rig::{Rig, path, put, refusal};
use crate::FileService;
use crate::error::Errno;
use crate::host::Host;
use crate::log::Tail;
use crate::orders::Keep;
use crate::view::{IfTaken, READ, ROOT_NODE};

const TAIL_BYTES: usize = 256 << 10;
const LABEL: &[u8] = b"trusted.falsework.label";

/// A service on a rig's folder. Each client has the one mount.
struct Bench {
    service: FileService,
    seats: Vec<Seat>,
    links: Vec<Link>,
    era: u64,
    stamp: u64,
}

/// A folder whose log has a link's mount of this tree.
fn folder(cloud: &Arc<Cloud>, tree: Uuid) -> tempfile::TempDir {
    let mut rig = Rig::whole(cloud, tree);
    rig.order(|mount| mount["protocol"] = json!("link"));
    rig.folder
}

impl Bench {
    fn start(cloud: &Arc<Cloud>, folder: &std::path::Path, tail: &Mapping, clients: u8) -> Self {
        let tail = Arc::new(Tail::new(tail.clone(), TAIL_BYTES).unwrap());
        let host = Host::open_with(folder, 4 << 20, cloud.clone(), Some(tail.clone())).unwrap();
        let (tag, mount) = ("desk".into(), host.views()[0].mount.id);
        let views = vec![View { tag, mount }];
        let seats = Vec::from_iter((0..clients).map(|slot| Seat {
            link: Uuid::from_u128(u128::from(slot) << 32),
            slot,
            views: views.clone(),
            ..Seat::default()
        }));
        let (links, far): (Vec<_>, Vec<_>) = seats.iter().map(|_| Link::pair().unwrap()).unzip();
        let mut service = FileService::new(host, tail, Sidecore::new().unwrap().waker());
        service.follow(
            seats
                .iter()
                .cloned()
                .zip(far.into_iter().map(Some))
                .collect(),
        );
        let mut bench = Self {
            service,
            seats,
            links,
            era: 0,
            stamp: 0,
        };
        for client in 0..clients.into() {
            let (Greeting::Files { era }, _) = bench.next(client) else {
                panic!()
            };
            bench.era = era;
            let (tag, is_new) = ("desk".into(), false);
            assert_eq!(
                bench.call(client, Call::Mount { tag, is_new }),
                Ok(Reply::Mounted(0))
            );
        }
        bench
    }

    fn next<T: serde::de::DeserializeOwned>(&mut self, client: usize) -> (T, Vec<u8>) {
        loop {
            let patience = self.service.turn();
            self.links[client].look();
            if let Some((message, payload)) = self.links[client].receive(&mut Vec::new()) {
                return (message, payload.into());
            }
            thread::sleep(patience.min(Duration::from_millis(1)));
        }
    }

    fn exchange(&mut self, client: usize, call: Call, payload: &[u8]) -> (Answer, Vec<u8>) {
        self.stamp += 1;
        let request = Request {
            stamp: self.stamp,
            mount: 0,
            uid: 0,
            gid: 0,
            call,
        };
        assert!(self.links[client].send(&request, payload));
        self.next(client)
    }

    fn call(&mut self, client: usize, call: Call) -> Answer {
        self.exchange(client, call, &[]).0
    }

    fn find(&mut self, client: usize, path: &str) -> u64 {
        path.split('/').skip(1).fold(ROOT_NODE, |node, name| {
            match self.call(client, Call::Lookup(Name(node, name.into()))) {
                Ok(Reply::File(file)) => file.node,
                other => panic!("{other:?}"),
            }
        })
    }

    fn open(&mut self, client: usize, path: &str, handle: u64) -> Answer {
        let node = self.find(client, path);
        self.call(
            client,
            Call::Open(
                node,
                Opening {
                    handle,
                    reads: true,
                    writes: true,
                },
            ),
        )
    }

    fn append(&mut self, client: usize, bytes: &[u8]) {
        let call = Call::Write {
            handle: 1,
            offset: None,
        };
        assert_eq!(self.exchange(client, call, bytes).0, Ok(Reply::Done));
    }

    fn read(&mut self, handle: u64) -> Result<Vec<u8>, i32> {
        let (offset, length) = (0, 256 << 10);
        let (answer, bytes) = self.exchange(
            0,
            Call::Read {
                handle,
                offset,
                length,
            },
            &[],
        );
        answer.map(|_| bytes)
    }

    fn posted(&self, client: usize, node: u64) -> Option<Attributes> {
        board::read(self.links[client].region(), key(0, node))
            .map(|it| Attributes::from_board(it.1))
    }

    fn trust(&mut self, level: u8) {
        let (label, read, write) = ("secret".into(), Some(2), Some(2));
        let (measurement, labels) = (None, vec![LabelRule { label, read, write }]);
        self.seats[0].trust = Trust {
            measurement,
            level,
            labels,
        };
        self.service
            .follow(self.seats.iter().map(|it| (it.clone(), None)).collect());
    }
}

fn cloud_with_a_file() -> (Arc<Cloud>, Uuid) {
    let cloud = Arc::new(Cloud::default());
    let tree = cloud.add(Keep::Branch);
    put(&cloud, tree, "/file", "old");
    (cloud, tree)
}

fn label(cloud: &Arc<Cloud>, tree: Uuid, at: &str) {
    cloud.edit(tree, |it| {
        let number = it.tree.resolve(&path(at))?.unwrap();
        (it.tree).set_xattrs(number, &Xattrs::from([(LABEL.into(), b"secret".into())]))
    });
}

fn cloud_with_secrets() -> (Arc<Cloud>, Uuid) {
    let (cloud, tree) = cloud_with_a_file();
    put(&cloud, tree, "/vault/deep/plan", "dawn");
    put(&cloud, tree, "/key", "1234");
    label(&cloud, tree, "/vault");
    label(&cloud, tree, "/key");
    (cloud, tree)
}

#[test]
fn a_change_leaves_every_board_before_it_is_acknowledged() {
    let (cloud, tree) = cloud_with_a_file();
    let (folder, tail) = (folder(&cloud, tree), Mapping::private(TAIL_BYTES).unwrap());
    let alone = Bench::start(&cloud, folder.path(), &tail, 1);
    assert_eq!(board::flags(alone.links[0].region()), 1);
    drop(alone);

    let mut bench = Bench::start(&cloud, folder.path(), &tail, 2);
    assert_eq!(board::flags(bench.links[0].region()), 0);
    bench.open(1, "/file", 1).unwrap();
    let node = bench.find(0, "/file");
    assert_eq!(bench.posted(0, node).unwrap().size, 3);
    bench.append(1, b"er");
    assert_eq!(bench.posted(0, node), None);
    assert_eq!(bench.posted(1, node).unwrap().size, 5);

    bench.find(0, "/file");
    let (name, is_directory) = (Name(ROOT_NODE, b"file".into()), false);
    bench.call(1, Call::Remove { name, is_directory }).unwrap();
    assert_eq!([node, ROOT_NODE].map(|it| bench.posted(0, it)), [None; 2]);
}

#[test]
fn a_killed_service_loses_nothing_and_does_nothing_twice() {
    let (cloud, tree) = cloud_with_a_file();
    let (folder, tail) = (folder(&cloud, tree), Mapping::private(TAIL_BYTES).unwrap());
    let (mut random, mut written) = (fastrand::Rng::with_seed(1), b"old".to_vec());
    let mut bench = Bench::start(&cloud, folder.path(), &tail, 1);
    let era = bench.era;
    for round in 0..20 {
        bench.open(0, "/file", 1).unwrap();
        assert_eq!(bench.read(1).as_ref(), Ok(&written));
        let line = format!("{round}\n");
        bench.append(0, line.as_bytes());
        bench.call(0, Call::Sync(Some(1))).unwrap();
        let newest = fs::read_dir(folder.path().join("log"))
            .unwrap()
            .map(|it| it.unwrap().path());
        let newest = newest.max().unwrap();
        let synced = fs::read(&newest).unwrap();
        bench.append(0, line.as_bytes());
        written.extend(line.repeat(2).bytes());

        // The disk gets some first part of what was not synced, and the last reply is lost.
        let stamp = bench.stamp;
        drop(bench);
        let mut left = fs::read(&newest).unwrap();
        let first_new = (synced.iter().zip(&left))
            .position(|(old, new)| old != new)
            .unwrap();
        left.truncate(first_new + random.usize(..600));
        fs::write(newest, left).unwrap();
        bench = Bench::start(&cloud, folder.path(), &tail, 1);
        bench.open(0, "/file", 1).unwrap();
        bench.stamp = stamp - 1;
        bench.append(0, line.as_bytes());
        assert_eq!((bench.era, bench.read(1).as_ref()), (era, Ok(&written)));
        let (stamp, mount, uid, gid, call) = (0, 0, 0, 0, Call::Close(1));
        bench.links[0].send(
            &Request {
                stamp,
                mount,
                uid,
                gid,
                call,
            },
            &[],
        );
    }
    drop(bench);
    let fresh = Mapping::private(TAIL_BYTES).unwrap();
    assert_ne!(Bench::start(&cloud, folder.path(), &fresh, 1).era, era);
}

#[test]
fn lost_trust_closes_a_labelled_file_for_good_and_is_audited() {
    let (cloud, tree) = cloud_with_secrets();
    let (folder, tail) = (folder(&cloud, tree), Mapping::private(TAIL_BYTES).unwrap());
    let mut bench = Bench::start(&cloud, folder.path(), &tail, 1);
    let denied = Errno::ACCESS.raw_os_error();
    bench.trust(2);
    let opened = bench.open(0, "/vault/deep/plan", 1);
    assert!(matches!(
        opened,
        Ok(Reply::Opened {
            is_labelled: true,
            ..
        })
    ));
    bench.open(0, "/file", 2).unwrap();
    assert_eq!(bench.read(1).unwrap(), b"dawn");

    bench.trust(1);
    assert_eq!(
        (bench.read(1), bench.read(2)),
        (Err(denied), Ok(b"old".into()))
    );
    assert_eq!(bench.open(0, "/vault/deep/plan", 3), Err(denied));
    let [(refusal, 2)] = &bench.service.status().refusals[..] else {
        panic!()
    };
    assert_eq!(
        (&*refusal.path, &*refusal.label),
        ("/vault/deep/plan", "secret")
    );
    assert_eq!(
        (refusal.access, refusal.level, refusal.needed),
        (Use::Read, 1, Some(2))
    );

    bench.trust(2);
    assert_eq!(bench.read(1), Err(denied));
    bench.open(0, "/vault/deep/plan", 3).unwrap();
}

#[test]
fn a_client_that_does_not_attest_is_refused_and_none_can_shed_a_label() {
    let (cloud, tree) = cloud_with_secrets();
    put(&cloud, tree, "/a/twin", "both");
    put(&cloud, tree, "/z/other", "");
    let mut rig = Rig::whole(&cloud, tree);
    let (twin, z) = (rig.node("/a/twin").unwrap(), rig.node("/z").unwrap());
    rig.session().link(twin, z, b"twin").unwrap();
    (0..3).for_each(|_| rig.sync());
    label(&cloud, tree, "/z");
    rig.sync();

    let node = |path| rig.node(path).unwrap();
    let mut session = rig.session();
    let errno = |outcome: crate::error::Result<()>| outcome.unwrap_err().errno().unwrap();
    for path in ["/key", "/vault/deep/plan", "/a/twin"] {
        assert_eq!(errno(rig.cat(path).map(drop)), Errno::ACCESS);
        assert_eq!(errno(rig.resize(node(path), 0)), Errno::ACCESS);
        assert_eq!(session.access(node(path)).unwrap().1 & READ, 0);
    }
    assert_eq!(
        errno(rig.make("/vault/new", Kind::File).map(drop)),
        Errno::ACCESS
    );
    assert_eq!(errno(rig.remove("/key", false)), Errno::ACCESS);
    assert_eq!(
        errno(session.list(node("/vault"), 0, 9).map(drop)),
        Errno::ACCESS
    );

    let (label, read, write) = ("secret".into(), Some(0), Some(0));
    let labels = vec![LabelRule { label, read, write }];
    session.caller.trust = Some(
        Trust {
            labels,
            ..Trust::default()
        }
        .into(),
    );
    let mv = |from, to| session.rename(rig.slot(from)?, rig.slot(to)?, IfTaken::Replace);
    assert_eq!(refusal(mv("/vault/deep", "/deep")), Errno::XDEV);
    assert_eq!(refusal(mv("/file", "/vault/file")), Errno::XDEV);
    assert_eq!(refusal(mv("/file", "/key")), Errno::PERM);
    assert_eq!(
        refusal(session.link(node("/vault/deep/plan"), ROOT_NODE, b"x")),
        Errno::XDEV
    );
    assert_eq!(
        refusal(session.set_xattr(node("/key"), LABEL, None, None)),
        Errno::PERM
    );
    mv("/vault/deep/plan", "/vault/plan").unwrap();
    mv("/key", "/a/key").unwrap();
    assert_eq!(errno(rig.cat("/a/key").map(drop)), Errno::ACCESS);
}
