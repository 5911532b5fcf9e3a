//! The files inside a disk, in file systems that `mke2fs` made and `debugfs` damaged.

use std::sync::LazyLock;
use std::time::Instant;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::samples::*;
use crate::store::{Answer, Store, path_of};

const TREE: &str = r#"
    mkdir -p t/etc/deep t/many t/usr/lib
    echo 'a keystone' >t/etc/motd
    cp in t/usr/lib/libbig.so
    ln -s ../usr/lib t/etc/lib
    mkfifo t/etc/pipe
    echo latin >"t/etc/$(printf 'caf\351')"
    truncate -s 3M t/etc/deep/sparse; echo end >>t/etc/deep/sparse
    for n in $(seq 100 399); do echo $n >t/many/$n; done
    chmod 4750 t/etc/motd; touch -d @1000000000 t/etc/motd"#;

static BIG: LazyLock<Vec<u8>> = LazyLock::new(|| noise(1, 1_300_000));
static EXT4: LazyLock<Vec<u8>> = LazyLock::new(|| file_system("-t ext4", ""));
/// Without checksums, damage gets as far into the parser as it can.
static UNCHECKED: LazyLock<Vec<u8>> =
    LazyLock::new(|| file_system("-t ext4 -O ^metadata_csum,^has_journal -N 400", ""));

fn file_system(options: &str, changes: &str) -> Vec<u8> {
    made_by(
        &format!("{TREE}\n{changes}\nmke2fs -q {options} -d t out 8M"),
        &BIG,
    )
}

fn edited(file_system: &[u8], commands: &str) -> Vec<u8> {
    let script = format!("debugfs -w -f - in <<'END'\n{commands}\nEND\nmv in out");
    made_by(&script, file_system)
}

/// Partition 1 is FAT, 2 is a small ext2, and 4 holds the file system.
fn disk_with(file_system: &[u8]) -> Vec<u8> {
    let fat = made_by("mkfs.fat -C out 1024", b"");
    let boot = made_by("mkdir t; cp in t/motd; mke2fs -q -d t out 1M", b"keystone");
    let disk = [&[0; MIB][..], &fat, &boot, file_system, &[0; MIB]].concat();
    let table = "label: gpt\n2048,2048,U\n4096,2048,L\nin4: start=6144,size=16384";
    partitioned(&disk, table)
}

fn ask(store: &Store, disk: &Value, verb: &str, body: Value) -> Answer {
    let path = format!("{}/files/{verb}", path_of(disk));
    store.call("POST", &path, body.to_string().as_bytes())
}

/// Some fields of each item of a list, as a line.
fn lines(items: &Value, fields: &[&str]) -> Vec<String> {
    let line = |item: &Value| {
        let words = fields.iter().map(|field| match &item[field] {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        });
        Vec::from_iter(words).join(" ")
    };
    items.as_array().unwrap().iter().map(line).collect()
}

fn places(items: &Value) -> Vec<String> {
    lines(items, &["partition", "path"])
}

#[test]
fn a_directory_is_listed_by_name_and_in_pages() {
    let store = Store::start();
    let disk = store.import(&disk_with(&EXT4));
    let etc = ask(&store, &disk, "list", json!({"path": "//etc/"})).json();
    assert_eq!(
        lines(&etc["entries"], &["path", "kind", "size", "target"]),
        [
            "/etc/caf\u{10fee9} file 6 null",
            "/etc/deep directory 0 null",
            "/etc/lib symlink 10 ../usr/lib",
            "/etc/motd file 11 null",
            "/etc/pipe fifo 0 null",
        ]
    );
    assert_eq!(etc["entries"][3]["mode"], 0o4750);
    assert_eq!(etc["entries"][3]["mtime"], "2001-09-09T01:46:40.000000000Z");
    assert_eq!(
        (&etc["partition"], &etc["partitions"]),
        (&json!(4), &json!([2, 4]))
    );
    assert_eq!(
        lines(&etc["unread"], &["partition", "reason"]),
        ["1 it holds FAT"]
    );

    let (mut names, mut after) = (Vec::new(), Value::Null);
    for _ in 0..3 {
        let page = json!({"path": "/many", "after": after, "limit": 100});
        let page = ask(&store, &disk, "list", page).json();
        names.extend(lines(&page["entries"], &["path"]));
        after = page["next"].clone();
    }
    assert_eq!(
        names,
        Vec::from_iter((100..400).map(|n| format!("/many/{n}")))
    );
    assert_eq!(after, Value::Null);
}

