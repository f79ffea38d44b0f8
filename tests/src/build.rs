//! Commands for runs to wrap, played by the `fake-build` program.

use crate::{BuildLog, Launch, Process, binary, eventually_some};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::Path;
use tempfile::TempDir;

/// A `fake-build` command line. Pass it wherever a command is expected.
#[derive(Clone)]
pub struct Build(Vec<OsString>);

/// Holds commands until the test opens it. It is a kernel lock, so waiting costs
/// nothing, and it opens by itself when it is dropped or the test dies.
pub struct Gate {
    bolt: File,
    directory: TempDir,
}

impl Build {
    /// A build that does nothing and succeeds.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(vec![binary("fake-build").into()])
    }

    /// Writes to `log` when it starts and ends, and every few milliseconds
    /// between. Commas separate `resources`; neither they nor `name` hold spaces.
    pub fn logged(self, log: &BuildLog, name: &str, resources: &str) -> Self {
        self.option("--log", log.path()).option("--name", name).option("--resources", resources)
    }

    /// Waits at `gate` before it ends.
    pub fn gated(self, gate: &Gate) -> Self {
        self.option("--gate", gate.directory.path())
    }

    pub fn lasting_ms(self, ms: u64) -> Self {
        self.option("--ms", ms.to_string())
    }

    pub fn exit_code(self, code: i32) -> Self {
        self.option("--exit", code.to_string())
    }

    /// Adds flags from `fake-build --help`, separated by spaces.
    pub fn flags(mut self, flags: &str) -> Self {
        self.0.extend(flags.split_whitespace().map(OsString::from));
        self
    }

    /// Starts `child` first, as `flags` say, and never waits for it. Nothing can be added after this.
    pub fn spawning(self, flags: &str, child: impl IntoIterator<Item: Into<OsString>>) -> Self {
        let mut build = self.flags(flags).flags("--");
        build.0.extend(child.into_iter().map(Into::into));
        build
    }

    /// Plays the part from a copy of the program at `path`, to go by another name.
    pub fn installed_at(mut self, path: &Path) -> Self {
        // A file that this process wrote could still be open in a child that it is forking, and so not executable.
        Launch::new("cp").arg(&self.0[0]).arg(path).finish().expect_code(0);
        self.0[0] = path.into();
        self
    }

    /// The command as a line of shell.
    pub fn line(&self) -> String {
        shlex::try_join(self.0.iter().map(|word| word.to_str().expect("the words are UTF-8"))).unwrap()
    }

    fn option(mut self, flag: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.extend([flag.into(), value.as_ref().to_owned()]);
        self
    }
}

impl IntoIterator for Build {
    type Item = OsString;
    type IntoIter = std::vec::IntoIter<OsString>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Gate {
    /// A closed gate.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        let directory = crate::scratch();
        let bolt = File::create(directory.path().join("bolt")).unwrap();
        bolt.lock().unwrap();
        Self { bolt, directory }
    }

    /// A command that waits here, then succeeds. For a script, use its [`Build::line`].
    pub fn command(&self) -> Build {
        Build::new().gated(self)
    }

    /// Starts a program, and returns once one more command has come here.
    #[track_caller]
    pub fn admit(&self, launch: Launch) -> Process {
        let before = self.arrivals().len();
        let process = launch.spawn();
        process.wait_until("a command reached the gate", || self.arrivals().len() > before);
        process
    }

    /// Lets through all who wait and all who come later.
    pub fn open(&self) {
        self.bolt.unlock().unwrap();
    }

    /// The pids of the commands that have come here, in order.
    pub fn arrivals(&self) -> Vec<i32> {
        self.numbers("arrivals")
    }

    /// The signals that commands with `--trap` have got here, in order.
    pub fn signals(&self) -> Vec<i32> {
        self.numbers("signals")
    }

    /// Waits until a command has come here, and returns the first one's pid.
    #[track_caller]
    pub fn wait_for_arrival(&self) -> i32 {
        eventually_some("a command reaches the gate", || self.arrivals().first().copied())
    }

    fn numbers(&self, file: &str) -> Vec<i32> {
        let text = fs::read_to_string(self.directory.path().join(file)).unwrap_or_default();
        text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')?.parse().ok()).collect()
    }
}
