//! The records of pax's extended headers.
//!
//! The `tar` crate splits these at newlines, which a binary extended attribute may hold.

use std::collections::BTreeMap;

use super::refuse;
use crate::{Result, Time, Xattrs};

const BILLION: i128 = 1_000_000_000;
const XATTR: &[u8] = b"SCHILY.xattr.";
const SELINUX: &[u8] = b"RHT.security.selinux";
/// ACLs in text name users that only the guest knows. They are kept as text, under this prefix.
const TEXT_ACL: &[u8] = b"SCHILY.acl.";
const KEPT: &[u8] = b"trusted.pax.";

#[derive(Clone, Default)]
pub struct Records(pub BTreeMap<Vec<u8>, Vec<u8>>);

impl Records {
    /// Adds a header's records, each of which is `LENGTH KEY=VALUE` and a newline.
    pub fn read(&mut self, mut header: &[u8]) -> Result<()> {
        while header.first().is_some_and(|&byte| byte != 0) {
            let Some((key, value, rest)) = split_record(header) else {
                return refuse("a pax header is malformed");
            };
            self.set(key, value);
            header = rest;
        }
        Ok(())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let records = self.0.iter().map(|(key, value)| {
            let rest = [b" ", &key[..], b"=", value, b"\n"].concat();
            // The length counts its own digits.
            let with_digits_of = |length: usize| rest.len() + length.to_string().len();
            let length = with_digits_of(with_digits_of(rest.len()));
            [length.to_string().into_bytes(), rest].concat()
        });
        records.flatten().collect()
    }

    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.0.insert(key.as_ref().into(), value.as_ref().into());
    }

    /// An empty value stands for none.
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        let value = self.0.get(key.as_bytes()).filter(|value| !value.is_empty());
        value.map(Vec::as_slice)
    }

    pub fn number(&self, key: &str) -> Result<Option<u64>> {
        self.parsed(key, |text| text.parse().ok())
    }

    pub fn time(&self, key: &str) -> Result<Option<Time>> {
        self.parsed(key, |text| {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let fraction: u32 = format!("{fraction:0<9}").get(..9)?.parse().ok()?;
            let sign = if whole.starts_with('-') { -1 } else { 1 };
            let total =
                i128::from(whole.parse::<i64>().ok()?) * BILLION + sign * i128::from(fraction);
            Some(Time {
                seconds: total.div_euclid(BILLION).try_into().ok()?,
                nanoseconds: total.rem_euclid(BILLION) as u32,
            })
        })
    }

    pub fn set_time(&mut self, key: &str, time: Time) {
        let total = i128::from(time.seconds) * BILLION + i128::from(time.nanoseconds);
        let (sign, total) = (if total < 0 { "-" } else { "" }, total.abs());
        self.set(
            key,
            format!("{sign}{}.{:09}", total / BILLION, total % BILLION),
        );
    }

    pub fn xattrs(&self) -> Xattrs {
        let xattrs = self.0.iter().filter_map(|(key, value)| {
            let name = match key.strip_prefix(XATTR) {
                Some(name) => replace(&replace(name, b"%3D", b"="), b"%25", b"%"),
                None if key == SELINUX => b"security.selinux".into(),
                None if key.starts_with(TEXT_ACL) => [KEPT, key].concat(),
                None => return None,
            };
            Some((name, value.clone()))
        });
        xattrs.collect()
    }

    pub fn set_xattrs(&mut self, xattrs: &Xattrs) {
        for (name, value) in xattrs {
            let name = replace(&replace(name, b"%", b"%25"), b"=", b"%3D");
            match name
                .strip_prefix(KEPT)
                .filter(|key| key.starts_with(TEXT_ACL))
            {
                Some(key) => self.set(key, value),
                None => self.set([XATTR, &name].concat(), value),
            }
        }
    }

    fn parsed<T>(&self, key: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        match (self.get(key)).map(|value| str::from_utf8(value).ok().and_then(parse)) {
            Some(None) => refuse(format!("a pax header's {key} is not a number")),
            parsed => Ok(parsed.flatten()),
        }
    }
}

/// The first record's key and value, and what follows it.
fn split_record(header: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let space = header.iter().position(|&byte| byte == b' ')?;
    let length = str::from_utf8(&header[..space]).ok()?.parse().ok()?;
    let (record, rest) = header.split_at_checked(length)?;
    let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = pair.iter().position(|&byte| byte == b'=')?;
    Some((&pair[..equals], &pair[equals + 1..], rest))
}

fn replace(mut bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::new();
    while let [first, rest @ ..] = bytes {
        if let Some(after) = bytes.strip_prefix(old) {
            replaced.extend(new);
            bytes = after;
        } else {
            replaced.push(*first);
            bytes = rest;
        }
    }
    replaced
}