#[test]
fn files_are_read_from_each_kind_of_file_system() {
    let store = Store::start();
    for options in ["-t ext2", "-t ext3 -I 128", "-t ext4 -b 4096"] {
        let disk = store.import(&file_system(options, ""));
        let read = |body| ask(&store, &disk, "read", body).body;
        assert!(read(json!({"path": "/usr/lib/libbig.so"})) == *BIG);
        let part = json!({"path": "/usr/lib/libbig.so", "offset": 70_001, "length": 5000});
        assert_eq!(read(part), BIG[70_001..75_001]);
        assert!(
            read(json!({"path": "/etc/deep/sparse"})) == [&[0; 3 * MIB][..], b"end\n"].concat()
        );
        assert_eq!(
            read(json!({"path": "/etc/caf\u{10fee9}", "partition": 0})),
            b"latin\n"
        );
        assert_eq!(read(json!({"path": "/etc/motd", "offset": u64::MAX})), b"");
    }
}

#[test]
fn preallocated_space_reads_as_zeros() {
    // Enough extents for a tree, over blocks that still hold the file's old bytes.
    let (mut expected, mut commands) = (BIG.clone(), String::new());
    for first in [3, 100, 200, 300, 1200] {
        expected[first << 10..][..8 << 10].fill(0);
        for verb in ["punch", "fallocate"] {
            commands += &format!("{verb} /usr/lib/libbig.so {first} {}\n", first + 7);
        }
    }
    let store = Store::start();
    let disk = store.import(&edited(&EXT4, &commands));
    for offset in [0, 5000, 1 << 20] {
        let body = json!({"path": "/usr/lib/libbig.so", "offset": offset});
        assert!(ask(&store, &disk, "read", body).body == expected[offset..]);
    }
}

#[test]
fn logical_partitions_are_numbered_from_five() {
    let disk = [&[0; 4 * MIB][..], &EXT4].concat();
    let disk = partitioned(&disk, "label: dos\n2048,,E\n4096,1024,L\n8192,,L");
    let store = Store::start();
    let listing = ask(
        &store,
        &store.import(&disk),
        "list",
        json!({"path": "/etc/motd"}),
    )
    .json();
    assert_eq!(places(&listing["entries"]), ["6 /etc/motd"]);
    assert_eq!(places(&listing["unread"]), ["5 null"]);
}

#[test]
fn a_request_that_cannot_be_met_says_why() {
    let store = Store::start();
    let disk = store.import(&disk_with(&EXT4));
    for (verb, body, problem, words) in [
        (
            "list",
            json!({"path": "/nope"}),
            "404 no-such-file",
            "/nope",
        ),
        (
            "list",
            json!({"path": "/etc/lib/libbig.so"}),
            "409 not-a-directory",
            "../usr/lib",
        ),
        (
            "list",
            json!({"path": "/", "partition": 1}),
            "409 no-file-system",
            "FAT",
        ),
        (
            "list",
            json!({"path": "/", "partition": 3}),
            "409 no-file-system",
            "partition 3",
        ),
        (
            "list",
            json!({"path": "/etc/../usr"}),
            "400 bad-request",
            "..",
        ),
        ("list", json!({"path": "etc"}), "400 bad-request", "slash"),
        (
            "list",
            json!({"path": "/a".repeat(257)}),
            "400 bad-request",
            "256 levels",
        ),
        (
            "list",
            json!({"path": "/", "limit": 0}),
            "400 bad-request",
            "limit",
        ),
        (
            "read",
            json!({"path": "/etc"}),
            "409 is-a-directory",
            "/etc",
        ),
        (
            "read",
            json!({"path": "/etc/lib"}),
            "409 not-a-file",
            "../usr/lib",
        ),
        (
            "search",
            json!({"query": {"path": "[a"}}),
            "400 bad-request",
            "pattern",
        ),
        (
            "diff",
            json!({"from": "0".repeat(64)}),
            "404 not-found",
            "disk",
        ),
    ] {
        let answer = ask(&store, &disk, verb, body);
        assert_eq!(answer.problem(), problem);
        let detail = &answer.json()["detail"];
        assert!(detail.as_str().unwrap().contains(words), "{detail}");
        let path = format!("{}/files/{verb}", path_of(&disk));
        assert_eq!(store.send("POST", &path, &[], b"").unwrap().status, 401);
    }
}

