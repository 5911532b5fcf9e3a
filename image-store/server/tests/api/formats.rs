//! Every form of a disk becomes that disk. An upload has no name, so only content can tell.

use serde_json::json;

use crate::samples::*;
use crate::store::Store;

#[test]
fn each_container_holds_the_same_disk() {
    let store = Store::start();
    for (format, arguments) in CONTAINERS {
        let disk = store.import(&converted(&DISK, arguments));
        assert_eq!(disk["format"], format, "{arguments}");
        assert_eq!(disk["streamable"], true, "{arguments}");
        let mut expected = DISK.clone();
        if arguments == "-O vpc" {
            // This form is rounded up to whole cylinders.
            expected.resize(DISK.len().next_multiple_of(4 * 17 * 512), 0);
        }
        store.assert_holds(&disk, &expected);
    }
    store.assert_holds(&store.import(&vmdk_with_footer()), &DISK);
    store.assert_tidy();
}

#[test]
fn each_format_in_each_compression_has_the_same_root() {
    let store = Store::start();
    let raw = store.import(&DISK);
    for (format, arguments) in [
        ("raw", "-O raw"),
        ("qcow2", "-O qcow2"),
        ("vmdk", "-O vmdk"),
        ("vhd", "-O vpc -o force_size=on"),
        ("vhd", "-O vpc -o subformat=fixed,force_size=on"),
        ("vhdx", "-O vhdx -o block_size=1M"),
    ] {
        let file = converted(&DISK, arguments);
        for compressor in COMPRESSORS {
            let mut expected = raw.clone();
            expected["format"] = format.into();
            expected["compression"] = compressor.into();
            expected["new_stored_bytes"] = 0.into();
            assert_eq!(store.import(&compressed(&file, compressor)), expected);
        }
    }
}

#[test]
fn parallel_compressors_and_tapes_leave_several_streams_and_padding() {
    let store = Store::start();
    for compressor in COMPRESSORS {
        let streams = DISK.chunks(MIB + 333).chain([&b""[..]]);
        let mut file: Vec<_> = streams
            .flat_map(|part| compressed(part, compressor))
            .collect();
        store.assert_holds(&store.import(&file), &DISK);
        file.resize(file.len().next_multiple_of(10240), 0);
        store.assert_holds(&store.import(&file), &DISK);
    }
    for script in [
        "pzstd -p 2 -o out in",
        "zstd --long <in >out",
        "xz -1 -T2 --block-size=1MiB --check=sha256 <in >out",
        "xz --x86 --lzma2=preset=1 <in >out",
        "gzip --name --rsyncable in; mv in.gz out",
    ] {
        store.assert_holds(&store.import(&made_by(script, &DISK)), &DISK);
    }
}

#[test]
fn a_qcow2_that_has_been_used_gives_its_present_state() {
    let script = "qemu-img convert -f raw -O qcow2 in out
        qemu-img snapshot -c before out
        qemu-io -f qcow2 -c 'write -P 7 3M 1k' -c 'write -z 1M 64k' out";
    let expected = patched(&patched(&DISK, 3 * MIB, &[7; 1024]), MIB, &[0; 64 << 10]);
    let store = Store::start();
    store.assert_holds(&store.import(&made_by(script, &DISK)), &expected);
}

#[test]
fn a_disk_that_looks_like_a_container_is_not_opened_twice() {
    let inner = made_by(
        "qemu-img create -f qcow2 -u -b in -F raw out 1M; truncate -s 1M out",
        b"",
    );
    let store = Store::start();
    store.assert_holds(&store.import(&converted(&inner, "-O vmdk")), &inner);
}

#[test]
fn holes_take_no_space() {
    let script = "qemu-img create -f qcow2 out 64G; qemu-io -f qcow2 -c 'write -P 7 63G 64k' out";
    let store = Store::start();
    let disk = store.import(&made_by(script, b""));
    assert_eq!(disk["size_bytes"], 64u64 << 30);
    assert_eq!(disk["data_bytes"], 64 << 10);
    assert!(disk["new_stored_bytes"].as_u64().unwrap() < 4096);
}

#[test]
fn a_changed_disk_stores_only_what_changed() {
    let store = Store::start();
    let first = noise(3, 2 * MIB);
    let second = patched(&first, MIB, b"changed");
    store.import(&first);
    let disk = store.import(&second);
    assert!(disk["new_stored_bytes"].as_u64().unwrap() < 70 << 10);
    store.assert_holds(&disk, &second);
}

#[test]
fn a_checksum_is_that_of_the_file_as_published() {
    let store = Store::start();
    let file = compressed(&DISK, "gzip");
    for algorithm in ["md5", "sha1", "sha256", "sha512"] {
        let digest_of = |bytes| {
            let script = format!("printf %s $({algorithm}sum <in | cut -d' ' -f1) >out");
            String::from_utf8(made_by(&script, bytes)).unwrap()
        };
        let attempt = |digest: &str| {
            store.attempt(
                &file,
                &json!({"checksum": {"algorithm": algorithm, "digest": digest}}),
            )
        };
        let (right, wrong) = (digest_of(&file), digest_of(&DISK));
        assert_eq!(attempt(&right.to_uppercase())["state"], "done");
        let error = &attempt(&wrong)["error"];
        assert_eq!(error["code"], "checksum-mismatch");
        let message = error["message"].as_str().unwrap();
        assert!(
            message.contains(&format!("is {right}, but {wrong}")),
            "{message}"
        );
    }
}
