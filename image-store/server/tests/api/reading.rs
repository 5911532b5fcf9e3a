//! Reading disks: by grant, by range, by extent and by object, and never a damaged byte.

use std::time::UNIX_EPOCH;

use falsework_disk_tree::{self as tree, Hash, ROOT_LEVEL, Root};
use falsework_store_client as client;
use hmac::{Hmac, Mac};
use serde_json::{Value, json};

use crate::samples::*;
use crate::store::{SECRET, Store, path_of};

fn grant(disk: &Value, seconds: i64) -> String {
    let expiry = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + seconds;
    let claim = format!("v1.{}.{expiry}", disk["root"].as_str().unwrap());
    let signer = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
    let signature = signer.chain_update(&claim).finalize().into_bytes();
    format!("{claim}.{}", hex::encode(signature))
}

fn root_of(disk: &Value) -> Hash {
    hex::FromHex::from_hex(disk["root"].as_str().unwrap()).unwrap()
}

#[test]
fn a_grant_reads_one_disk_and_does_nothing_else() {
    let store = Store::start();
    let (mine, theirs) = (store.import(&DISK), store.import(&noise(1, 4096)));
    let with = |credential: &str, method: &str, path: &str| {
        store
            .send(
                method,
                path,
                &[("authorization", &format!("Bearer {credential}"))],
                b"",
            )
            .unwrap()
    };
    let bare = |method: &str, path: &str| store.send(method, path, &[], b"").unwrap();
    let good = grant(&mine, 3600);

    for tail in ["", "/extents", "/objects/0/0"] {
        let path = path_of(&mine) + tail;
        assert_eq!(with(&good, "GET", &path).status, 200);
        assert_eq!(bare("GET", &format!("{path}?grant={good}")).status, 200);
        assert_eq!(bare("GET", &path).problem(), "401 unauthorized");
        assert_eq!(
            with(&grant(&theirs, 3600), "GET", &path).problem(),
            "401 unauthorized"
        );
        assert_eq!(
            with(&grant(&mine, -1), "GET", &path).problem(),
            "401 grant-expired"
        );
    }
    let upload = store.upload(b"");
    for (method, path) in [
        ("GET", "/usage"),
        ("GET", &upload),
        ("PUT", &format!("{upload}?offset=0")),
        ("POST", &format!("{upload}/import")),
        ("DELETE", &upload),
        ("POST", "/collections"),
        ("PUT", &store.begin_collection()),
    ] {
        assert_eq!(bare(method, path).problem(), "401 unauthorized");
        assert_eq!(with(&good, method, path).problem(), "401 unauthorized");
    }
    assert_eq!(bare("GET", "/health").status, 200);
}

#[test]
fn the_client_reads_objects_that_match_the_root() {
    let store = Store::start();
    let disk = store.import(&DISK);
    let (name, grant, client) = (
        root_of(&disk),
        grant(&disk, 3600),
        client::Store::new(&store.url),
    );
    let read = |level, length| {
        let (codec, body) = client.object(&name, &grant, level, 0).unwrap();
        tree::decode(codec, body, length).unwrap()
    };
    let root = read(ROOT_LEVEL, Root::BYTES);
    assert_eq!(tree::hash(&root), name);
    let root = Root::parse(&root).unwrap();
    let top = read(1, root.object_len(1, 0).unwrap());
    assert_eq!(tree::hash(&top), root.top);

    let mut chunks = client.objects(&name, &grant, 0, 0, 1000).unwrap();
    assert_eq!(chunks.len(), client::batch::MAX_BYTES >> 16);
    chunks.extend(client.objects(&name, &grant, 0, 64, 1000).unwrap());
    assert_eq!(chunks.len() as u64, root.chunk_count());
    for (index, ((codec, body), expected)) in
        chunks.into_iter().zip(DISK.chunks(1 << 16)).enumerate()
    {
        assert!(tree::decode(codec, body, expected.len()).unwrap() == expected);
        let name = if tree::is_zero(expected) {
            tree::HOLE
        } else {
            tree::hash(expected)
        };
        assert_eq!(tree::child(&top, index), Some(name));
    }
    for (level, index) in [
        (0, root.chunk_count()),
        (2, 0),
        (ROOT_LEVEL, 1),
        (0, u64::MAX),
    ] {
        let outcome = client.object(&name, &grant, level, index);
        assert!(matches!(
            outcome,
            Err(client::Error::Refused { status: 404, .. })
        ));
    }
}

#[test]
fn any_range_can_be_read() {
    let store = Store::start();
    let disk = store.import(&DISK);
    let path = format!("{}?grant={}", path_of(&disk), grant(&disk, 3600));
    let get = |headers: &[(&str, &str)]| store.send("GET", &path, headers, b"").unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        let first = random.usize(..DISK.len());
        let last = random.usize(first..DISK.len());
        let answer = get(&[("range", &format!("bytes={first}-{last}"))]);
        assert_eq!(
            answer.headers["content-range"],
            format!("bytes {first}-{last}/{}", DISK.len())
        );
        assert!(answer.status == 206 && answer.body == DISK[first..=last]);
    }
    assert_eq!(
        get(&[("range", "bytes=99999999-")]).problem(),
        "416 bad-range"
    );
    assert_eq!(
        get(&[("range", "bytes=1-2"), ("if-range", "\"other\"")]).status,
        200
    );
}

#[test]
fn extents_are_the_chunks_that_hold_data() {
    let script = "qemu-img create -f qcow2 out 20G
        qemu-io -f qcow2 -c 'write -P 1 100 70k' -c 'write -P 2 17G 1' out";
    let store = Store::start();
    let path = path_of(&store.import(&made_by(script, b""))) + "/extents";
    let far = json!({"offset": 17u64 << 30, "length": 64 << 10});
    let page = |offset: u64| store.get(&format!("{path}?offset={offset}")).json();
    assert_eq!(
        page(0),
        json!({"size_bytes": 20u64 << 30, "extents": [{"offset": 0, "length": 128 << 10}, far], "next": null})
    );
    assert_eq!(page(128 << 10)["extents"], json!([far]));
    assert_eq!(page(u64::MAX)["extents"], json!([]));
}

#[test]
#[ignore = "long: it unpacks more than a gigabyte"]
fn extents_come_in_pages() {
    let stripe = compressed(&patched(&[0; 128 << 10], 0, &[1]), "zstd");
    let store = Store::start();
    let path = path_of(&store.import(&stripe.repeat(10_001))) + "/extents";
    let first = store.get(&path).json();
    assert_eq!(first["extents"].as_array().unwrap().len(), 10_000);
    let last = store
        .get(&format!("{path}?offset={}", first["next"]))
        .json();
    assert_eq!(
        last["extents"],
        json!([{"offset": 10_000 << 17, "length": 64 << 10}])
    );
    assert!(last["next"].is_null());
}

#[test]
fn a_damaged_object_is_never_served_and_a_new_import_repairs_it() {
    let (store, file) = (Store::start(), noise(1, MIB));
    let disk = store.import(&file);
    store.rot(&file[5 << 16..][..32]);

    let path = path_of(&disk);
    assert!(store.try_call("GET", &path, b"").is_err());
    assert_eq!(
        store.get(&format!("{path}/objects/0/5")).problem(),
        "500 damaged-object"
    );
    let before = store.get(&format!("{path}/objects/0/0?count=16")).body;
    assert_eq!(client::batch::parse(&before).unwrap().len(), 5);

    assert!(store.import(&file)["new_stored_bytes"].as_u64().unwrap() < 65 << 10);
    store.assert_holds(&disk, &file);
}
