//! MOUNT (RFC 1813, appendix I) and the port mapper (RFC 1833). Neither lists anything.

use hex::FromHex;
use nfs3_types::mount::{self, MOUNT_PROGRAM::*, fhandle3, mountres3, mountres3_ok, mountstat3};
use nfs3_types::portmap::{IPPROTO_TCP, PMAP_PROG, mapping};
use nfs3_types::{nfs3, rpc::auth_flavor};

use super::Connection;
use super::arguments::{Parsed, Unanswered};
use super::rpc::Call;
use super::wire::handle;
use crate::error::{Errno, Error, Result};
use crate::orders::Key;
use crate::view::{Caller, ROOT_NODE};

impl Connection<'_> {
    pub(super) fn mount(&mut self, call: &mut Call, procedure: u32) -> Parsed<()> {
        match procedure.try_into().or(Err(Unanswered::NoSuchProcedure))? {
            MOUNTPROC3_MNT => {
                let mounted = self.begin(call.arguments.bytes()?, &call.caller);
                call.reply(match mounted {
                    Ok(key) => mountres3::Ok(mountres3_ok {
                        fhandle: fhandle3(handle(&key, ROOT_NODE).data),
                        auth_flavors: vec![auth_flavor::AUTH_UNIX as u32],
                    }),
                    Err(Error::Refused(Errno::STALE)) => mountres3::Err(mountstat3::MNT3ERR_NOENT),
                    Err(Error::Refused(Errno::ACCESS)) => mountres3::Err(mountstat3::MNT3ERR_ACCES),
                    Err(_) => mountres3::Err(mountstat3::MNT3ERR_IO),
                })
            }
            MOUNTPROC3_DUMP | MOUNTPROC3_EXPORT => call.reply(false),
            MOUNTPROC3_NULL | MOUNTPROC3_UMNT | MOUNTPROC3_UMNTALL => Ok(()),
        }
    }

    pub(super) fn map_port(&mut self, call: &mut Call, procedure: u32) -> Parsed<()> {
        if procedure != PMAP_PROG::PMAPPROC_GETPORT as u32 {
            return Err(Unanswered::NoSuchProcedure);
        }
        let wanted: mapping = call.arguments.get()?;
        let is_here = [nfs3::PROGRAM, mount::PROGRAM].contains(&wanted.prog);
        call.reply(u32::from(if is_here && wanted.prot == IPPROTO_TCP {
            self.port
        } else {
            0
        }))
    }

    fn begin(&mut self, path: &[u8], caller: &Caller) -> Result<Key> {
        let key = path
            .strip_prefix(b"/")
            .and_then(|it| Key::from_hex(it).ok());
        let key = key.ok_or(Errno::STALE)?;
        self.host
            .begin_anew(&self.session(&key, caller)?.view.mount)?;
        Ok(key)
    }
}
