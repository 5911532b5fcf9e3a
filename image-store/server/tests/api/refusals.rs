//! What is not a whole, self-contained disk is refused with its cause.

use serde_json::json;

use crate::samples::*;
use crate::store::Store;

#[test]
fn a_cut_file_is_refused_unless_it_lost_only_padding() {
    let store = Store::start();
    let mut files = vec![("raw", DISK.clone()), ("footer", vmdk_with_footer())];
    files.extend(CONTAINERS.map(|(_, arguments)| (arguments, converted(&DISK, arguments))));
    files.extend(COMPRESSORS.map(|compressor| (compressor, compressed(&DISK, compressor))));
    let mut random = fastrand::Rng::with_seed(1);
    for (form, file) in files {
        let whole = store.import(&file);
        let lengths = [100, 600, file.len() / 2, file.len() - 513, file.len() - 1];
        for length in lengths
            .into_iter()
            .chain([0; 3].map(|_| random.usize(100..file.len())))
        {
            let status = store.attempt(&file[..length], &json!({}));
            assert!(
                status["error"]["code"] == "truncated" || status["result"]["root"] == whole["root"],
                "{form}, cut from {} to {length} bytes: {status}",
                file.len()
            );
        }
    }
}

#[test]
fn a_file_that_was_cut_before_it_was_packed_is_truncated() {
    let store = Store::start();
    let qcow2 = converted(&DISK, "-O qcow2");
    store.assert_refuses(
        &compressed(&qcow2[..qcow2.len() / 2], "xz"),
        "truncated",
        "should end at",
    );
    store.assert_refuses(
        &converted(&DISK[..3 * MIB], "-O qcow2"),
        "truncated",
        "partition table",
    );
}

#[test]
fn damage_to_compressed_data_is_noticed() {
    let store = Store::start();
    for compressor in COMPRESSORS {
        let file = compressed(&DISK, compressor);
        store.assert_refuses(
            &patched(&file, file.len() / 3, b"rot"),
            "corrupt",
            "cannot be decompressed",
        );
        store.assert_refuses(
            &[&file[..], b"<html>Gateway Timeout</html>"].concat(),
            "corrupt",
            "damaged",
        );
    }
    let qcow2 = converted(&DISK, "-O qcow2 -c");
    let first_cluster = 5 << 16;
    store.assert_refuses(
        &patched(&qcow2, first_cluster, &[0xff; 64]),
        "conversion-failed",
        "error while reading",
    );
    store.assert_refuses(
        &patched(&qcow2, 79, &[2]),
        "corrupt",
        "marked it as corrupt",
    );
}

#[test]
fn an_error_page_is_quoted() {
    let html = "<!DOCTYPE html>\n<html><head><title>404 Not Found</title></head></html>\n";
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let pages: [(Vec<u8>, &str); _] = [
        (html.into(), "an HTML page"),
        (
            format!("\u{feff}\r\n{html:4096}").into(),
            "\"404 Not Found\"",
        ),
        (
            format!("{html}{}", "<p>Sign in</p>".repeat(50_000)).into(),
            "404",
        ),
        (utf16(&format!("\u{feff}{html}")), "\"404 Not Found\""),
        (compressed(html.as_bytes(), "gzip"), "\"404 Not Found\""),
        (
            b"<HTML><TITLE>Acc\xe8s refus\xe9</TITLE></HTML>".into(),
            "refus",
        ),
        (
            b"<?xml version='1.0'?><Error><Code>AccessDenied</Code></Error>".into(),
            "AccessDenied",
        ),
        (
            br#"{"message": "Bad credentials"}"#.into(),
            "Bad credentials",
        ),
        (format!("{html:600}\0\x1a").into(), "\"404 Not Found\""),
        (b"Not Found".into(), "\"Not Found\""),
        (b"Gone\n".into(), "\"Gone\""),
        (
            b"version https://git-lfs.github.com/spec/v1\nsize 1\n".into(),
            "git-lfs",
        ),
    ];
    let store = Store::start();
    for (page, words) in pages {
        store.assert_refuses(&page, "error-page", words);
    }
    let checksum = json!({"checksum": {"algorithm": "md5", "digest": "0".repeat(32)}});
    assert_eq!(
        store.attempt(html.as_bytes(), &checksum)["error"]["code"],
        "error-page"
    );
    store.assert_refuses(b"", "empty", "empty");
    store.assert_refuses(&compressed(b"", "gzip"), "empty", "empty");
}

