//! Lock directories: `<root>/<key>.lock`, made by one `mkdir` and holding `owner` and `heartbeat`.
//!
//! The queue decides among this agent's own runs. The directories are what
//! keeps out everyone else: shell scripts, and runs that no journal remembers.

mod bin;
mod files;
mod foreign;
mod names;
mod owner;
pub mod reaper;

pub use foreign::Foreign;
pub use owner::Owner;

use anyhow::{Context, Result, bail};
use bin::Bin;
use files::{OWN_MODE, create, log_failure, remove, replace_owner, touch};
use onelane_proto::kinds::Kind;
use onelane_proto::text::sha256;
use onelane_proto::{JournalRun, Resource, RunId};
use rustix::fs::Access;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const HEARTBEAT_MS: u64 = 15_000;

pub struct Locks {
    root: PathBuf,
    /// Holds the kernel lock that makes this the root's only agent, and its only reaper.
    guard: Option<File>,
    bin: Bin,
    /// By lane. Readers and nested runs share a directory.
    held: BTreeMap<String, Held>,
    /// Directories that were released during this event, and may pass straight to the next holder.
    released: BTreeMap<String, Held>,
}

struct Held {
    directory: PathBuf,
    holders: Vec<Holder>,
    /// What the owner file has: the first holder's, unless a full disk kept it from being rewritten.
    token_sha256: String,
    beat_at: u64,
}

struct Holder {
    id: RunId,
    token_sha256: String,
    owner: String,
}

pub enum Refused {
    Foreign(Box<Foreign>),
    Failed(anyhow::Error),
}

/// Another agent has the root's kernel lock.
#[derive(Debug)]
pub struct RootTaken(PathBuf);

impl std::fmt::Display for RootTaken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let root = self.0.display();
        write!(f, "an agent with another ONELANE_HOME serves the lock root {root}; use that home, or another root")
    }
}

impl Locks {
    /// Released directories go to `bin` on their way out.
    pub fn open(root: &Path, bin: &Path) -> Result<Self> {
        let mut locks = Self {
            root: root.to_owned(),
            guard: None,
            bin: Bin::new(bin),
            held: BTreeMap::new(),
            released: BTreeMap::new(),
        };
        locks.claim_root()?;
        Ok(locks)
    }

    /// Makes the directories for all of `resources`, or none.
    pub fn take(&mut self, now: u64, id: RunId, run: &JournalRun, resources: &[Resource]) -> Result<(), Refused> {
        let taken = resources.iter().try_for_each(|resource| self.take_one(now, id, run, resource));
        if taken.is_err() {
            self.release(id);
        }
        taken
    }

    /// Takes up the directories of a run that is already running. Where someone
    /// else has one, it is theirs until they let go: nothing can be done but wait.
    pub fn adopt(&mut self, granted_at: u64, id: RunId, run: &JournalRun, resources: &[Resource]) {
        for resource in resources.iter().filter(|resource| resource.kind() != Kind::Target) {
            let directory = self.root.join(names::directory(resource));
            let holder = Holder::new(granted_at, id, run, resource);
            let held = self.held.entry(resource.lane()).or_insert_with(|| Held::new(directory, &holder, 0));
            // A run that outlived its journal has a new token, and its wrapper vouches for its id.
            match Owner::read(&held.directory).filter(|owner| owner.run_id == id.to_string()) {
                Some(owner) => {
                    held.holders.insert(0, holder);
                    held.name_first_holder(owner.token_sha256);
                }
                None => held.holders.push(holder),
            }
        }
    }

