//! One client's devices in a service's VM.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{io, thread};

use falsework_link::device::bell_name;
use falsework_link::layout::REGION_BYTES;
use falsework_link::wire::control::Card;
use serde_json::json;
use uuid::Uuid;

use crate::TICK;
use crate::folders::Folders;
use crate::machine::links;
use crate::qemu::Qemu;

/// For the service's kernel to let go of a slot.
const PATIENCE: Duration = Duration::from_secs(30);

/// If any of this changes, the client is unplugged and plugged in again.
#[derive(Clone, PartialEq)]
pub struct Plug {
    pub slot: u8,
    pub bell: PathBuf,
    /// Its id and its MAC address.
    pub port: Option<(Uuid, [u8; 6])>,
    pub card: Option<Card>,
}

impl Plug {
    /// Returns false, and changes nothing, if the client's QEMU is not there.
    pub fn plug(&self, qemu: &mut Qemu, folders: &Folders) -> io::Result<bool> {
        let (slot, [region, bell, card]) = (self.slot, self.ids());
        let address = json!({"type": "unix", "data": {"path": self.bell}});
        let backend = json!({"type": "socket", "data": {"addr": address, "server": false}});
        if qemu
            .call("chardev-add", json!({"id": bell, "backend": backend}))
            .is_err()
        {
            return Ok(false);
        }
        // The kernel looks at a slot when function 0 comes, so that comes last.
        if let Some(((port, mac), settings)) = self.port.zip(self.card.as_ref()) {
            let address = json!({"type": "unix", "path": folders.port(port)});
            qemu.call(
                "netdev_add",
                json!({"type": "stream", "id": card, "server": true, "addr": address}),
            )?;
            let device = json!({
                "driver": "virtio-net-pci", "netdev": card, "addr": format!("{slot:x}.1"), "romfile": "",
                "mac": mac.map(|byte| format!("{byte:02x}")).join(":"), "host_mtu": settings.mtu,
            });
            qemu.call("device_add", device)?;
        }
        let memory = json!({
            "qom-type": "memory-backend-file", "id": region, "share": true,
            "size": REGION_BYTES, "mem-path": links::region(&self.bell),
        });
        qemu.call("object-add", memory)?;
        let device = json!({
            "driver": "ivshmem-plain", "id": region, "memdev": region,
            "addr": format!("{slot:x}.0"), "multifunction": true,
        });
        qemu.call("device_add", device)?;
        let device = json!({"driver": "virtserialport", "id": bell, "chardev": bell, "name": bell_name(slot)});
        qemu.call("device_add", device).map(|()| true)
    }

    /// The service must have let go of the link.
    pub fn unplug(&self, qemu: &mut Qemu) -> io::Result<()> {
        let [region, bell, card] = self.ids();
        qemu.call("device_del", json!({"id": bell}))?;
        qemu.call("device_del", json!({"id": region}))?;
        // Each is refused for as long as its device is there.
        for (command, id) in [("object-del", region), ("chardev-remove", bell)] {
            let began = Instant::now();
            while let Err(error) = qemu.call(command, json!({"id": id})) {
                if began.elapsed() > PATIENCE || qemu.has_ended() {
                    return Err(error);
                }
                thread::sleep(TICK);
            }
        }
        (self.port).map_or(Ok(()), |_| qemu.call("netdev_del", json!({"id": card})))
    }

    fn ids(&self) -> [String; 3] {
        ["region", "bell", "card"].map(|part| format!("{part}{}", self.slot))
    }
}
