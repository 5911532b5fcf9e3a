//! NFS as bytes on a connection.

use std::fs;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;

use super::cloud::Cloud;
use super::releases;
use super::rig::{KEY, Rig, put};
use super::samples::Branch;
use crate::nfs::{self, Connection, rpc};
use crate::orders::{Keep, Key};
use crate::view::{Node, ROOT_NODE};

const NFS: u32 = 100_003;
const MOUNT: u32 = 100_005;

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|it| it.to_be_bytes()).collect()
}

fn opaque(bytes: &[u8]) -> Vec<u8> {
    let padding = &[0; 3][..bytes.len().next_multiple_of(4) - bytes.len()];
    [&words(&[bytes.len() as u32]), bytes, padding].concat()
}

fn handle(node: Node) -> Vec<u8> {
    opaque(&[&[1][..], &KEY, &node.to_be_bytes()].concat())
}

/// As root.
fn call(program: u32, procedure: u32, arguments: &[Vec<u8>]) -> Vec<u8> {
    let header = words(&[9, 0, 2, program, 3, procedure, 1, 20, 0, 0, 0, 0, 0, 0, 0]);
    [header, arguments.concat()].concat()
}

/// The procedure's status and its results.
fn ask(mut stream: &TcpStream, call: &[u8]) -> (u32, Vec<u8>) {
    let (first, last) = call.split_at(12);
    let fragments = [
        &words(&[12]),
        first,
        &words(&[1 << 31 | last.len() as u32]),
        last,
    ];
    stream.write_all(&fragments.concat()).unwrap();
    let mut reply = Vec::new();
    rpc::read_record(&mut stream, &mut reply).unwrap();
    let rest = reply.strip_prefix(&words(&[9, 1, 0, 0, 0, 0])[..]).unwrap();
    let (status, results) = rest.split_first_chunk().unwrap();
    (u32::from_be_bytes(*status), results.into())
}

fn connect(rig: &Rig) -> TcpStream {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let stream = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    nfs::serve(&rig.host, listener);
    stream
}

fn mount(stream: &TcpStream, key: Key) -> (u32, Vec<u8>) {
    let path = opaque(format!("/{}", hex::encode(key)).as_bytes());
    ask(stream, &call(MOUNT, 1, &[path]))
}

/// The handle with which a success's results begin.
fn handle_in((status, results): (u32, Vec<u8>)) -> Vec<u8> {
    assert_eq!(status, 0);
    let (length, rest) = results.split_first_chunk().unwrap();
    rest[..u32::from_be_bytes(*length) as usize].into()
}

/// A client keeps its handles for as long as it has mounted, and so across upgrades.
#[test]
fn samples_of_every_release_lead_to_the_same_files() {
    // The root, a directory that no tree has, an attachment, and a directory and a file in that.
    const NAMES: [&str; 5] = ["root", "srv", "www", "pages", "index"];
    let serve = |cloud: &Arc<Cloud>, tree| Rig::new(cloud, &[("/srv/www", tree, "/", "write")]);
    let look_up = |stream: &TcpStream, above: &[u8], name: &str| {
        let arguments = [opaque(above), opaque(name.as_bytes())];
        handle_in(ask(stream, &call(NFS, 3, &arguments)))
    };
    let make = |folder: &Path| {
        let cloud = Arc::new(Cloud::default());
        let tree = cloud.add(Keep::Branch);
        put(&cloud, tree, "/pages/index", "Welcome!");
        let rig = serve(&cloud, tree);
        let stream = connect(&rig);
        let mut handle = handle_in(mount(&stream, KEY));
        fs::write(folder.join(NAMES[0]), &handle).unwrap();
        for name in &NAMES[1..] {
            handle = look_up(&stream, &handle, name);
            fs::write(folder.join(name), &handle).unwrap();
        }
        let branch = Branch::of(&cloud, tree, *cloud.versions(tree).last().unwrap());
        fs::write(folder.join("branch.json"), json!(branch).to_string()).unwrap();
    };
    releases::check("nfs-handles", make, |folder| {
        let read = |name| fs::read(folder.join(name)).unwrap();
        let branch: Branch = serde_json::from_slice(&read("branch.json")).unwrap();
        let rig = serve(&branch.cloud(), branch.tree);
        let (stream, handles) = (connect(&rig), NAMES.map(read));
        let content = |file| ask(&stream, &call(NFS, 6, &[opaque(file), words(&[0, 0, 99])]));

        let (status, results) = content(&handles[4]);
        assert!(status == 0 && results.ends_with(b"Welcome!"));
        for (place, name) in NAMES[1..].iter().enumerate() {
            assert_eq!(look_up(&stream, &handles[place], name), handles[place + 1]);
        }
        let unknown = [&[0xff], &handles[4][1..]].concat();
        assert_eq!(content(&unknown).0, 70, "its version is unknown");
    });
}

