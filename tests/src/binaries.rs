//! Where things are on disk.

use std::env;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// A built program: the one in `$ONELANE_BIN_DIR` if it is there, else the one
/// in the profile directory of the running test or tool.
pub fn binary(name: &str) -> PathBuf {
    let this = env::current_exe().expect("the running program has a path");
    let given = env::var_os("ONELANE_BIN_DIR").map(|dir| std::path::absolute(dir).expect("ONELANE_BIN_DIR is a path"));
    let directories = given.into_iter().chain(this.ancestors().skip(1).take(2).map(Path::to_owned));
    let found = directories.map(|directory| directory.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built; run `cargo build --workspace` first, or use tests/run"))
}

/// The top of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are inside the checkout")
}

/// A temporary directory with a short path that has no symlink in it.
pub fn scratch() -> TempDir {
    tempfile::Builder::new().prefix("").tempdir_in(crate::guardian::directory()).expect("/tmp is writable")
}
