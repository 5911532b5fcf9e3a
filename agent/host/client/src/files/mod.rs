//! Mounts a file service's views by FUSE.

mod connection;
mod fuse;
mod mount;

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use fuse_backend_rs::api::server::Server;
use fuse_backend_rs::transport::{FuseBuf, FuseDevWriter, Reader};
use parking_lot::Mutex;
use rustix::mount::MountFlags;

pub use self::connection::Connection;
use self::mount::Mount;
use crate::about;

const DEVICE: &str = "/dev/fuse";
/// The kernel wants room for the longest write that the library allows.
const BUFFER_BYTES: usize = (1 << 20) + 4096;

pub fn flags(options: &[String]) -> io::Result<MountFlags> {
    let flag = |option: &String| match &option[..] {
        "ro" => Ok(MountFlags::RDONLY),
        "nosuid" => Ok(MountFlags::NOSUID),
        "nodev" => Ok(MountFlags::NODEV),
        "noexec" => Ok(MountFlags::NOEXEC),
        "rw" | "defaults" | "_netdev" | "nofail" | "noauto" | "noatime" => Ok(MountFlags::empty()),
        other => Err(io::Error::other(format!(
            "{other:?} is not an option; there are ro, nosuid, nodev and noexec"
        ))),
    };
    options.iter().map(flag).collect()
}

/// A thread serves the mount until it is unmounted.
pub fn mount(
    connection: Arc<Mutex<Connection>>,
    tag: &str,
    folder: &Path,
    flags: MountFlags,
) -> io::Result<()> {
    let device = File::options().read(true).write(true).open(DEVICE);
    let (device, mount) = (
        device.map_err(|it| about(DEVICE, it))?,
        Mount::new(connection, tag)?,
    );
    let options = CString::new(format!(
        "fd={},rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions",
        device.as_raw_fd()
    ))?;
    // Reading changes no access time, and so the kernel need not ask for it again.
    rustix::mount::mount(
        tag,
        folder,
        "fuse.falsework",
        flags | MountFlags::NOATIME,
        &*options,
    )
    .map_err(|it| about(format_args!("cannot mount on {}", folder.display()), it))?;
    thread::spawn(move || serve(device, &Server::new(mount)));
    Ok(())
}

fn serve(mut device: File, server: &Server<Mount>) {
    let (mut request, mut reply) = (vec![0; BUFFER_BYTES], vec![0; BUFFER_BYTES]);
    loop {
        let length = match device.read(&mut request) {
            Ok(length) => length,
            // ENOENT is for a request that was taken back.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::ENOENT)) => {
                continue;
            }
            Err(_) => return,
        };
        let reader = Reader::<()>::from_fuse_buffer(FuseBuf::new(&mut request[..length]));
        if let (Ok(reader), Ok(writer)) =
            (reader, FuseDevWriter::new(device.as_raw_fd(), &mut reply))
        {
            // This fails only where nobody waits for the reply any more.
            let _ = server.handle_message(reader, writer.into(), None, None);
        }
    }
}
