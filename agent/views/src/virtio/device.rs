//! The vhost-user device: it takes FUSE requests from the guest's queues.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fuse_backend_rs::api::server::Server;
use fuse_backend_rs::transport::{Reader, VirtioFsWriter};
use vhost::vhost_user::{self, Listener, VhostUserProtocolFeatures, VhostUserVirtioFeatures};
use vhost_user_backend::{
    Error, VhostUserBackend, VhostUserDaemon, VringMutex, VringState, VringT,
};
use virtio_bindings::virtio_config::VIRTIO_F_VERSION_1;
use virtio_bindings::virtio_ring::{VIRTIO_RING_F_EVENT_IDX, VIRTIO_RING_F_INDIRECT_DESC};
use virtio_queue::QueueT;
use vm_memory::{GuestAddressSpace, GuestMemoryAtomic, GuestMemoryMmap};
use vmm_sys_util::epoll::EventSet;
use vmm_sys_util::event::{
    EventConsumer, EventFlag, EventNotifier, new_event_consumer_and_notifier,
};

use super::client::Client;
use super::syncfs;
use crate::log::Log;

/// One for requests, and one for those of high priority.
const QUEUES: usize = 2;
const MAX_QUEUE_SIZE: usize = 1024;

type Memory = GuestMemoryAtomic<GuestMemoryMmap>;

struct Device {
    server: Server<Client>,
    log: Arc<Log>,
    /// The daemon keeps it current.
    memory: Memory,
    has_event_index: AtomicBool,
}

/// Serves one connection, until it ends.
pub fn serve(client: Client, listener: &mut Listener) -> Result<(), Error> {
    let memory = Memory::new(GuestMemoryMmap::new());
    let device = Arc::new(Device {
        log: client.host.log.clone(),
        server: Server::new(client),
        memory: memory.clone(),
        has_event_index: false.into(),
    });
    let mut daemon = VhostUserDaemon::new("virtio-fs".into(), device, memory)?;
    daemon.start(listener)?;
    match daemon.wait() {
        Err(Error::HandleRequest(vhost_user::Error::Disconnected)) => Ok(()),
        outcome => outcome,
    }
}

impl Device {
    /// Returns whether there was a request.
    fn drain(
        &self,
        ring: &mut VringState,
    ) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
        let (memory, mut was_busy) = (self.memory.memory(), false);
        while let Some(chain) = ring.get_queue_mut().pop_descriptor_chain(memory.clone()) {
            let reader = Reader::from_descriptor_chain(&*memory, chain.clone());
            let writer = VirtioFsWriter::new(&*memory, chain.clone());
            // A request that is malformed comes back empty.
            let length = (reader.ok().zip(writer.ok())).and_then(|(reader, mut writer)| {
                syncfs::answer(&self.log, reader.clone(), &mut writer).or_else(|| {
                    (self
                        .server
                        .handle_message(reader, writer.into(), None, None))
                    .ok()
                })
            });
            ring.add_used(chain.head_index(), length.unwrap_or(0) as u32)?;
            if !self.has_event_index.load(Relaxed) || ring.needs_notification()? {
                ring.signal_used_queue()?;
            }
            was_busy = true;
        }
        Ok(was_busy)
    }
}

impl VhostUserBackend for Device {
    type Bitmap = ();
    type Vring = VringMutex;

    fn num_queues(&self) -> usize {
        QUEUES
    }

    fn max_queue_size(&self) -> usize {
        MAX_QUEUE_SIZE
    }

    fn features(&self) -> u64 {
        (1 << VIRTIO_F_VERSION_1 | 1 << VIRTIO_RING_F_INDIRECT_DESC | 1 << VIRTIO_RING_F_EVENT_IDX)
            | VhostUserVirtioFeatures::PROTOCOL_FEATURES.bits()
    }

    fn protocol_features(&self) -> VhostUserProtocolFeatures {
        VhostUserProtocolFeatures::MQ | VhostUserProtocolFeatures::REPLY_ACK
    }

    fn set_event_idx(&self, enabled: bool) {
        self.has_event_index.store(enabled, Relaxed);
    }

    fn update_memory(&self, _: Memory) -> io::Result<()> {
        Ok(())
    }

    fn exit_event(&self, _: usize) -> Option<(EventConsumer, EventNotifier)> {
        new_event_consumer_and_notifier(EventFlag::NONBLOCK).ok()
    }

    fn handle_event(
        &self,
        queue: u16,
        _: EventSet,
        rings: &[VringMutex],
        _: usize,
    ) -> io::Result<()> {
        let ring = rings
            .get(usize::from(queue))
            .ok_or(io::ErrorKind::InvalidInput)?;
        // A ring that says it has more and gives none is broken, and must not keep this thread spinning.
        let mut idle_rounds = 0;
        while idle_rounds < 2 {
            let ring = &mut *ring.get_mut();
            if !ring.get_queue().ready() {
                break;
            }
            ring.disable_notification().map_err(io::Error::other)?;
            let was_busy = self.drain(ring).map_err(io::Error::other)?;
            idle_rounds = if was_busy { 0 } else { idle_rounds + 1 };
            if !ring.enable_notification().map_err(io::Error::other)? {
                break;
            }
        }
        Ok(())
    }
}
