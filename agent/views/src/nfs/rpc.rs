//! ONC RPC over TCP (RFC 5531).

use std::io::{self, Read};

use nfs3_types::nfs3::NFS_PROGRAM;
use nfs3_types::rpc::{RPC_VERSION_2, accept_stat_data, auth_flavor, auth_stat, rejected_reply};
use nfs3_types::xdr_codec::Pack;
use nfs3_types::{mount, nfs3, portmap};

use super::arguments::{Arguments, Parsed, Unanswered};
use super::{Connection, MAX_DATA_BYTES};
use crate::view::Caller;

const LAST_FRAGMENT: u32 = 1 << 31;
const MAX_RECORD_BYTES: usize = MAX_DATA_BYTES as usize + 4096;
const MAX_GROUPS: u32 = 16;
const NOBODY: u32 = 65_534;
const CALL: u32 = 0;
const REPLY: u32 = 1;
const ACCEPTED: [u32; 3] = [0, auth_flavor::AUTH_NULL as u32, 0];
const DENIED: u32 = 1;

/// One call, and the place for its results.
pub struct Call<'c> {
    pub caller: Caller,
    pub arguments: Arguments<'c>,
    out: &'c mut Vec<u8>,
}

impl Call<'_> {
    pub fn reply(&mut self, results: impl Pack) -> Parsed<()> {
        put(self.out, results);
        Ok(())
    }
}

pub fn read_record(from: &mut impl Read, record: &mut Vec<u8>) -> io::Result<()> {
    record.clear();
    loop {
        let mut mark = [0; 4];
        from.read_exact(&mut mark)?;
        let (mark, start) = (u32::from_be_bytes(mark), record.len());
        let end = start + (mark & !LAST_FRAGMENT) as usize;
        if end > MAX_RECORD_BYTES || mark == 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        record.resize(end, 0);
        from.read_exact(&mut record[start..])?;
        if mark & LAST_FRAGMENT != 0 {
            return Ok(());
        }
    }
}

/// Whether a whole record can be read from these bytes.
pub fn holds_record(bytes: &[u8]) -> bool {
    bytes.split_first_chunk().is_some_and(|(mark, rest)| {
        (u32::from_be_bytes(*mark).checked_sub(LAST_FRAGMENT))
            .is_some_and(|it| it as usize <= rest.len())
    })
}

impl Connection<'_> {
    /// Appends the reply's record. Fails if this is not a call at all.
    pub fn answer(&mut self, record: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        self.dispatch(Arguments(record), out)
            .or(Err(io::ErrorKind::InvalidData))?;
        let mark = LAST_FRAGMENT | (out.len() - start - 4) as u32;
        out[start..][..4].copy_from_slice(&mark.to_be_bytes());
        Ok(())
    }

    fn dispatch(&mut self, mut arguments: Arguments, out: &mut Vec<u8>) -> Parsed<()> {
        let mut header = [0u32; 7];
        for word in &mut header {
            *word = arguments.get()?;
        }
        let [id, CALL, rpc_version, program, version, procedure, flavor] = header else {
            return Err(Unanswered::Garbage);
        };
        let caller = caller(flavor, Arguments(arguments.bytes()?));
        let _verifier = (arguments.get::<u32>()?, arguments.bytes()?);
        [0, id, REPLY].into_iter().for_each(|word| put(out, word));
        let (RPC_VERSION_2, Ok(caller)) = (rpc_version, caller) else {
            put(out, DENIED);
            let refusal = match rpc_version {
                RPC_VERSION_2 => rejected_reply::auth_error(auth_stat::AUTH_BADCRED),
                _ => rejected_reply::rpc_mismatch(RPC_VERSION_2, RPC_VERSION_2),
            };
            put(out, refusal);
            return Ok(());
        };
        ACCEPTED.into_iter().for_each(|word| put(out, word));
        let status = out.len();
        put(out, accept_stat_data::SUCCESS);
        let arguments = Arguments(arguments.0);
        let mut call = Call {
            caller,
            arguments,
            out,
        };
        if let Err(failure) = self.run(&mut call, program, version, procedure) {
            out.truncate(status);
            put(out, failure);
        }
        Ok(())
    }

    fn run(
        &mut self,
        call: &mut Call,
        program: u32,
        version: u32,
        procedure: u32,
    ) -> Result<(), accept_stat_data> {
        let (low, high) = match program {
            nfs3::PROGRAM => (nfs3::VERSION, nfs3::VERSION),
            mount::PROGRAM => (mount::VERSION, mount::VERSION),
            portmap::PROGRAM => (portmap::VERSION, portmap::VERSION),
            _ => return Err(accept_stat_data::PROG_UNAVAIL),
        };
        let outcome = match (program, procedure) {
            _ if version != low => return Err(accept_stat_data::PROG_MISMATCH { low, high }),
            (_, 0) => Ok(()),
            (mount::PROGRAM, _) => self.mount(call, procedure),
            (portmap::PROGRAM, _) => self.map_port(call, procedure),
            _ => (NFS_PROGRAM::try_from(procedure).or(Err(Unanswered::NoSuchProcedure)))
                .and_then(|procedure| self.query(call, procedure)),
        };
        outcome.map_err(|failure| match failure {
            Unanswered::Garbage => accept_stat_data::GARBAGE_ARGS,
            Unanswered::NoSuchProcedure => accept_stat_data::PROC_UNAVAIL,
        })
    }
}

fn caller(flavor: u32, mut credential: Arguments) -> Parsed<Caller> {
    let mut caller = Caller::default();
    if flavor == auth_flavor::AUTH_NULL as u32 {
        (caller.uid, caller.gid) = (NOBODY, NOBODY);
    } else if flavor == auth_flavor::AUTH_UNIX as u32 {
        let _stamp_and_machine = (credential.get::<u32>()?, credential.bytes()?);
        (caller.uid, caller.gid) = (credential.get()?, credential.get()?);
        for _ in 0..credential.get::<u32>()?.min(MAX_GROUPS) {
            caller.groups.push(credential.get()?);
        }
    } else {
        return Err(Unanswered::Garbage);
    }
    Ok(caller)
}

fn put(out: &mut Vec<u8>, value: impl Pack) {
    value.pack(out).expect("memory takes any reply");
}
