//! A store that cannot start says why, and harms nothing.

use std::fs;

use tempfile::TempDir;

use crate::store::{Store, command};

#[track_caller]
fn assert_stops(dir: &TempDir, settings: &[(&str, &str)], words: &str) {
    let done = command(dir, settings).output().unwrap();
    let message = String::from_utf8_lossy(&done.stderr);
    assert!(
        !done.status.success() && message.contains(words),
        "{message}"
    );
}

#[test]
fn a_bad_setting_is_named() {
    let dir = TempDir::new().unwrap();
    assert_stops(
        &dir,
        &[("FALSEWORK_STORE_DIR", "")],
        "FALSEWORK_STORE_DIR is not set",
    );
    assert_stops(
        &dir,
        &[("FALSEWORK_STORE_SECRET", "short")],
        "16 characters",
    );
    assert_stops(
        &dir,
        &[("FALSEWORK_STORE_RESERVE_BYTES", "1G")],
        "whole number",
    );
}

#[test]
fn a_folder_or_a_port_that_is_not_its_own_is_left_alone() {
    let (running, dir) = (Store::start(), TempDir::new().unwrap());
    assert_stops(&running.dir, &[], "another store");
    let address = running.url.trim_start_matches("http://");
    assert_stops(
        &dir,
        &[("FALSEWORK_STORE_LISTEN", address)],
        "cannot listen",
    );
    fs::write(dir.path().join("format"), "falsework-store 2\n").unwrap();
    assert_stops(&dir, &[], "falsework-store 2");

    fs::remove_file(dir.path().join("format")).unwrap();
    let theirs = dir.path().join("scratch/thesis");
    fs::write(&theirs, "the only copy").unwrap();
    assert_stops(&dir, &[], "neither empty nor an image store");
    assert!(theirs.exists());
}
