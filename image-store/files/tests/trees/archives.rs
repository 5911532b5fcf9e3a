//! Archives that GNU tar wrote, and archives that it reads.

use std::io::Read;
use std::process::Command;

use falsework_files::*;
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::forest::*;

/// Makes `in`, with something of each kind that an ordinary user can make.
const SAMPLE: &str = r#"
    mkdir -p in/empty; cd in; long=$(printf 'n%.0s' $(seq 200))
    mkdir $long; echo deep >$long/$long; ln -s $long/$long far; echo text >plain; ln plain again
    echo odd >"$(printf 'a\nb\377')"; mkfifo fifo; chmod 4750 plain; : >nothing
    truncate -s 1G sparse hole
    for at in $(seq 30); do echo $at | dd of=sparse bs=1M seek=$at conv=notrunc 2>/dev/null; done
    touch -d 1960-01-01 nothing; cd ..
"#;

fn sh(dir: &TempDir, script: &str) -> Vec<u8> {
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(dir)
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    output.stdout
}

fn import(forest: &Forest, tree: Hash, mut tar: &[u8], replace: bool) -> Result<Hash> {
    forest.attempt(tree, &ANYONE, |visit| {
        visit.import_tar(&at(""), &mut tar, replace)
    })
}

fn export(forest: &Forest, tree: Hash) -> Vec<u8> {
    let (visit, mut tar) = (forest.visit(tree, &ANYONE), Vec::new());
    visit
        .export(&visit.place(&at("")).unwrap(), &mut tar)
        .unwrap();
    tar
}

/// A tar archive of `path=text` and `path/`.
fn tar_of(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, *content).unwrap();
    }
    builder.into_inner().unwrap()
}

#[test]
fn a_folder_comes_back_from_each_format_as_it_was() {
    let (forest, dir) = (Forest::default(), TempDir::new().unwrap());
    sh(&dir, SAMPLE);
    for (format, time) in [("gnu", "%Y"), ("pax", "%y")] {
        let tar = sh(&dir, &format!("tar -C in --sparse --format={format} -c ."));
        let tree = import(&forest, forest.empty(), &tar, false).unwrap();
        assert_eq!(import(&forest, tree, &tar, true).unwrap(), tree);

        let exported = export(&forest, tree);
        assert!(exported.len() < 4 << 20);
        std::fs::write(dir.path().join("out.tar"), exported).unwrap();
        sh(&dir, "rm -rf out; mkdir out; tar -C out -xpf out.tar");
        let survey = format!(
            "find . -exec stat -c '%N %F %a %h {time}' {{}} + | LC_ALL=C sort
             find . -type f -exec stat -c '%n %s' {{}} + | LC_ALL=C sort
             head -c 32M sparse | cksum; cat plain far a?b*"
        );
        let [before, after] = ["in", "out"].map(|it| sh(&dir, &format!("cd {it}; {survey}")));
        assert_eq!(
            String::from_utf8_lossy(&after),
            String::from_utf8_lossy(&before)
        );
    }
}

#[test]
fn owners_devices_and_binary_attributes_survive_an_export() {
    let forest = Forest::default();
    let names: [&[u8]; 3] = [
        b"security.capability",
        b"user.a=%3D",
        b"trusted.pax.SCHILY.acl.access",
    ];
    let attributes = Attributes {
        uid: Some(u32::MAX - 1),
        mtime: Some(Time {
            seconds: -1,
            nanoseconds: 5,
        }),
        xattrs: names
            .map(|name| (name.into(), Some(b"\n\0=\xff".into())))
            .into(),
        ..mode(0o1777)
    };
    let tree = forest.edit(forest.empty(), |visit| {
        let device = visit.tree.create(&Inode::new(Kind::BlockDevice {
            major: 259,
            minor: 1 << 19,
        }))?;
        visit.tree.link(ROOT, b"disk", device)?;
        visit.set(&at("disk"), &attributes)
    });
    let copy = import(&forest, forest.empty(), &export(&forest, tree), false).unwrap();
    let [before, after] = [tree, copy].map(|tree| {
        let visit = forest.visit(tree, &ANYONE);
        let Place { number, inode, .. } = visit.place(&at("disk")).unwrap();
        (
            inode.kind,
            inode.mode,
            inode.uid,
            inode.mtime,
            visit.tree.xattrs(number).unwrap(),
        )
    });
    assert_eq!(after, before);
}

#[test]
fn a_second_import_makes_new_versions_only_of_what_changed() {
    let forest = Forest::default();
    let first = tar_of(&[("same", b"1"), ("d/other", b"1"), ("gone", b"1")]);
    let first = import(&forest, forest.empty(), &first, false).unwrap();
    let tar = tar_of(&[("same", b"1"), ("d/other", b"2")]);
    let [added, replaced] = [false, true].map(|it| import(&forest, first, &tar, it).unwrap());
    assert_eq!(forest.spell(added), "d/ d/other=2 gone=1 same=1");
    let [old, new] = [first, replaced].map(|tree| forest.visit(tree, &ANYONE));
    let changes = new.diff(&old, &at(""), None, 9).unwrap();
    assert_eq!(
        Vec::from_iter(changes.iter().map(Change::path)),
        [&at("d/other"), &at("gone")]
    );
}

