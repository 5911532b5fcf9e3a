//! One call of NFS itself, once its first file handle has named a mount.

use nfs3_types::nfs3::{NFS_PROGRAM, NFS_PROGRAM::*, nfsstat3};
use nfs3_types::xdr_codec::Pack;

use super::arguments::Parsed;
use super::rpc::Call;
use super::wire::status;
use crate::error::Result;
use crate::view::{Node, Session};

pub struct Request<'r, 'c> {
    pub call: &'r mut Call<'c>,
    pub procedure: NFS_PROGRAM,
    pub session: Result<Session<'r>>,
    pub node: Node,
}

impl Request<'_, '_> {
    pub fn answer<T: Pack>(self, work: impl FnOnce(&Session) -> Result<T>) -> Parsed<()> {
        let error = match self.session.and_then(|session| work(&session)) {
            Ok(results) => {
                return (self.call.reply(nfsstat3::NFS3_OK)).and(self.call.reply(results));
            }
            Err(error) => error,
        };
        // A failure's results are so many sets of attributes, which may all be absent.
        let sets = match self.procedure {
            NFSPROC3_GETATTR => 0,
            NFSPROC3_SETATTR | NFSPROC3_WRITE | NFSPROC3_COMMIT | NFSPROC3_REMOVE
            | NFSPROC3_RMDIR => 2,
            NFSPROC3_CREATE | NFSPROC3_MKDIR | NFSPROC3_SYMLINK | NFSPROC3_MKNOD => 2,
            NFSPROC3_LINK => 3,
            NFSPROC3_RENAME => 4,
            _ => 1,
        };
        self.call.reply(status(&error))?;
        (0..sets).try_for_each(|_| self.call.reply(false))
    }
}
