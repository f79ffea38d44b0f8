//! The revocation list: one serial number a line, in hex, with `#` comments.
//!
//! It is plain text and not a signed CRL, so that it also serves certificates
//! from an authority whose key the fleet's operators do not hold.

use anyhow::{Context, Result, anyhow};
use onelane_proto::config::read_text;
use std::{collections::BTreeSet, path::Path};

pub const FILE: &str = "revoked.txt";

pub type Revoked = BTreeSet<String>;

pub fn read(path: &Path) -> Result<Revoked> {
    let text = read_text(path).map_err(|error| anyhow!(error))?;
    let entries = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim()).zip(1..);
    let entries = entries.filter(|(entry, _)| !entry.is_empty());
    entries.map(|(entry, line)| serial(entry).with_context(|| format!("{}, line {line}", path.display()))).collect()
}

/// A serial number as certificates' identities have it, from any spelling that `openssl x509` prints.
pub fn serial(text: &str) -> Result<String> {
    let digits = text.trim_start_matches("serial=").replace(':', "").to_ascii_lowercase();
    let sound = !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    sound.then(|| digits.trim_start_matches('0').to_owned()).context("expected a serial number in hex")
}
