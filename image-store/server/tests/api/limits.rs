//! An import stays within its limits of size, memory, time and space, and can be stopped.

use std::os::unix::fs::PermissionsExt;
use std::{env, fs};

use serde_json::json;
use tempfile::TempDir;

use crate::samples::*;
use crate::store::{Store, wait_for};

/// A `qemu-img` that leaves its process id and then runs a script.
struct Converter {
    dir: TempDir,
    path: String,
}

impl Converter {
    fn new(script: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let (folder, program) = (dir.path().display(), dir.path().join("qemu-img"));
        // A file that this process had open for writing could be busy in a child of another test.
        let text = format!("#!/bin/sh\necho $$ >{folder}/pid\n{script}\n");
        made_by(
            &format!("cp in {}; touch out", program.display()),
            text.as_bytes(),
        );
        fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
        let path = format!("{folder}:{}", env::var("PATH").unwrap());
        Self { dir, path }
    }

    /// The converter's file in `/proc`, once it has started.
    fn proc(&self, name: &str) -> Option<String> {
        let pid: u32 = wait_for("the converter to start", || {
            fs::read_to_string(self.dir.path().join("pid"))
                .ok()?
                .trim()
                .parse()
                .ok()
        });
        fs::read_to_string(format!("/proc/{pid}/{name}")).ok()
    }

    fn wait_for_its_end(&self) {
        wait_for("the converter to end", || {
            self.proc("status")
                .is_none_or(|status| status.contains("zombie"))
                .then_some(())
        });
    }
}

#[test]
fn the_converter_is_confined_reports_progress_and_ends_with_its_upload_or_its_store() {
    for is_killed in [false, true] {
        let converter = Converter::new("printf '    (50.00/100%%)\\r'; exec sleep 600");
        let mut store = Store::with(&[("PATH", &converter.path)]);
        let upload = store.upload(&converted(&DISK, "-O qcow2"));
        store.start_import(&upload, &json!({}));
        wait_for("progress", || {
            let status = store.get(&upload).json();
            (status["stage"] == "converting" && status["done_bytes"] == DISK.len() / 2)
                .then_some(())
        });
        let limits = converter.proc("limits").unwrap();
        let limits = limits.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            limits.contains("address space 1073741824 1073741824"),
            "{limits}"
        );
        assert!(
            limits.contains(&format!("file size {}", DISK.len())),
            "{limits}"
        );
        assert!(!converter.proc("environ").unwrap().contains("SECRET"));

        if is_killed {
            store.restart(&[]);
            store.assert_holds(&store.finish(&upload, &json!({}))["result"], &DISK);
        }
        store.call("DELETE", &upload, b"");
        converter.wait_for_its_end();
        wait_for("scratch to empty", || {
            store.files("scratch").is_empty().then_some(())
        });
        assert_eq!(store.packs().len(), usize::from(is_killed));
    }
}

#[test]
fn a_converter_that_hangs_or_crashes_fails_the_import() {
    let file = converted(&DISK, "-O qcow2");
    for (script, seconds, code, words) in [
        ("exec sleep 600", "1", "time-limit", "limit of 1 seconds"),
        ("kill -ABRT $$", "600", "conversion-failed", "signal 6"),
        (
            "echo 'qemu-img: No space left on device' >&2; exit 1",
            "600",
            "no-space",
            "full",
        ),
    ] {
        let converter = Converter::new(script);
        let settings = [
            ("PATH", &*converter.path),
            ("FALSEWORK_STORE_IMPORT_SECONDS", seconds),
        ];
        Store::with(&settings).assert_refuses(&file, code, words);
    }
}

#[test]
fn tables_that_take_hours_to_walk_meet_the_time_limit() {
    // A VMDK of 1 TiB in grains of one sector, whose 4 million tables are all the same table.
    let mut file = converted(&DISK, "-O vmdk -o subformat=streamOptimized");
    let table = file.len().div_ceil(512) as u32;
    file.resize((table as usize + 1) * 512, 0);
    file.extend(table.to_le_bytes().repeat(512));
    file.extend((table + 1).to_le_bytes().repeat(1 << 22));
    for (offset, value) in [(12, 1 << 31), (20, 1), (56, u64::from(table) + 5)] {
        file[offset..][..8].copy_from_slice(&value.to_le_bytes());
    }
    Store::with(&[("FALSEWORK_STORE_IMPORT_SECONDS", "1")]).assert_refuses(
        &file,
        "time-limit",
        "limit",
    );
}

#[test]
fn a_window_that_needs_too_much_memory_is_refused() {
    let store = Store::start();
    for script in [
        "cat in | zstd --long=28 >out",
        "xz --lzma2=dict=192MiB,mf=hc3 <in >out",
    ] {
        store.assert_refuses(&made_by(script, &DISK[..4096]), "memory-limit", "128 MiB");
    }
}

#[test]
fn a_disk_over_the_limit_is_refused_however_small_its_file() {
    let store = Store::with(&[("FALSEWORK_STORE_MAX_DISK_BYTES", "4000000")]);
    for file in [
        compressed(&DISK, "zstd"),
        converted(&DISK, "-O qcow2"),
        converted(&DISK, "-O vmdk"),
    ] {
        store.assert_refuses(&file, "too-large", "the limit is 4000000");
    }
    let upload = store.upload(b"");
    assert_eq!(
        store
            .call("PUT", &format!("{upload}?offset=0&total=4000001"), b"")
            .problem(),
        "413 too-large"
    );
    assert_eq!(
        store
            .call("PUT", &format!("{upload}?offset=0"), &DISK)
            .problem(),
        "413 too-large"
    );
}

#[test]
fn a_full_store_refuses_imports_but_still_reads_and_collects() {
    let mut store = Store::start();
    let kept = store.import(&DISK);
    store.import(&noise(9, MIB));
    let (waiting, empty) = (store.upload(&noise(8, MIB)), store.upload(b""));
    store.restart(&[("FALSEWORK_STORE_RESERVE_BYTES", &u64::MAX.to_string())]);
    assert_eq!(
        store
            .call("PUT", &format!("{empty}?offset=0"), &DISK)
            .problem(),
        "507 no-space"
    );
    assert_eq!(
        store.finish(&waiting, &json!({}))["error"]["code"],
        "no-space"
    );
    assert!(
        store.collect(&[&kept]).json()["freed_bytes"]
            .as_u64()
            .unwrap()
            > MIB as u64
    );
    store.assert_holds(&kept, &DISK);
}