    /// Removes what a dead agent left half done: directories that it was making
    /// or removing, and those of `runs` that hold nothing now.
    pub fn sweep(&mut self, runs: &[&JournalRun]) {
        let tokens: Vec<_> = runs.iter().map(|run| sha256(&run.token)).collect();
        for directory in self.list() {
            let owner = Owner::read(&directory).unwrap_or_default();
            let has_own_mode = fs::symlink_metadata(&directory).is_ok_and(|found| found.mode() & 0o777 == OWN_MODE);
            let half_done = has_own_mode && owner == Owner::default() && !runs.is_empty();
            if half_done || tokens.contains(&owner.token_sha256) {
                match self.held.values_mut().find(|held| held.directory == directory) {
                    Some(held) => held.name_first_holder(owner.token_sha256),
                    None => log_failure(&directory, remove(&directory)),
                }
            }
        }
    }

    /// Gives up a run's directories. Each goes, at [`Self::remove_released`], only if its owner file has the run's token.
    pub fn release(&mut self, id: RunId) {
        for (lane, mut held) in self.held.extract_if(.., |_, held| held.has(id)).collect::<Vec<_>>() {
            let is_ours = held.holders[0].id == id && held.is_ours();
            held.holders.retain(|holder| holder.id != id);
            if held.holders.is_empty() {
                self.released.extend(is_ours.then_some((lane, held)));
                continue;
            }
            if is_ours {
                held.name_first_holder(held.token_sha256.clone());
            }
            self.held.insert(lane, held);
        }
    }

    pub fn remove_released(&mut self) {
        for Held { directory, .. } in std::mem::take(&mut self.released).into_values() {
            log_failure(&directory, self.bin.discard(&directory));
        }
    }

    /// Touches the heartbeats that are due, and puts back what a cache cleaner has removed.
    pub fn tend(&mut self, now: u64) {
        self.bin.empty_in_background();
        if !self.held.is_empty()
            && let Err(error) = self.claim_root()
        {
            return tracing::warn!("{error:#}");
        }
        for held in self.held.values_mut() {
            let directory = &held.directory;
            let Ok(found) = fs::symlink_metadata(directory) else {
                tracing::warn!("{} was removed while held; putting it back", directory.display());
                log_failure(directory, create(directory, &held.holders[0].owner));
                held.token_sha256.clone_from(&held.holders[0].token_sha256);
                continue;
            };
            if found.mode() & 0o777 == OWN_MODE && !directory.join("owner").exists() {
                log_failure(directory, fs::write(directory.join("owner"), &held.holders[0].owner));
                held.token_sha256.clone_from(&held.holders[0].token_sha256);
            }
            if now >= held.beat_at && held.is_ours() {
                held.beat_at = now + HEARTBEAT_MS - 500;
                log_failure(directory, touch(directory));
            }
        }
    }

    /// A directory of the run's that is now someone else's, as after a purge of the root.
    pub fn lost_by(&self, id: RunId) -> Option<&Path> {
        let mut own = self.held.values().filter(|held| held.has(id));
        own.find(|held| !held.is_ours()).map(|held| held.directory.as_path())
    }

    /// The locks under the root that this agent does not hold.
    pub fn foreign(&mut self) -> Vec<Foreign> {
        self.remove_released();
        let is_own =
            |directory: &PathBuf| self.held.values().any(|held| held.directory == *directory && held.is_ours());
        self.list().into_iter().filter(|directory| !is_own(directory)).filter_map(|d| Foreign::read(d, None)).collect()
    }

    /// Removes a foreign lock, unless it has changed since it was read.
    pub fn evict(&mut self, lock: &Foreign) -> Result<()> {
        self.claim_root()?;
        if lock.read_again().as_ref() != Some(lock) {
            bail!("{} changed while it was being examined", lock.directory.display());
        }
        // In one step, so that a script's new lock is never mistaken for the old one.
        let tombstone = self.root.join(format!(".removed-{}", RunId::random()));
        fs::rename(&lock.directory, &tombstone)
            .with_context(|| format!("cannot remove {}", lock.directory.display()))?;
        log_failure(&tombstone, fs::remove_dir_all(&tombstone).or_else(|_| fs::remove_file(&tombstone)));
        Ok(())
    }

