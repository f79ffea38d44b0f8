//! Build settings on the command line that move a build's output.

use super::arguments::Arguments;
use crate::plan::{claims::Claims, surroundings::Surroundings};
use anyhow::Result;
use onelane_proto::kinds::Kind;
use std::ffi::{OsStr, OsString};
use std::{os::unix::ffi::OsStrExt, path::Path};

const ROOTS: &[&str] = &[
    "SYMROOT",
    "OBJROOT",
    "DSTROOT",
    "BUILD_DIR",
    "BUILD_ROOT",
    "CONFIGURATION_BUILD_DIR",
    "CONFIGURATION_TEMP_DIR",
    "PROJECT_TEMP_DIR",
    "TARGET_BUILD_DIR",
    "DWARF_DSYM_FOLDER_PATH",
    "SHARED_PRECOMPS_DIR",
    "MODULE_CACHE_DIR",
    "CLANG_MODULE_CACHE_PATH",
];

/// Macros expanded in one value, so that settings which refer to each other end.
const MACROS: usize = 32;

/// Claims the output roots. `source_root` is the folder of the project being built.
pub fn claim_roots(here: &Surroundings, arguments: &Arguments, source_root: &Path, claims: &mut Claims) -> Result<()> {
    let directory = here.directory()?;
    let lookup = |name: &str| match name {
        "SRCROOT" | "SOURCE_ROOT" | "PROJECT_DIR" => Some(source_root.as_os_str()),
        "PWD" => Some(directory.as_os_str()),
        // Xcode's own value for these outranks a variable's.
        _ if ROOTS.contains(&name) || name == "CONFIGURATION" => arguments
            .setting(name)
            .or_else(|| arguments.values("-configuration").pop().filter(|_| name == "CONFIGURATION")),
        _ => arguments.setting(name).or_else(|| here.variable(name)),
    };
    for (setting, value) in &arguments.settings {
        let name = setting.split('[').next().unwrap_or(setting);
        if !ROOTS.contains(&name) || value.is_empty() {
            continue;
        }
        let reason = format!("the build setting {name}");
        match expand(value, lookup) {
            // A relative root starts at the project, and some tools take it from the working directory.
            Ok(path) if Path::new(&path).is_relative() && !Path::new(&path).starts_with("~") => {
                claims.add_path(Kind::Path, &directory.join(&path), &reason)?;
                claims.add_path(Kind::Path, &source_root.join(&path), &reason)?;
            }
            Ok(path) => claims.add_path(Kind::Path, &here.locate(path)?, &reason)?,
            Err(unknown) => {
                claims
                    .warn(format!("{name} uses $({unknown}), which only Xcode knows, so it is not locked; add --path"));
            }
        }
    }
    Ok(())
}

/// `value` with `$(A)`, `${A}` and `$A` filled in, or the name of a macro that is not known.
fn expand<'a>(value: &OsStr, lookup: impl Fn(&str) -> Option<&'a OsStr>) -> Result<OsString, String> {
    let (mut bytes, mut name) = (value.as_bytes().to_vec(), String::new());
    for _ in 0..MACROS {
        // From the right, so that of nested macros the inner one goes first.
        let Some(start) = bytes.iter().rposition(|&byte| byte == b'$') else {
            return Ok(OsStr::from_bytes(&bytes).into());
        };
        let after = &bytes[start + 1..];
        let bracket = usize::from(matches!(after.first(), Some(b'(' | b'{')));
        let in_name = |byte: &&u8| {
            if bracket == 1 { !b")}".contains(byte) } else { byte.is_ascii_alphanumeric() || **byte == b'_' }
        };
        let length = after[bracket..].iter().take_while(in_name).count();
        name = String::from_utf8_lossy(&after[bracket..bracket + length]).into();
        let end = bytes.len().min(start + 1 + length + 2 * bracket);
        bytes.splice(start..end, lookup(&name).ok_or(&name)?.as_bytes().iter().copied());
    }
    Err(name)
}
