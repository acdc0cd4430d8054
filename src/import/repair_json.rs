//! The text of an event that is not valid JSON. Profilers copy names into it without escaping them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex, bytes};

/// What Python and C++ write for a figure that is not finite.
static NOT_FINITE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"("\s*:\s*)-?(?:NaN|nan|Infinity|inf)"#).expect("the pattern is valid")
});
/// An escape, or a backslash that begins none.
static BACKSLASH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(\\(?:[\\"/bfnrt]|u[0-9a-fA-F]{4}))|\\"#).expect("the pattern is valid")
});
/// An event up to its name, and that name, which only the next of the event's own fields ends.
static NAMED: LazyLock<bytes::Regex> = LazyLock::new(|| {
    bytes::Regex::new(
        r#"(?s-u)^[^}]*?"name"\s*:\s*"(.*?)"\s*,\s*"(?:pid|tid|ts|dur|cat|ph|args)"\s*:"#,
    )
    .expect("the pattern is valid")
});

fn name(event: &[u8]) -> Option<bytes::Match<'_>> {
    const LONGEST: usize = 1 << 14;
    let name = NAMED.captures(&event[..event.len().min(LONGEST)])?.get(1)?;
    // A name that was cut short must not swallow the next event.
    memchr::memmem::find(name.as_bytes(), b"\"ph\"").is_none().then_some(name)
}

/// The end of the first `}` after the event's name that is followed by `, {` or by `]`.
pub(super) fn event_length(text: &[u8]) -> Option<usize> {
    let after_name = text.iter().enumerate().skip(name(text).map_or(0, |name| name.end()));
    after_name.filter(|&(_, &byte)| byte == b'}').map(|(offset, _)| offset + 1).find(|&end| {
        let next = text[end..].trim_ascii_start();
        next.starts_with(b"]")
            || next.strip_prefix(b",").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"))
    })
}

/// The same event, valid if only its texts or figures were at fault.
pub(super) fn mended(event: &[u8]) -> String {
    let decode = |bytes| String::from_utf8_lossy(bytes).replace(char::is_control, " ");
    let around = |bytes| {
        let escape =
            |found: &Captures<'_>| found.get(1).map_or(r"\\", |valid| valid.as_str()).to_owned();
        NOT_FINITE
            .replace_all(&BACKSLASH.replace_all(&decode(bytes), escape), "${1}null")
            .into_owned()
    };
    let Some(name) = name(event) else { return around(event) };
    let written = decode(name.as_bytes());
    let escaped: Cow<'_, str> = match serde_json::from_str::<String>(&format!("\"{written}\"")) {
        Ok(_) => written.as_str().into(),
        Err(_) => written.replace('\\', r"\\").replace('"', "\\\"").into(),
    };
    around(&event[..name.start()]) + &escaped + &around(&event[name.end()..])
}
