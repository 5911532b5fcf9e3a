//! A store that cannot start says why, and harms nothing.

use std::fs;

use tempfile::TempDir;

use crate::store::{self, Store};

#[track_caller]
fn assert_stops(dir: &TempDir, settings: &[(&str, &str)], words: &str) {
    store::assert_stops(dir, None, settings, words);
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
    let bucket = [
        ("FALSEWORK_STORE_S3_URL", "s3://images"),
        ("FALSEWORK_STORE_S3_KEY_ID", "id"),
        ("FALSEWORK_STORE_S3_SECRET_KEY", "key"),
    ];
    assert_stops(&dir, &bucket[..1], "FALSEWORK_STORE_S3_KEY_ID is not set");
    assert_stops(&dir, &bucket, "must look like");
}

#[test]
fn packs_without_an_index_are_not_served_as_an_empty_store() {
    let mut store = Store::on(None, &[]);
    store.new_tree();
    store.kill();
    fs::remove_dir_all(store.dir.path().join("indexes")).unwrap();
    store.assert_stops(&[], "reindex");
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
