//! File trees: edits, archives, merges, and the routes of host managers.

use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_STANDARD, Engine};
use falsework_disk_tree::Hash;
use falsework_files::{Actor, Attributes, Objects, Path, Root, Tree, Visit};
use falsework_store_client::{self as client, loose};
use hmac::{Hmac, Mac};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::samples::*;
use crate::store::{Answer, SECRET, Store, roots};

impl Store {
    /// Asks as Ann, unless the body names another actor.
    pub fn try_ask(
        &self,
        tree: &Value,
        verb: &str,
        mut body: Value,
    ) -> Result<Answer, ureq::Error> {
        if body["actor"].is_null() {
            body["actor"] = actor("ann");
        }
        let path = format!("/trees/{}/{verb}", tree["root"].as_str().unwrap());
        self.try_call("POST", &path, body.to_string().as_bytes())
    }

    pub fn ask(&self, tree: &Value, verb: &str, body: Value) -> Answer {
        self.try_ask(tree, verb, body).unwrap()
    }

    pub fn new_tree(&self) -> Value {
        let body = json!({"actor": actor("ann")}).to_string();
        self.call("POST", "/trees", body.as_bytes()).ok()
    }

    pub fn edit(&self, tree: &Value, edits: Value) -> Answer {
        self.ask(tree, "edit", json!({"edits": edits}))
    }

    #[track_caller]
    pub fn put(&self, tree: &Value, path: &str, content: &[u8]) -> Value {
        self.edit(tree, json!([put(path, content)])).ok()
    }

    #[track_caller]
    pub fn read(&self, tree: &Value, path: &str) -> Vec<u8> {
        let answer = self.ask(tree, "read", json!({"path": path}));
        assert_eq!(answer.status, 200, "{}", answer.json());
        answer.body
    }

    fn import_tar(&self, tree: &Value, tar: &[u8]) -> Answer {
        let upload = self.upload(tar).replace("/uploads/", "");
        let edit = json!({"op": "import", "path": "/", "format": "tar", "upload": upload});
        self.edit(tree, json!([edit]))
    }
}

pub fn put(path: &str, content: &[u8]) -> Value {
    json!({"op": "put", "path": path, "content": BASE64_STANDARD.encode(content)})
}

fn actor(name: &str) -> Value {
    json!({"id": name, "principals": [name]})
}

/// One field of each item, in a line.
pub fn column(items: &Value, field: &str) -> String {
    let items = items.as_array().unwrap().iter();
    Vec::from_iter(items.map(|item| item[field].as_str().unwrap_or("-"))).join(" ")
}

#[test]
fn edits_make_a_new_tree_and_leave_the_old_one() {
    let (mut store, large) = (Store::start(), noise(1, 200_000));
    let upload = store.upload(&large).replace("/uploads/", "");
    let first = json!([
        put("/etc/motd", b"hello"),
        {"op": "put", "path": "/large", "upload": upload, "mode": 0o600},
        {"op": "mkdir", "path": "/var/empty"},
        {"op": "symlink", "path": "/motd", "target": "etc/motd"},
    ]);
    let old = store.edit(&store.new_tree(), first).ok();
    let time = "2020-02-29T12:00:00.000000001Z";
    let second = json!([
        {"op": "move", "path": "/large", "to": "/var/large"},
        {"op": "remove", "path": "/var/empty"},
        {"op": "set", "path": "/etc/motd", "uid": 7, "mtime": time, "xattrs": {"user.a": "AP8="}},
    ]);
    let new = store.edit(&old, second).ok();
    assert!(new["new_stored_bytes"].as_u64().unwrap() < 4096, "{new}");
    store.restart(&[]);

    assert!(store.read(&old, "/large") == large);
    let part = json!({"path": "/var/large", "offset": 65_000, "length": 1000});
    assert_eq!(store.ask(&new, "read", part).body, large[65_000..66_000]);
    let motd = store.ask(&new, "stat", json!({"path": "/etc/motd"})).ok();
    assert_eq!(
        json!([motd["uid"], motd["mtime"], motd["xattrs"]]),
        json!([7, time, {"user.a": "AP8="}])
    );
    let page = store.ask(&old, "list", json!({"limit": 3})).ok();
    assert_eq!(column(&page["entries"], "kind"), "directory file symlink");
    let rest = store.ask(&old, "list", json!({"after": page["next"]})).ok();
    assert_eq!(column(&rest["entries"], "path"), "/var");
    let diff = json!({"from": old["root"], "path": "/var"});
    let changes = &store.ask(&new, "diff", diff).ok()["changes"];
    assert!(column(changes, "path").ends_with("/var/empty /var/large"));
    assert!(column(changes, "change").ends_with("removed added"));
    let found = store.ask(&new, "search", json!({"query": {"text": "hell"}}));
    assert_eq!(column(&found.ok()["entries"], "path"), "/etc/motd");

    let restore = json!({"from": old["root"], "path": "/large"});
    let restored = store.ask(&new, "restore", restore).ok();
    let versions = [&old, &new, &restored].map(|tree| &tree["root"]);
    let history = json!({"actor": actor("ann"), "path": "/large", "roots": versions});
    let history = store.call("POST", "/trees/history", history.to_string().as_bytes());
    assert_eq!(column(&history.ok()["entries"], "kind"), "file - file");
}