    fn take_one(&mut self, now: u64, id: RunId, run: &JournalRun, resource: &Resource) -> Result<(), Refused> {
        // An inherited target has no directory.
        if resource.kind() == Kind::Target {
            return Ok(());
        }
        let holder = Holder::new(now, id, run, resource);
        if let Some(held) = self.held.get_mut(&resource.lane()) {
            held.holders.push(holder);
            return Ok(());
        }
        let directory = self.root.join(names::directory(resource));
        let beat_at = match self.released.remove(&resource.lane()) {
            Some(last) if last.directory == directory && files::pass_on(&directory, &holder.owner).is_ok() => {
                last.beat_at
            }
            last => {
                last.iter().for_each(|last| log_failure(&last.directory, self.bin.discard(&last.directory)));
                self.make(&directory, resource, &holder.owner)?;
                now + HEARTBEAT_MS
            }
        };
        let held = Held::new(directory, &holder, beat_at);
        self.held.insert(resource.lane(), Held { holders: vec![holder], ..held });
        Ok(())
    }

    fn make(&mut self, directory: &Path, resource: &Resource, owner: &str) -> Result<(), Refused> {
        self.claim_root().map_err(Refused::Failed)?;
        while let Err(error) = create(directory, owner) {
            if error.kind() != ErrorKind::AlreadyExists {
                let context = format!("cannot make the lock {}", directory.display());
                return Err(Refused::Failed(anyhow::Error::new(error).context(context)));
            }
            if let Some(lock) = Foreign::read(directory.to_owned(), Some(resource.clone())) {
                return Err(Refused::Foreign(Box::new(lock)));
            }
        }
        Ok(())
    }

    /// Makes the root if need be, and takes its kernel lock unless this agent has it.
    fn claim_root(&mut self) -> Result<()> {
        let inode = |found: fs::Metadata| (found.dev(), found.ino());
        let claimed = self.guard.as_ref().and_then(|guard| guard.metadata().ok()).map(inode);
        if claimed.is_some() && claimed == fs::metadata(&self.root).ok().map(inode) {
            return Ok(());
        }
        let opened = fs::create_dir_all(&self.root)
            .and_then(|()| Ok(rustix::fs::access(&self.root, Access::WRITE_OK)?))
            .and_then(|()| File::open(&self.root));
        let root = self.root.display();
        let guard = opened.with_context(|| format!("cannot write to the lock root {root}; set ONELANE_LOCK_ROOT"))?;
        match guard.try_lock() {
            Err(fs::TryLockError::WouldBlock) => bail!(RootTaken(self.root.clone())),
            locked => locked.with_context(|| format!("cannot lock the lock root {root}"))?,
        }
        self.guard = Some(guard);
        Ok(())
    }

    fn list(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        let mut locks: Vec<_> =
            entries.map(|entry| entry.path()).filter(|p| p.extension() == Some("lock".as_ref())).collect();
        locks.sort();
        locks
    }
}

impl Held {
    fn new(directory: PathBuf, first: &Holder, beat_at: u64) -> Self {
        Self { directory, holders: Vec::new(), token_sha256: first.token_sha256.clone(), beat_at }
    }

    fn has(&self, id: RunId) -> bool {
        self.holders.iter().any(|holder| holder.id == id)
    }

    fn is_ours(&self) -> bool {
        Owner::read(&self.directory).is_some_and(|owner| owner.token_sha256 == self.token_sha256)
    }

    /// Rewrites an owner file of ours that has the token `found`, if that is not the first holder's.
    fn name_first_holder(&mut self, found: String) {
        let first = &self.holders[0];
        let written = if found == first.token_sha256 { Ok(()) } else { replace_owner(&self.directory, &first.owner) };
        self.token_sha256 = if written.is_ok() { first.token_sha256.clone() } else { found };
        log_failure(&self.directory, written);
    }
}

impl Holder {
    fn new(now: u64, id: RunId, run: &JournalRun, resource: &Resource) -> Self {
        Self { id, token_sha256: sha256(&run.token), owner: Owner::render(run, resource, now) }
    }
}
