//! As much of the NBD protocol as QEMU needs: the fixed newstyle handshake, and simple replies.

use std::io::{self, Read, Write};

const GREETING: &[u8] = b"NBDMAGICIHAVEOPT\0\x03";
const OPTION_MAGIC: [u8; 8] = *b"IHAVEOPT";
const OPTION_REPLY_MAGIC: u64 = 0x0003_e889_0455_65a9;
const REQUEST_MAGIC: u32 = 0x2560_9513;
const REPLY_MAGIC: u32 = 0x6744_6698;

const OPTION_GO: u32 = 7;
const REPLY_ACK: u32 = 1;
const REPLY_INFO: u32 = 3;
const REPLY_UNSUPPORTED: u32 = 1 << 31 | 1;
const INFO_EXPORT: u16 = 0;
const INFO_BLOCK_SIZE: u16 = 3;
/// It has flags, and takes a flush, FUA, a trim and a write of zeros.
const EXPORT_FLAGS: u16 = 0b110_1101;
const FLAG_FUA: u16 = 1;

const LONGEST_OPTION: u32 = 4096;
/// Small enough that no request holds up another VM's turn for long.
pub const MOST_BYTES: u32 = 1 << 20;

pub const EIO: u32 = 5;
pub const EINVAL: u32 = 22;

#[derive(Debug, PartialEq)]
pub enum Command {
    Read,
    Write(Vec<u8>),
    Flush,
    /// Also a trim.
    Zero,
    Unknown,
}

#[derive(Debug)]
pub struct Request {
    pub command: Command,
    /// It is to be durable before it is answered.
    pub is_forced: bool,
    pub handle: [u8; 8],
    pub offset: u64,
    pub length: u32,
}

/// Refuses every option until the client names an export. It then waits for [`grant`].
pub fn export_name(mut stream: impl Read + Write) -> io::Result<String> {
    stream.write_all(GREETING)?;
    let _client_flags: [u8; 4] = take(&mut stream)?;
    loop {
        require(take(&mut stream)? == OPTION_MAGIC)?;
        let option = u32::from_be_bytes(take(&mut stream)?);
        let length = u32::from_be_bytes(take(&mut stream)?);
        let data = take_up_to(&mut stream, length, LONGEST_OPTION)?;
        if option == OPTION_GO {
            let mut data = &data[..];
            let length = u32::from_be_bytes(take(&mut data)?);
            let name = take_up_to(&mut data, length, LONGEST_OPTION)?;
            return Ok(String::from_utf8_lossy(&name).into());
        }
        answer(&mut stream, option, REPLY_UNSUPPORTED, &[])?;
    }
}

pub fn grant(mut stream: impl Write, size_bytes: u64) -> io::Result<()> {
    let (kind, flags) = (INFO_EXPORT.to_be_bytes(), EXPORT_FLAGS.to_be_bytes());
    let export = [&kind[..], &size_bytes.to_be_bytes(), &flags].concat();
    answer(&mut stream, OPTION_GO, REPLY_INFO, &export)?;
    let sizes = [512, 4096, MOST_BYTES].map(u32::to_be_bytes);
    let sizes = [&INFO_BLOCK_SIZE.to_be_bytes(), sizes.as_flattened()].concat();
    answer(&mut stream, OPTION_GO, REPLY_INFO, &sizes)?;
    answer(&mut stream, OPTION_GO, REPLY_ACK, &[])
}

/// The next request. The client's farewell is an error like any other end.
pub fn request(stream: &mut impl Read) -> io::Result<Request> {
    let header = &mut &take::<28>(stream)?[..];
    require(u32::from_be_bytes(take(header)?) == REQUEST_MAGIC)?;
    let flags = u16::from_be_bytes(take(header)?);
    let kind = u16::from_be_bytes(take(header)?);
    let handle = take(header)?;
    let offset = u64::from_be_bytes(take(header)?);
    let length = u32::from_be_bytes(take(header)?);
    let command = match kind {
        0 if length <= MOST_BYTES => Command::Read,
        1 => Command::Write(take_up_to(stream, length, MOST_BYTES)?),
        2 => return Err(io::ErrorKind::ConnectionAborted.into()),
        3 => Command::Flush,
        4 | 6 => Command::Zero,
        _ => Command::Unknown,
    };
    Ok(Request {
        command,
        is_forced: flags & FLAG_FUA != 0,
        handle,
        offset,
        length,
    })
}

/// What a read has read, or the error's number.
pub fn reply(handle: [u8; 8], outcome: Result<Vec<u8>, u32>) -> Vec<u8> {
    let (error, data) = outcome.map_or_else(|error| (error, Vec::new()), |data| (0, data));
    [
        &REPLY_MAGIC.to_be_bytes()[..],
        &error.to_be_bytes(),
        &handle,
        &data,
    ]
    .concat()
}

fn answer(stream: &mut impl Write, option: u32, kind: u32, data: &[u8]) -> io::Result<()> {
    let header = [option, kind, data.len() as u32].map(u32::to_be_bytes);
    stream.write_all(
        &[
            &OPTION_REPLY_MAGIC.to_be_bytes(),
            header.as_flattened(),
            data,
        ]
        .concat(),
    )
}

fn take<const N: usize>(stream: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn take_up_to(stream: &mut impl Read, length: u32, most: u32) -> io::Result<Vec<u8>> {
    require(length <= most)?;
    let mut bytes = vec![0; length as usize];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

fn require(holds: bool) -> io::Result<()> {
    holds.then_some(()).ok_or(io::ErrorKind::InvalidData.into())
}
