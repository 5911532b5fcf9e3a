//! The Range header of RFC 9110, section 14.

use std::ops::Range;

use crate::error::{Error, Result};

/// The bytes that a header asks for. Anything but one valid range is ignored, as the RFC allows.
pub fn parse(header: &str, size: u64) -> Result<Option<Range<u64>>> {
    match requested(header, size) {
        Some(range) if range.is_empty() => Err(Error::BadRange(size)),
        other => Ok(other),
    }
}

fn requested(header: &str, size: u64) -> Option<Range<u64>> {
    Some(
        match header.strip_prefix("bytes=")?.trim().split_once('-')? {
            ("", suffix) => size.saturating_sub(suffix.parse().ok()?)..size,
            (first, "") => first.parse().ok()?..size,
            (first, last) => {
                let first: u64 = first.parse().ok()?;
                let last: u64 = last.parse().ok().filter(|&last| last >= first)?;
                first..size.min(last.saturating_add(1))
            }
        },
    )
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn ranges_are_clipped_refused_or_ignored() {
        for (header, range) in [
            ("bytes=0-0", 0..1),
            ("bytes=90-", 90..100),
            ("bytes=-5", 95..100),
            ("bytes=-500", 0..100),
            ("bytes=7-18446744073709551615", 7..100),
        ] {
            assert_eq!(parse(header, 100).unwrap(), Some(range), "{header}");
        }
        for outside in ["bytes=100-", "bytes=200-300", "bytes=-0"] {
            assert!(parse(outside, 100).is_err(), "{outside}");
        }
        for ignored in ["", "bytes=-", "bytes=5-4", "bytes=0-1,5-6", "lines=1-2"] {
            assert_eq!(parse(ignored, 100).unwrap(), None, "{ignored}");
        }
    }
}