#[test]
fn an_archive_that_is_cut_or_strays_is_refused() {
    let forest = Forest::default();
    let refusal = |tar: &[u8]| match import(&forest, forest.empty(), tar, false) {
        Err(Error::BadArchive(cause)) => cause,
        other => panic!("{other:?}"),
    };
    let whole = tar_of(&[("a", &[1; 700]), ("b", b"2")]);
    for length in (520..whole.len() - 512).step_by(8) {
        assert!(refusal(&whole[..length]).contains("cut short"), "{length}");
    }
    for (tar, words) in [
        (vec![], "empty"),
        (b"<html>".repeat(200), "not a tar archive"),
        ([&whole[..], &whole].concat(), "something else follows"),
        (tar_of(&[("a/../../x", b"")]), "cannot be a file's name"),
        (tar_of(&[("a", b""), ("a/b", b"")]), "not a directory"),
    ] {
        assert!(refusal(&tar).contains(words), "{}", refusal(&tar));
    }
}

#[test]
fn a_damaged_archive_is_imported_or_refused_and_never_panics() {
    let (dir, mut random) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(1));
    sh(&dir, SAMPLE);
    for format in ["gnu", "pax"] {
        let sound = sh(&dir, &format!("tar -C in --sparse --format={format} -c ."));
        let blocks = Vec::from_iter((0..sound.len()).step_by(512).filter(|&at| sound[at] != 0));
        for _ in 0..300 {
            let (mut tar, block) = (sound.clone(), *random.choice(&blocks).unwrap());
            let is_header = tar[block + 257..].starts_with(b"ustar");
            for _ in 0..random.u8(1..6) {
                let at = if is_header && random.bool() {
                    random.usize(100..157)
                } else {
                    random.usize(..512)
                };
                tar[block + at] = *random.choice(b"\0\x80\xff017 \n/.xSLg").unwrap();
            }
            if is_header {
                let mut header = tar::Header::from_byte_slice(&tar[block..][..512]).clone();
                header.set_cksum();
                tar[block..][..512].copy_from_slice(header.as_bytes());
            }
            let forest = Forest::default();
            match import(&forest, forest.empty(), &tar, false) {
                Ok(_) | Err(Error::BadArchive(_) | Error::Invalid(_)) => {}
                Err(other) => panic!("{other}"),
            }
        }
    }
}

struct Plain;

impl Decompress for Plain {
    fn decompress<'r>(&'r self, input: Box<dyn Read + 'r>) -> std::io::Result<Box<dyn Read + 'r>> {
        Ok(input)
    }
}

#[test]
fn an_oci_image_is_its_layers_with_their_whiteouts() {
    let mut blobs = Vec::new();
    let mut blob = |bytes: Vec<u8>| {
        let digest = hex::encode(Sha256::digest(&bytes));
        blobs.push((format!("blobs/sha256/{digest}"), bytes));
        json!({"digest": format!("sha256:{digest}")})
    };
    let layers = [
        blob(tar_of(&[
            ("kept", b"1"),
            ("gone", b"1"),
            ("d/old", b"1"),
            ("e/old", b"1"),
        ])),
        blob(tar_of(&[
            (".wh.gone", b""),
            ("d/new", b"2"),
            ("d/.wh..wh..opq", b""),
            ("e/new", b"2"),
        ])),
    ];
    let mut ours = blob(json!({"layers": layers}).to_string().into());
    ours["platform"] = json!({"os": "linux", "architecture": "amd64"});
    let other =
        json!({"digest": "sha256:00", "platform": {"os": "linux", "architecture": "arm64"}});
    let platforms = blob(json!({"manifests": [other, ours]}).to_string().into());
    blobs.push((
        "index.json".into(),
        json!({"manifests": [platforms]}).to_string().into(),
    ));

    let forest = Forest::default();
    let import = |blobs: &[(String, Vec<u8>)]| {
        let tar = tar_of(&Vec::from_iter(
            blobs.iter().map(|(name, bytes)| (&name[..], &bytes[..])),
        ));
        forest.attempt(forest.empty(), &ANYONE, |visit| {
            visit.import_oci(&at(""), &mut &tar[..], false, Forest::default().0, &Plain)
        })
    };
    assert_eq!(
        forest.spell(import(&blobs).unwrap()),
        "d/ d/new=2 e/ e/new=2 e/old=1 kept=1"
    );
    assert!(
        import(&blobs[1..])
            .unwrap_err()
            .to_string()
            .contains("lacks /blobs/sha256/")
    );
    blobs[0].1[512] ^= 1;
    assert!(
        import(&blobs)
            .unwrap_err()
            .to_string()
            .contains("does not match its digest")
    );
}