#[test]
fn an_installer_is_refused_even_with_an_efi_partition() {
    let store = Store::start();
    for options in [
        "",
        "-e efi.img -no-emul-boot -isohybrid-mbr in -isohybrid-gpt-basdat",
        "-partition_offset 16 -append_partition 2 0xef cd/efi.img",
        "-partition_offset 16 -append_partition 2 0xef cd/efi.img -appended_part_as_gpt",
    ] {
        let script = format!(
            "mkdir cd; mkfs.vfat -C cd/efi.img 1024; xorriso -as mkisofs {options} -o out cd"
        );
        let iso = made_by(&script, &[0; 512]);
        for file in [compressed(&iso, "zstd"), converted(&iso, "-O qcow2"), iso] {
            store.assert_refuses(&file, "installer-iso", "cloud image");
        }
    }
}

#[test]
fn a_root_tarball_is_refused() {
    let store = Store::start();
    for options in [
        "--format=gnu",
        "--format=pax -z",
        "--format=ustar -J",
        "--format=v7 --zstd",
        "-j",
    ] {
        let script = format!("mkdir -p root/etc; mv in root/etc; tar {options} -cf out -C root .");
        store.assert_refuses(
            &made_by(&script, &DISK[..2 * MIB]),
            "tarball",
            "root tarball",
        );
    }
}

#[test]
fn other_files_are_named() {
    let store = Store::start();
    for (script, code, words) in [
        ("touch a.ovf; tar -cf out a.ovf in", "archive", "OVA"),
        ("python3 -m zipfile -c out in", "archive", "zip"),
        (
            "echo in | cpio -o -H newc | gzip >out",
            "archive",
            "initramfs",
        ),
        ("gzip <in | xz -1 >out", "unsupported-format", "twice"),
        ("xz -1 --format=lzma <in >out", "unsupported-format", "LZMA"),
        (
            "qemu-img convert -O vdi in out",
            "unsupported-format",
            "VDI",
        ),
        (
            "qemu-img convert -O qed in out",
            "unsupported-format",
            "QED",
        ),
        (
            "qemu-img convert -O qcow in out",
            "unsupported-format",
            "version",
        ),
        (
            "qemu-img convert -O parallels in out",
            "unsupported-format",
            "Parallels",
        ),
        (
            "qemu-img create --object secret,id=s,data=x -f qcow2 -o encrypt.format=aes,encrypt.key-secret=s out 1M",
            "encrypted",
            "decrypt",
        ),
    ] {
        store.assert_refuses(&made_by(script, &DISK), code, words);
    }
}

#[test]
fn an_image_that_points_at_another_file_is_refused() {
    let mut files = Vec::from(
        [
            (
                "qemu-img create -f qcow2 -b $PWD/in -F raw out",
                "backing file",
            ),
            (
                "qemu-img create -f qcow2 -o compat=0.10 -b in -F raw out",
                "backing file",
            ),
            (
                "qemu-img create -f qcow2 -o data_file=$PWD/data out 1M",
                "external data file",
            ),
            (
                "qemu-img create -f vmdk -o subformat=monolithicFlat out 1M",
                "descriptor",
            ),
            (
                "qemu-img create -f vmdk -o subformat=twoGbMaxExtentSparse out 1M",
                "descriptor",
            ),
            (
                "qemu-img create -f vmdk -o subformat=twoGbMaxExtentSparse a 1M; mv a-s001 out",
                "one part",
            ),
            (
                "qemu-img create -f vmdk a 1M; qemu-img create -f vmdk -b a -F vmdk out",
                "parent",
            ),
        ]
        .map(|(script, words)| (made_by(script, &DISK), words)),
    );

    let vmdk = converted(&DISK, "-O vmdk");
    files.push((patched(&vmdk, 12, &[0; 8]), "descriptor"));
    files.push((
        patched(&vmdk, position(&vmdk, b"SPARSE"), b"FLAT  "),
        "one part",
    ));
    // qemu-img writes no differencing disks, so these have only the mark of one.
    files.push((
        patched(&converted(&DISK, "-O vpc"), 63, &[4]),
        "differencing VHD",
    ));
    let vhdx = converted(&DISK, "-O vhdx -o block_size=1M");
    let flags = position(&vhdx, b"metadata") + (64 << 10) + 4;
    files.push((patched(&vhdx, flags, &[2]), "differencing VHDX"));

    let store = Store::start();
    for (file, words) in files {
        store.assert_refuses(&file, "external-reference", words);
        store.assert_refuses(&compressed(&file, "gzip"), "external-reference", words);
    }
}
