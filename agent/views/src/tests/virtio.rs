//! FUSE as bytes in a queue.

use std::sync::Arc;

use super::cloud::Cloud;
use super::rig::Rig;
use crate::orders::Keep;
use crate::virtio::syncfs;

#[test]
fn a_guests_sync_makes_its_writes_durable() {
    let cloud = Arc::new(Cloud::default());
    let rig = Rig::whole(&cloud, cloud.add(Keep::Branch));
    let header = |length: u32, code: u32| [length, code, 7, 9].map(u32::to_le_bytes).concat();
    let (log, mut reply) = (&rig.host.log, Vec::new());
    rig.put("/file", "work").unwrap();

    assert_eq!(syncfs::answer(log, &header(56, 3)[..], &mut reply), None);
    assert!(!log.is_durable());
    assert_eq!(
        syncfs::answer(log, &header(48, 50)[..], &mut reply),
        Some(16)
    );
    assert!(log.is_durable());
    assert_eq!(reply, header(16, 0));
}
