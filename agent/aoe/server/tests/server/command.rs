//! Keys, and what the command says to a mistake.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use crate::segment::*;

fn run(folder: &Path, arguments: &str) -> Result<String, String> {
    let output = falsework_aoe(arguments)
        .current_dir(folder)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(text(output.stdout))
    } else {
        Err(text(output.stderr))
    }
}

#[test]
fn a_key_is_private_stable_and_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let (keygen, file) = (
        || run(folder.path(), "keygen key"),
        folder.path().join("key"),
    );
    let public = keygen().unwrap();
    assert_eq!(hex::decode(public.trim()).unwrap().len(), 32);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_ne!(run(folder.path(), "keygen other").unwrap(), public);

    let line = fs::read_to_string(&file).unwrap();
    for saved in [
        line.clone(),
        line.trim().into(),
        format!("\u{feff}{}\r\n\r\n", line.trim()),
    ] {
        fs::write(&file, saved).unwrap();
        assert_eq!(keygen().unwrap(), public);
    }
    for cut in [0, 10, 21, line.len() - 2] {
        fs::write(&file, &line[..cut]).unwrap();
        assert!(keygen().unwrap_err().contains("is not a key"));
        assert_eq!(fs::read_to_string(&file).unwrap(), line[..cut]);
    }
}

#[test]
fn a_mistake_is_named() {
    isolated(|| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("disk"), [0; 512]).unwrap();
        fs::write(folder.path().join("short"), [0; 511]).unwrap();
        ip("link set client mtu 1000");
        for (arguments, cause) in [
            (
                "server --shelf 1 --slot 1 absent",
                "absent cannot be opened",
            ),
            ("server --shelf 1 --slot 1 short", "shorter than one sector"),
            (
                "server --shelf 1 --slot 1 .",
                "neither a file nor a block device",
            ),
            ("server --shelf 65535 --slot 1 disk", "--shelf"),
            ("server --shelf 1 --slot 255 disk", "--slot"),
            (
                "server --shelf 1 --slot 1 --allow 02:00 disk",
                "not a MAC address",
            ),
            (
                "absent --shelf 1 --slot 1 disk",
                "no interface named \"absent\"",
            ),
            ("lo --shelf 1 --slot 1 disk", "not an Ethernet interface"),
            ("client --shelf 1 --slot 1 disk", "an MTU of 1000"),
        ] {
            let error = run(folder.path(), &format!("serve --interface {arguments}")).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
        let error = run(folder.path(), "agent --interface server --key key").unwrap_err();
        assert!(error.contains("FALSEWORK_URL is not set"), "{error}");
    });
}
