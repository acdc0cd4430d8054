//! Bytes to text, and users' text made safe to show.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Error;

/// UTF-8, or whatever a byte-order mark says.
pub(super) fn decode(name: &str, bytes: Vec<u8>) -> Result<String, Error> {
    let advice = "save it as UTF-8";
    let text = match encoding_rs::Encoding::for_bom(&bytes) {
        Some((encoding, mark)) => encoding
            .decode_without_bom_handling_and_without_replacement(&bytes[mark..])
            .map(Cow::into_owned)
            .ok_or_else(|| format!("{name} is not valid {}; {advice}", encoding.name())),
        None => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
            format!("{name}:{line} is not UTF-8 text; {advice}")
        }),
    };
    match text.map_err(Error::input)? {
        text if text.bytes().take(2).any(|byte| byte == 0) => Err(Error::input(format!(
            "{name} is binary, or UTF-16 without a byte-order mark; {advice}"
        ))),
        text if !text.contains('\n') => Ok(text.replace('\r', "\n")),
        text => Ok(text),
    }
}

/// Whether a character controls a terminal, reorders text or is illegal in XML.
pub(super) fn controls_the_display(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Text with control characters spelt out, so that it cannot steer a terminal or break XML.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(controls_the_display) {
        return text.into();
    }
    let spell = |c: char| {
        if controls_the_display(c) { c.escape_default().to_string() } else { c.to_string() }
    };
    text.chars().map(spell).collect::<String>().into()
}

/// Printable text of at most `width` columns. A C++ signature loses its arguments first.
pub(crate) fn shorten(text: &str, width: usize) -> String {
    let text = printable(text);
    let is_signature = text.contains("::") || text.starts_with("void ");
    let text = if text.width() > width && is_signature {
        function_name(&text, width).into()
    } else {
        text
    };
    if text.width() <= width {
        return text.into_owned();
    }
    let mut used = 1;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// `void ns::gemm<ns::tile>(int)` as `gemm`, or with room to spare as `gemm<tile>`, since often
/// only its template arguments tell a kernel from the next.
fn function_name(signature: &str, width: usize) -> String {
    const SPARE: usize = 12;
    let mut depth = 0u32;
    let outside_brackets = |&c: &char| {
        let was_outside = depth == 0;
        match c {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside && depth == 0
    };
    let bare: String = signature.chars().filter(outside_brackets).collect();
    let name = bare.trim().rsplit([' ', ':']).next().filter(|name| !name.is_empty());
    let Some(name) = name else { return signature.to_owned() };
    let arguments =
        signature.split_once(&format!("{name}<")).filter(|_| name.width() + SPARE <= width);
    let Some((_, arguments)) = arguments else { return name.to_owned() };
    let arguments = arguments.replace("(anonymous namespace)::", "");
    let arguments =
        arguments.rsplit_once(">(").map_or(arguments.trim_end_matches('>'), |(inner, _)| inner);
    let mut pieces: Vec<&str> = arguments.split("::").collect();
    let last = pieces.pop().unwrap_or_default();
    let unqualified = pieces.iter().map(|piece| piece.trim_end_matches(is_word_char));
    format!("{name}<{}{last}>", unqualified.collect::<String>().trim_start())
}

/// `1,200`.
pub(crate) fn grouped(number: impl TryInto<u64>) -> String {
    let digits = number.try_into().unwrap_or(u64::MAX).to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

/// `1 command`, `1,200 commands`.
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = grouped(number);
    let plural = match noun {
        _ if number == "1" => "",
        _ if noun.ends_with('s') || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{number} {noun}{plural}")
}

/// With its first letter in upper case.
#[cfg(feature = "charts")]
pub(crate) fn capitalised(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}

/// One word for a shell, in single quotes.
pub(crate) fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Whether an identifier may have it.
pub(crate) fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The identifier that a text begins with, which may be empty.
pub(crate) fn leading_word(text: &str) -> &str {
    text.split(|c| !is_word_char(c)).next().unwrap_or_default()
}

/// Splits at the commas that are outside these brackets.
#[cfg(feature = "cli")]
pub(crate) fn split_list(list: &str, [open, close]: [char; 2]) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let is_between = move |c| {
        depth += i32::from(c == open) - i32::from(c == close);
        c == ',' && depth <= 0
    };
    list.split(is_between).map(str::trim)
}

/// The two ends of `4..7` or `4..=7`, which mean the same. Any other text is both its ends.
pub(crate) fn range_ends(text: &str) -> [&str; 2] {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    [first.trim(), last.strip_prefix('=').unwrap_or(last).trim()]
}

/// Text that a spreadsheet will not take for a formula: such text gets an apostrophe in front.
pub(crate) fn escape_formula(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.trim_start_matches(['\'', ' ']).starts_with(['=', '+', '-', '@', '\t', '\r']);
    if is_formula { format!("'{text}").into() } else { text.into() }
}

/// The text that [`escape_formula`] was given.
pub(super) fn unescape_formula(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| escape_formula(rest).len() > rest.len()).unwrap_or(cell)
}