#[test]
fn a_refused_edit_takes_the_whole_request_with_it() {
    let store = Store::start();
    let tree = store.put(&store.new_tree(), "/etc/motd", b"hello");
    let packs = store.packs();
    for (op, path, problem) in [
        ("remove", "/etc", "409 not-empty"),
        ("remove", "/absent", "404 no-such-file"),
        ("mkdir", "/etc/motd/below", "409 not-a-directory"),
        ("mkdir", "/etc/..", "400 bad-request"),
        ("put", "/empty", "400 bad-request"),
        ("shred", "/etc", "400 bad-request"),
    ] {
        let edits = json!([put("/new", &noise(1, 1000)), {"op": op, "path": path}]);
        assert_eq!(store.edit(&tree, edits).problem(), problem, "{op} {path}");
    }
    let many = json!(vec![put("/new", b""); 1001]);
    assert_eq!(store.edit(&tree, many).problem(), "400 bad-request");
    assert_eq!(store.packs(), packs);
    store.assert_tidy();
    let disk = store.import(&DISK);
    assert_eq!(store.edit(&disk, json!([])).problem(), "404 not-found");
}

#[test]
fn a_compressed_tar_comes_back_as_gnu_tar_packed_it() {
    let script = "mkdir -p t/bin; cp in t/bin/a; ln t/bin/a t/b; ln -s bin/a t/c; mkfifo t/d
        chmod 4711 t/b; truncate -s 3M t/sparse; echo end >>t/sparse
        echo latin >t/$(printf 'caf\\351'); tar --format=posix --sparse -C t -cf out .";
    let tar = made_by(script, &noise(1, 100_000));
    let describe = "mkdir t; tar -C t -xpf in; cd t
        { find . -mindepth 1 -printf '%p %M %n %T@ %l\\n'; find . -type f -exec cksum {} +; } |
        LC_ALL=C sort >../out";
    let described = |tar: &[u8]| made_by(describe, tar).escape_ascii().to_string();
    let store = Store::start();
    let empty = store.new_tree();
    for compressor in COMPRESSORS {
        let file = compressed(&tar, compressor);
        let tree = store.import_tar(&empty, &file).ok();
        let export = store.ask(&tree, "export", json!({}));
        assert_eq!(described(&export.body), described(&tar), "{compressor}");

        let packs = store.packs();
        let cut = store.import_tar(&empty, &file[..file.len() / 2]);
        assert_eq!(cut.status, 422, "{compressor}: {}", cut.json());
        assert_eq!(store.packs(), packs);
    }
    let noise = store.import_tar(&empty, &noise(2, 5000));
    assert_eq!(noise.problem(), "422 bad-archive");
}

#[test]
fn a_merge_takes_both_sides_and_keeps_both_of_a_conflict() {
    let store = Store::start();
    let base = store.put(&store.new_tree(), "/both", b"base");
    let [ours, theirs] = ["ours", "theirs"].map(|side| {
        let edits = ["/both", &format!("/{side}")].map(|path| put(path, side.as_bytes()));
        store.edit(&base, json!(edits)).ok()
    });
    let mut merge = json!({"base": base["root"], "theirs": theirs["root"]});
    let overwritten = store.ask(&ours, "merge", merge.clone()).ok();
    assert_eq!(store.read(&overwritten, "/both"), b"theirs");

    merge["label"] = "them".into();
    let merged = store.ask(&ours, "merge", merge).ok();
    assert_eq!(column(&merged["conflicts"], "cause"), "both-changed");
    let saved_as = column(&merged["conflicts"], "saved_as");
    for (path, side) in [
        ("/both", "ours"),
        ("/ours", "ours"),
        ("/theirs", "theirs"),
        (&saved_as, "theirs"),
    ] {
        assert_eq!(store.read(&merged, path), side.as_bytes());
    }
}

#[test]
fn each_route_holds_an_actor_to_the_acls() {
    let store = Store::start();
    let acl = [json!({"principal": "ann", "rights": "rwc"})];
    let edits = json!([put("/own/key", b"secret"), {"op": "acl", "path": "/own", "acl": acl}]);
    let tree = store.edit(&store.new_tree(), edits).ok();
    let mut body = json!({
        "actor": actor("bob"),
        "path": "/own/key",
        "edits": [put("/own/key", b"mine")],
        "query": {"text": "secret"},
    });
    for verb in ["stat", "list", "read", "export", "edit"] {
        let answer = store.ask(&tree, verb, body.clone());
        assert_eq!(answer.problem(), "403 forbidden", "{verb}");
    }
    let found = store.ask(&tree, "search", body.clone()).ok();
    assert_eq!(found["entries"], json!([]));

    body["actor"] = actor("ann");
    assert_eq!(store.ask(&tree, "read", body.clone()).body, b"secret");
    body["actor"]["revoked"] = json!([store.ask(&tree, "stat", body.clone()).ok()["version"]]);
    assert_eq!(store.ask(&tree, "read", body).problem(), "403 forbidden");
}

