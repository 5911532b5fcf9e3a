//! A file arrives in pieces, and any request may be repeated.

use std::fs::File;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::samples::*;
use crate::store::{SECRET, Store, wait_for};

#[test]
fn pieces_may_repeat_and_overlap_across_restarts() {
    let mut store = Store::start();
    let upload = store.upload(b"");
    let (mut random, mut received) = (fastrand::Rng::with_seed(1), 0);
    while received < DISK.len() {
        let start = received - random.usize(..=received.min(MIB / 4));
        let end = DISK.len().min(start + random.usize(..MIB));
        let answer = store.call(
            "PUT",
            &format!("{upload}?offset={start}"),
            &DISK[start..end],
        );
        received = received.max(end);
        assert_eq!(answer.json()["received_bytes"], received);
        if random.bool() {
            store.restart(&[]);
        }
    }
    let status = store.finish(&upload, &json!({}));
    store.assert_holds(&status["result"], &DISK);
    store.restart(&[]);
    assert_eq!(store.finish(&upload, &json!({})), status);
}

#[test]
fn a_piece_that_does_not_fit_is_refused() {
    let store = Store::start();
    let upload = store.upload(&DISK[..1000]);
    let put = |query: &str, body: &[u8]| store.call("PUT", &format!("{upload}?{query}"), body);
    assert_eq!(put("offset=1001", &DISK).problem(), "409 offset-gap");
    assert_eq!(
        put("offset=0", b"another file").problem(),
        "409 upload-conflict"
    );
    assert_eq!(
        put("offset=1000&total=999", b"").problem(),
        "409 upload-conflict"
    );
    assert_eq!(put("offset=1000&total=2000", b"").status, 200);
    assert_eq!(
        put("offset=1000&total=3000", b"").problem(),
        "409 upload-conflict"
    );
    assert_eq!(
        put("offset=1000", &[1; 1001]).problem(),
        "409 upload-conflict"
    );

    let error = &store.finish(&upload, &json!({}))["error"];
    assert!(
        error["message"]
            .as_str()
            .unwrap()
            .contains("only 1000 of its 2000 bytes")
    );
    assert_eq!(put("offset=1000", b"more").problem(), "409 upload-closed");
}

#[test]
fn a_broken_connection_keeps_what_came() {
    let store = Store::start();
    let upload = store.upload(b"");
    let mut connection = TcpStream::connect(store.url.trim_start_matches("http://")).unwrap();
    let head = format!(
        "PUT /v1{upload}?offset=0 HTTP/1.1\r\nAuthorization: Bearer {SECRET}\r\nContent-Length: {}\r\n\r\n",
        DISK.len()
    );
    connection
        .write_all(&[head.as_bytes(), &DISK[..3 * MIB]].concat())
        .unwrap();
    drop(connection);
    let received = wait_for("the bytes to count", || {
        store.get(&upload).json()["received_bytes"]
            .as_u64()
            .filter(|&bytes| bytes > 0)
    });
    store.call(
        "PUT",
        &format!("{upload}?offset={received}"),
        &DISK[received as usize..],
    );
    store.assert_holds(&store.finish(&upload, &json!({}))["result"], &DISK);
}

#[test]
fn bytes_that_were_never_acknowledged_are_not_trusted_after_a_crash() {
    let mut store = Store::start();
    let upload = store.upload(&DISK[..MIB]);
    let data = store.files("uploads")[0].join("data");
    let data = File::options().write(true).open(data).unwrap();
    data.write_all_at(b"torn", 3 * MIB as u64).unwrap();
    store.restart(&[]);
    store.call("PUT", &format!("{upload}?offset={MIB}"), &DISK[MIB..]);
    store.assert_holds(&store.finish(&upload, &json!({}))["result"], &DISK);
}

#[test]
fn an_abandoned_upload_expires() {
    let mut store = Store::start();
    let old = store.upload(b"old");
    let record = File::open(store.files("uploads")[0].join("record.json")).unwrap();
    record
        .set_modified(SystemTime::now() - Duration::from_secs(25 * 3600))
        .unwrap();
    let new = store.upload(b"new");
    store.restart(&[]);
    assert_eq!((store.get(&old).status, store.get(&new).status), (404, 200));
}

#[test]
fn a_malformed_request_gets_a_problem() {
    let store = Store::start();
    let upload = store.upload(&DISK);
    let import = format!("{upload}/import");
    let checksum = |algorithm, digest| {
        json!({"checksum": {"algorithm": algorithm, "digest": digest}}).to_string()
    };
    for (method, path, body, problem) in [
        ("GET", "/uploads/name", "", "400 bad-request"),
        ("PUT", &upload, "", "400 bad-request"),
        ("PUT", &format!("{upload}?offset=-1"), "", "400 bad-request"),
        ("POST", &import, "{", "400 bad-request"),
        ("POST", &import, r#"{"chucksum": null}"#, "400 bad-request"),
        ("POST", &import, &checksum("crc32", "00"), "400 bad-request"),
        (
            "POST",
            &import,
            &checksum("sha256", "00"),
            "400 bad-request",
        ),
        ("PUT", &store.begin_collection(), "{}", "400 bad-request"),
        (
            "PUT",
            &store.begin_collection(),
            r#"{"roots": ["00"]}"#,
            "400 bad-request",
        ),
        ("GET", "/disks/00", "", "400 bad-request"),
        ("GET", "/elsewhere", "", "404 not-found"),
        ("POST", "/usage", "", "405 method-not-allowed"),
    ] {
        assert_eq!(
            store.call(method, path, body.as_bytes()).problem(),
            problem,
            "{method} {path} {body}"
        );
    }
    assert_eq!(store.get(&upload).json()["state"], "receiving");
}