#[test]
fn only_the_key_from_a_listed_address_opens_a_mount() {
    let cloud = Arc::new(Cloud::default());
    let mut rig = Rig::whole(&cloud, cloud.add(Keep::Branch));
    let stream = connect(&rig);
    let mount = |key| mount(&stream, key);
    let get_attributes = |handle| ask(&stream, &call(NFS, 1, &[handle])).0;

    assert_eq!(
        mount(KEY),
        (0, [handle(ROOT_NODE), words(&[1, 1])].concat())
    );
    assert_eq!(mount([8; 16]).0, 2);
    assert_eq!(get_attributes(handle(ROOT_NODE)), 0);
    assert_eq!(get_attributes(opaque(&[1; 25])), 70);
    assert_eq!(
        ask(&stream, &call(MOUNT, 5, &[])),
        (0, vec![]),
        "no export is listed"
    );

    rig.order(|mount| mount["clients"] = json!(["10.1.0.0/16"]));
    assert_eq!((mount(KEY).0, get_attributes(handle(ROOT_NODE))), (13, 13));
}

#[test]
fn no_mutation_of_a_call_harms_the_server_or_its_tree() {
    let cloud = Arc::new(Cloud::default());
    let tree = cloud.add(Keep::Branch);
    let (mut rig, mut random) = (Rig::whole(&cloud, tree), Rng::with_seed(1));
    for _ in 0..300 {
        let _ = (rig.remove("/f", false), rig.remove("/f", true));
        let Ok(file) = rig.put("/f", "content").map(handle) else {
            continue;
        };
        let (root, name, other) = (handle(ROOT_NODE), opaque(b"f"), opaque(b"g"));
        let attributes = words(&[1, 0o644, 1, 0, 1, 0, 1, 0, 9, 2, 5, 5, 1]);
        let calls = [
            call(NFS, 2, &[file.clone(), attributes.clone(), words(&[0])]),
            call(NFS, 3, &[root.clone(), name.clone()]),
            call(NFS, 6, &[file.clone(), words(&[0, 0, 99])]),
            call(
                NFS,
                7,
                &[file.clone(), words(&[0, 0, 3, 0]), opaque(b"abc")],
            ),
            call(
                NFS,
                8,
                &[root.clone(), other.clone(), words(&[0]), attributes.clone()],
            ),
            call(
                NFS,
                10,
                &[
                    root.clone(),
                    other.clone(),
                    attributes.clone(),
                    name.clone(),
                ],
            ),
            call(
                NFS,
                11,
                &[
                    root.clone(),
                    other.clone(),
                    words(&[3]),
                    attributes,
                    words(&[1, 1]),
                ],
            ),
            call(NFS, 12, &[root.clone(), other.clone()]),
            call(
                NFS,
                14,
                &[root.clone(), name.clone(), root.clone(), other.clone()],
            ),
            call(NFS, 15, &[file, root.clone(), other]),
            call(NFS, 17, &[root, words(&[0, 0, 0, 0, 500, 500])]),
            call(MOUNT, 1, &[name]),
        ];
        let mut connection = Connection::new(&rig.host, Ipv4Addr::LOCALHOST.into(), 1, [0; 8]);
        for _ in 0..100 {
            let mut call = random.choice(&calls).unwrap().clone();
            let (place, mut reply) = (random.usize(..call.len() - 3), Vec::new());
            match random.usize(..4) {
                0 => call.truncate(place),
                1 => call[place..][..4].fill(0xff),
                _ => call[place] = random.u8(..),
            }
            if connection.answer(&call, &mut reply).is_ok() {
                assert!(rpc::holds_record(&reply) && reply[4..8] == call[..4]);
            }
        }
    }
    rig.sync();
    assert!(Rig::whole(&cloud, tree).listing() == rig.listing());
}
