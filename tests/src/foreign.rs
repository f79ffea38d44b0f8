//! Locks that onelane did not make: those of shell scripts that share its lock root.

use crate::{Launch, Node, repository};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Above the highest pid on Linux and macOS, so its process is always gone.
pub const NO_PID: i32 = 5_000_000;

impl Node {
    /// `tests/shell-lock.sh KEY COMMAND`, in this node's lock root.
    pub fn shell_lock(&self, key: &str, command: impl IntoIterator<Item: AsRef<OsStr>>) -> Launch {
        self.launch(repository().join("tests/shell-lock.sh")).arg(key).args(command)
    }

    /// Leaves the lock of a script with `pid` whose last heartbeat was `age` ago.
    /// It appears whole, and says that it was taken just now, so that `pid` is not taken for a reused one.
    pub fn plant_lock(&self, key: &str, pid: i32, age: Duration) -> PathBuf {
        let draft = self.dir().join(format!("{key}.draft"));
        fs::create_dir(&draft).unwrap();
        let started = humantime::format_rfc3339_seconds(SystemTime::now());
        fs::write(draft.join("owner"), format!("token=planted-token\npid={pid}\nstarted={started}\n")).unwrap();
        fs::write(draft.join("heartbeat"), "").unwrap();
        backdate(&draft, age);
        fs::create_dir_all(self.lock_root()).unwrap();
        fs::rename(draft, self.lock_dir(key)).expect("the key is free");
        self.lock_dir(key)
    }
}

/// Makes a lock directory, and all that is in it, look untouched for `age`.
pub fn backdate(lock: &Path, age: Duration) {
    let files = fs::read_dir(lock).unwrap().map(|entry| entry.unwrap().path());
    for path in files.chain([lock.to_owned()]) {
        File::open(path).and_then(|file| file.set_modified(SystemTime::now() - age)).unwrap();
    }
}