fn grant(subject: &str, seconds: i64) -> String {
    let expiry = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + seconds;
    let claim = format!("v1.{subject}.{expiry}");
    let signer = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
    let signature = signer.chain_update(&claim).finalize().into_bytes();
    format!("{claim}.{}", hex::encode(signature))
}

fn name_of(tree: &Value) -> Hash {
    hex::FromHex::from_hex(tree["root"].as_str().unwrap()).unwrap()
}

/// Reads from the store, and keeps what it writes until it is sent, as a host manager does.
struct Host(client::Store, Mutex<Vec<Vec<u8>>>);

impl Objects for Host {
    fn get(&self, name: &Hash) -> std::io::Result<Vec<u8>> {
        let own = self.1.lock();
        let own = own.iter().find(|it| falsework_disk_tree::hash(it) == *name);
        let fetch = || self.0.fetch(&grant("objects", 600), &[*name]).unwrap();
        Ok(own.cloned().unwrap_or_else(|| fetch().remove(0)))
    }

    fn put(&self, _: &Hash, object: &[u8]) -> std::io::Result<()> {
        self.1.lock().push(object.into());
        Ok(())
    }
}

#[test]
fn a_tree_is_adopted_once_whole_and_then_outlasts_a_collection_that_has_begun() {
    let (store, content) = (Store::start(), noise(1, 150_000));
    let base = store.put(&store.new_tree(), "/old", b"old");
    let host = std::sync::Arc::new(Host(client::Store::new(&store.url), Mutex::default()));
    let root = Root::load(&*host, &name_of(&base)).unwrap();
    let actor = Actor::unrestricted();
    let mut visit = Visit::new(Tree::open(host.clone(), root), &actor);
    let path = Path::parse(b"/new").unwrap();
    (visit.put(&path, &mut &content[..], &Attributes::default())).unwrap();
    let tree = json!({"root": hex::encode(visit.tree.commit().unwrap().0)});

    let adopt = || store.ask(&tree, "adopt", json!({"base": base["root"]}));
    let send = |object: &[u8]| {
        let mut batch = Vec::new();
        loose::append(&mut batch, object);
        host.0.send(&grant("objects", 600), &batch).unwrap();
    };
    let objects = host.1.lock().clone();
    for withheld in &objects {
        (objects.iter().filter(|it| *it != withheld)).for_each(|it| send(it));
        assert_eq!(adopt().problem(), "409 incomplete-tree");
        store.collect(&[&base]).ok();
    }
    objects.iter().for_each(|it| send(it));
    let collection = store.begin_collection();
    assert_eq!(adopt().ok()["files"], 2);
    store.call("PUT", &collection, &roots(&[&base])).ok();
    assert!(store.read(&tree, "/new") == content);
    assert_eq!(store.read(&tree, "/old"), b"old");
}

#[test]
fn a_hosts_grant_reaches_objects_and_nothing_else() {
    let store = Store::start();
    let tree = store.new_tree();
    let (root, name) = (tree["root"].as_str().unwrap(), name_of(&tree));
    let post = |grant: &str, path: &str, body: &[u8]| {
        let headers = [("authorization", &*format!("Bearer {grant}"))];
        store.send("POST", path, &headers, body).unwrap()
    };
    for path in ["/objects", "/objects/fetch"] {
        for (grant, problem) in [
            (String::new(), "401 unauthorized"),
            (grant(root, 600), "401 unauthorized"),
            (grant("objects", -1), "401 grant-expired"),
            (grant("objects", 600), "400 bad-request"),
        ] {
            assert_eq!(post(&grant, path, b"odd").problem(), problem, "{path}");
        }
    }
    let good = grant("objects", 600);
    assert_eq!(post(&good, "/objects/fetch", &name).status, 200);
    assert_eq!(post(&good, "/objects/fetch", &[7; 32]).status, 404);
    let verbs = "stat list read export diff search edit merge restore adopt".split(' ');
    let others = ["/trees", "/trees/history", "/scrub", "/packs/combine"].map(String::from);
    for path in verbs
        .map(|verb| format!("/trees/{root}/{verb}"))
        .chain(others)
    {
        for grant in [&good, &grant(root, 600)] {
            assert_eq!(post(grant, &path, b"{}").problem(), "401 unauthorized");
        }
    }
}

#[test]
fn the_packs_of_small_writes_are_combined_with_or_without_a_list_of_roots() {
    let store = Store::start();
    let mut versions = vec![store.new_tree()];
    for has_list in [false, true] {
        for _ in 0..12 {
            let (last, count) = (versions.last().unwrap(), versions.len());
            versions.push(store.put(last, "/count", count.to_string().as_bytes()));
        }
        match has_list {
            true => store.collect(&Vec::from_iter(&versions)).ok(),
            false => store.call("POST", "/packs/combine", b"").ok(),
        };
        assert_eq!(store.packs().len(), 1);
    }
    for (count, version) in versions.iter().enumerate().skip(1) {
        assert_eq!(store.read(version, "/count"), count.to_string().as_bytes());
    }
}