#[test]
fn a_search_covers_every_partition_or_names_it() {
    let store = Store::start();
    let disk = store.import(&disk_with(&EXT4));
    let sha256 = hex::encode(Sha256::digest(&*BIG));
    for (query, expected) in [
        (json!({"path": "motd"}), &["2 /motd", "4 /etc/motd"][..]),
        (json!({"text": "keystone", "size": 11}), &["4 /etc/motd"]),
        (json!({"sha256": sha256}), &["4 /usr/lib/libbig.so"]),
        (
            json!({"path": "/etc/**", "text": "end"}),
            &["4 /etc/deep/sparse"],
        ),
        (json!({"path": "/etc/*", "text": "end"}), &[]),
    ] {
        let found = ask(&store, &disk, "search", json!({"query": query, "limit": 2})).json();
        assert_eq!(places(&found["entries"]), expected);
        assert_eq!(places(&found["unread"]), ["1 null"]);
        assert_eq!(found["truncated"], false);
    }
    let all = json!({"query": {"path": "motd"}, "limit": 1});
    let found = ask(&store, &disk, "search", all).json();
    assert_eq!(places(&found["entries"]), ["2 /motd"]);
    assert_eq!(found["truncated"], true);
}

#[test]
fn a_diff_tells_content_and_metadata_in_pages_of_any_size() {
    let changes = "printf X | dd of=t/usr/lib/libbig.so bs=1 seek=1200000 conv=notrunc
        rm -r t/etc/deep t/etc/lib t/many/200; echo file >t/etc/deep; ln -s ../usr/bin t/etc/lib
        mkdir t/many/200; touch t/many/200/a t/etc.new t/etc/motd; chmod 600 t/many/399";
    let store = Store::start();
    let old = store.import(&disk_with(&EXT4));
    let new = store.import(&disk_with(&file_system("-t ext3", changes)));
    for limit in [1, 3, 1000] {
        let (mut found, mut unread, mut after) = (Vec::new(), Vec::new(), Value::Null);
        loop {
            let body = json!({"from": old["root"], "after": after, "limit": limit});
            let page = ask(&store, &new, "diff", body).json();
            found.extend(lines(&page["changes"], &["change", "path"]));
            unread.extend(places(&page["unread"]));
            after = page["next"].clone();
            if after.is_null() {
                break;
            }
        }
        let expected = [
            "modified /etc/deep",
            "removed /etc/deep/sparse",
            "modified /etc/lib",
            "added /etc.new",
            "modified /many/200",
            "added /many/200/a",
            "modified /many/399",
            "modified /usr/lib/libbig.so",
        ];
        assert_eq!(found, expected);
        assert_eq!(unread, ["1 null"]);
    }
    let below = ask(
        &store,
        &new,
        "diff",
        json!({"from": old["root"], "path": "/usr"}),
    )
    .json();
    assert_eq!(places(&below["changes"]), ["4 /usr/lib/libbig.so"]);

    let hidden = store.import(&disk_with(&patched(&EXT4, 0, b"XFSB")));
    let page = ask(&store, &hidden, "diff", json!({"from": old["root"]})).json();
    assert_eq!(page["changes"], json!([]));
    assert_eq!(places(&page["unread"]), ["1 null", "4 null"]);
}

#[test]
fn damage_costs_only_what_it_touches() {
    let damage = "sif /etc/lib size 0x7000000000
        sif /many/123 mode 0
        sif /usr/lib/libbig.so block[0] 0
        link /etc/deep /etc/deep/loop
        unlink /etc/deep/sparse";
    let store = Store::start();
    let disk = store.import(&edited(&UNCHECKED, damage));
    let search = |query| ask(&store, &disk, "search", json!({"query": query})).json();
    let found = search(json!({"text": "399"}));
    assert_eq!(places(&found["entries"]), ["0 /many/399"]);
    let deepest = format!("/etc/deep{}", "/loop".repeat(254));
    assert_eq!(
        lines(&found["unread"], &["path"]),
        [&deepest, "/many/123", "/usr/lib/libbig.so"]
    );
    assert_eq!(
        places(&search(json!({"path": "lib"}))["unread"])[1],
        "0 /etc/lib"
    );
    let broken = ask(&store, &disk, "read", json!({"path": "/usr/lib/libbig.so"}));
    assert_eq!(broken.problem(), "409 unreadable-file-system");
}

