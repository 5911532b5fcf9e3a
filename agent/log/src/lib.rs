//! Lines of a program's log, in the format that `FALSEWORK_LOG_FORMAT` names.
//!
//! The members of a JSON line are those of the control plane's. `docs/monitoring.md` lists them.

use std::fmt::Arguments;
use std::io::{self, Write};
use std::sync::LazyLock;

use serde_json::json;

static IS_JSON: LazyLock<bool> = LazyLock::new(|| {
    std::env::var("FALSEWORK_LOG_FORMAT").is_ok_and(|format| format.eq_ignore_ascii_case("json"))
});

/// One line. The macros make it.
pub struct Line<'a> {
    /// The program's name.
    pub program: &'a str,
    /// `info` or `warning`.
    pub level: &'a str,
    /// The API request that caused the work, or empty.
    pub request_id: &'a str,
    /// What happened.
    pub message: Arguments<'a>,
}

impl Line<'_> {
    /// Writes to standard error, in one piece. A log that nobody reads any more stops nothing.
    pub fn write(&self) {
        let line = if *IS_JSON { self.json() } else { self.text() };
        let _ = io::stderr().write_all(line.as_bytes());
    }

    fn text(&self) -> String {
        match self.request_id {
            "" => format!("{}: {}\n", self.program, self.message),
            id => format!("{}: [{id}] {}\n", self.program, self.message),
        }
    }

    fn json(&self) -> String {
        let line = json!({
            "time": format!("{:.3}", jiff::Timestamp::now()),
            "level": self.level,
            "logger": self.program,
            "request_id": Some(self.request_id).filter(|id| !id.is_empty()),
            "message": self.message.to_string(),
        });
        format!("{line}\n")
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! line {
    ($level:literal, for $request_id:expr, $($message:tt)*) => {
        $crate::Line {
            program: env!("CARGO_PKG_NAME"),
            level: $level,
            request_id: $request_id,
            message: format_args!($($message)*),
        }
        .write()
    };
    ($level:literal, $($message:tt)*) => { $crate::line!($level, for "", $($message)*) };
}

/// Logs everyday work. It takes what `format!` does, after an optional `for REQUEST_ID,`.
#[macro_export]
macro_rules! info {
    ($($line:tt)*) => { $crate::line!("info", $($line)*) };
}

/// Like [`info`], for a trouble.
#[macro_export]
macro_rules! warning {
    ($($line:tt)*) => { $crate::line!("warning", $($line)*) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_break_out_of_its_json_line() {
        let line = Line {
            program: "falsework-aoe",
            level: "info",
            request_id: "req-1",
            message: format_args!("a \"name\"\n{{}}"),
        }
        .json();
        let read: serde_json::Value = serde_json::from_str(&line).unwrap();
        assert_eq!(line.lines().count(), 1);
        assert_eq!(read["message"], "a \"name\"\n{}");
        assert_eq!(read["request_id"], "req-1");
    }
}
