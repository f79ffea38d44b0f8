//! Handling of users' text, so that it stays text wherever it goes.

use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

/// The spelling under which names compare: no case, one Unicode form.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    caseless::default_case_fold_str(&text.nfd().collect::<String>()).nfc().collect()
}

/// `text` with its control characters and CI commands escaped, so that it can
/// neither start a line of its own, nor drive a terminal, nor command a CI runner.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
    }
    // GitHub obeys `::name::` at the start of a line, however far it is indented.
    let after_colons = line.trim_start().strip_prefix("::");
    if after_colons.is_some_and(|rest| rest.contains("::")) {
        let indent = line.len() - line.trim_start().len();
        line.insert(indent, '\\');
    }
    escape_ci_commands(line)
}

/// Escapes the commands that CI runners obey anywhere in a line of a job's output:
/// GitHub's `##[`, Azure's `##vso[` and TeamCity's `##teamcity[`. Escaping twice changes nothing more.
pub fn escape_ci_commands(text: String) -> String {
    replace_command_brackets(text, "\\[")
}

/// Does for JSON what [`escape_ci_commands`] does for text. A parser reads the same values as before.
pub fn escape_ci_commands_in_json(json: String) -> String {
    // JSON has `#` only inside strings, where this escape is valid.
    replace_command_brackets(json, "\\u005b")
}

/// Replaces each `[` that follows `##` and any number of letters.
fn replace_command_brackets(text: String, replacement: &str) -> String {
    if !text.contains("##") {
        return text;
    }
    let mut escaped = String::with_capacity(text.len());
    for piece in text.split_inclusive('[') {
        match piece.strip_suffix('[') {
            Some(before) if before.trim_end_matches(|c: char| c.is_ascii_alphabetic()).ends_with("##") => {
                escaped.push_str(before);
                escaped.push_str(replacement);
            }
            _ => escaped.push_str(piece),
        }
    }
    escaped
}

/// The longest start of `text` that fits in `bytes`.
pub fn clip(text: &str, bytes: usize) -> &str {
    let end = (0..=bytes.min(text.len())).rfind(|&end| text.is_char_boundary(end));
    &text[..end.unwrap_or(0)]
}

/// The start of `text`, quoted for an error message.
pub fn quoted(text: &str) -> String {
    let start = clip(text, 80);
    let more = if start.len() < text.len() { "…" } else { "" };
    format!("\"{}{more}\"", one_line(start))
}

pub fn hex(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(2 * bytes.len());
    for digit in bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]) {
        text.push(b"0123456789abcdef"[usize::from(digit)].into());
    }
    text
}

/// The SHA-256 of `bytes`, in hex.
pub fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

/// A digest of a list, in which the boundaries between the parts count.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex(&hasher.finalize()[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_compare_without_case_or_unicode_form() {
        assert_eq!(fold("CAFE\u{301}"), fold("caf\u{e9}"));
        assert_eq!(fold("Straße"), fold("STRASSE"));
        assert_ne!(fold("cafe"), fold("café"));
    }

    #[test]
    fn control_characters_cannot_start_a_line() {
        assert_eq!(one_line("é\n::error\u{1b}[2J"), "é\\n::error\\u{1b}[2J");
    }

    #[test]
    fn text_cannot_command_a_ci_runner() {
        for (text, escaped) in [
            ("nightly ##[error]x", r"nightly ##\[error]x"),
            ("###[a]##vso[b]##TeamCity[c]", r"###\[a]##vso\[b]##TeamCity\[c]"),
            ("  ::error::x", r"  \::error::x"),
            ("release #812 [qa] ## [x] a::b::c", "release #812 [qa] ## [x] a::b::c"),
            ("::1", "::1"),
        ] {
            assert_eq!(one_line(text), escaped);
            assert_eq!(one_line(escaped), escaped);
        }
        assert_eq!(escape_ci_commands_in_json(r###"["##[x]"]"###.into()), r###"["##\u005bx]"]"###);
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clip("aé", 2), "a");
        assert_eq!(clip("aé", 9), "aé");
    }

    #[test]
    fn digests_tell_parts_apart() {
        assert_ne!(digest(["ab", "c"]), digest(["a", "bc"]));
    }
}