#[test]
fn memory_and_time_are_bounded() {
    let store = Store::with(&[("FALSEWORK_STORE_INSPECT_SECONDS", "4")]);
    // Four thousand million block groups of one block each.
    let greedy = patched(&patched(&UNCHECKED, 1028, &[0xff; 4]), 1056, &[1, 0, 0, 0]);
    // A directory of 16 GiB, whose indirect blocks 8001 to 8003 all lead to the empty block 8000.
    let mut endless = edited(
        &file_system("-t ext2 -b 1024 -O ^dir_index", ""),
        &(Vec::from_iter((0..12).map(|slot| format!("sif /many block[{slot}] 8000\n"))).concat()
            + "sif /many block[IND] 8001\nsif /many block[DIND] 8002\nsif /many block[TIND] 8003
            sif /many size 0x400000000"),
    );
    endless = patched(&endless, 8000 << 10, &[0, 0, 0, 0, 8, 0, 0, 0].repeat(128));
    for block in 8001..8004u32 {
        let below = (block - 1).to_le_bytes().repeat(256);
        endless = patched(&endless, (block as usize) << 10, &below);
    }
    let vast = edited(&UNCHECKED, "sif /etc/deep/sparse size 0x10000000000");
    for (file_system, gap) in [
        (
            greedy,
            "null the file system cannot be read: its reader crashed, or ran out of memory",
        ),
        (endless, "null the file system cannot be read: time ran out"),
        (vast, "/etc/deep/sparse it is too long to read in time"),
    ] {
        let (disk, started) = (store.import(&file_system), Instant::now());
        let found = ask(&store, &disk, "search", json!({"query": {"text": "latin"}})).json();
        assert_eq!(lines(&found["unread"], &["path", "reason"])[0], gap);
        assert!(started.elapsed().as_secs() < 30);
    }
}

fn fuzz(cases: u64) {
    let store = Store::with(&[("FALSEWORK_STORE_INSPECT_SECONDS", "5")]);
    let sound = store.import(&UNCHECKED);
    // The metadata is what is neither zeros nor the noise of the large file.
    let is_metadata = |block: &[u8]| block.iter().filter(|&&byte| byte == 0).count() > 100;
    let blocks = (0..).step_by(1024).zip(UNCHECKED.chunks(1024));
    let targets = Vec::from_iter(
        (blocks.filter(|(_, block)| is_metadata(block)))
            .flat_map(|(start, block)| (start..).zip(block))
            .filter_map(|(at, &byte)| (byte != 0).then_some(at)),
    );
    let mut damaged_cases = 0;
    for seed in 0..cases {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), UNCHECKED.clone());
        for _ in 0..random.usize(1..200) {
            // The superblock and the first inodes matter most.
            let among = if random.u8(..20) == 0 {
                300
            } else {
                targets.len()
            };
            bytes[targets[random.usize(..among)] + random.usize(..3)] = random.u8(..);
        }
        let disk = store.import(&bytes);
        let found = ask(
            &store,
            &disk,
            "search",
            json!({"query": {"text": "keystone"}}),
        );
        let diff = ask(&store, &disk, "diff", json!({"from": sound["root"]}));
        let listing = ask(&store, &disk, "list", json!({"path": "/etc"}));
        assert_eq!((found.status, diff.status), (200, 200), "seed {seed}");
        assert!(listing.status < 500, "seed {seed}");
        damaged_cases += u64::from(found.json()["unread"] != json!([]));
    }
    assert!(damaged_cases > cases / 4, "{damaged_cases}");
}

#[test]
fn random_damage_is_survived() {
    fuzz(15);
}

#[test]
#[ignore = "long: it takes minutes"]
fn much_random_damage_is_survived() {
    fuzz(500);
}
