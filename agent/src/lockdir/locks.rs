//! The lock directories that this agent holds.

use super::files::{self, OWN_MODE, log_failure};
use super::foreign::Foreign;
use super::names;
use super::owner::Owner;
use super::root::Root;
use anyhow::Result;
use onelane_agent_core::{LockClaim, LostLock};
use onelane_model::{Resource, RunId, Token};
use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Directories are tended once a second, so each heartbeat is touched at least every 15 seconds.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(14);

pub struct Locks {
    root: Root,
    boot_id: String,
    /// The directories by their resources' lanes. Readers, nested runs and their scope share one.
    held: BTreeMap<String, Held>,
    /// Directories that no run holds, but that are still there. The next holder takes such a one over. They have just
    /// been released, or their removal has failed.
    released: BTreeMap<String, Held>,
}

struct Held {
    directory: PathBuf,
    holders: Vec<Holder>,
    /// What the owner file has: the first holder's, unless a full disk kept it from being rewritten.
    token_sha256: String,
    touch_at: Instant,
    has_failed_removal: bool,
}

struct Holder {
    id: RunId,
    token_sha256: String,
    /// The owner file that names it.
    owner: String,
}

pub enum Refused {
    Foreign(Box<Foreign>),
    Failed(anyhow::Error),
}

impl Locks {
    pub fn open(root: &Path, boot_id: &str) -> Result<Self> {
        Ok(Self { root: Root::open(root)?, boot_id: boot_id.into(), held: BTreeMap::new(), released: BTreeMap::new() })
    }

    /// Makes the directories for all of the claim's resources, or none.
    pub fn take(&mut self, claim: &LockClaim) -> Result<(), Refused> {
        for resource in &claim.resources {
            if let Err(refused) = self.take_one(claim, resource) {
                self.release(claim.request.id);
                return Err(refused);
            }
        }
        Ok(())
    }

    /// Takes up the directories of a run that is already running. Where someone else has one, it is theirs until they
    /// let go, and nothing can be done but wait.
    pub fn adopt(&mut self, claim: &LockClaim) {
        self.remove_released();
        for resource in &claim.resources {
            let directory = self.root.join(&names::directory(resource));
            let holder = self.holder(claim, resource);
            let held =
                self.held.entry(resource.lane()).or_insert_with(|| Held::new(directory, &holder, Instant::now()));
            // A run that outlived its journal has a new token, and its wrapper vouches for its id.
            match Owner::read(&held.directory).filter(|owner| owner.run_id == Some(holder.id)) {
                Some(owner) => {
                    held.holders.insert(0, holder);
                    held.name_first_holder(owner.token_sha256);
                }
                None => held.holders.push(holder),
            }
        }
    }

    /// Makes a holder's directories those of the claim. The queue has already given it the resources, so where someone
    /// else has a directory, the holder goes without.
    pub fn keep(&mut self, claim: &LockClaim) {
        let id = claim.request.id;
        let lanes: Vec<String> = claim.resources.iter().map(Resource::lane).collect();
        for (resource, lane) in claim.resources.iter().zip(&lanes) {
            if self.held.get(lane).is_some_and(|held| held.has(id)) {
                continue;
            }
            match self.take_one(claim, resource) {
                Ok(()) => {}
                Err(Refused::Foreign(_)) => tracing::warn!("{resource} is kept, but its lock has another owner"),
                Err(Refused::Failed(error)) => tracing::warn!("{error:#}"),
            }
        }
        self.release_where(id, |lane| !lanes.contains(lane));
    }

    /// Removes what a dead agent left half done: directories that it was making, and those with one of `tokens` that
    /// no run holds now.
    pub fn sweep(&mut self, tokens: &[Token]) {
        let tokens: Vec<String> = tokens.iter().map(Token::sha256).collect();
        for directory in self.root.list() {
            let owner = Owner::read(&directory).unwrap_or_default();
            let is_half_made = has_own_mode(&directory) && owner == Owner::default() && !tokens.is_empty();
            if !is_half_made && !tokens.contains(&owner.token_sha256) {
                continue;
            }
            match self.held.values_mut().find(|held| held.directory == directory) {
                Some(held) => held.name_first_holder(owner.token_sha256),
                None => log_failure(&directory, self.root.remove(&directory)),
            }
        }
    }

    /// Gives up a run's directories. Each goes, at [`Self::remove_released`], only if its owner file has the run's token.
    pub fn release(&mut self, id: RunId) {
        self.release_where(id, |_| true);
    }

    fn release_where(&mut self, id: RunId, is_given_up: impl Fn(&String) -> bool) {
        let own: Vec<(String, Held)> =
            self.held.extract_if(.., |lane, held| held.has(id) && is_given_up(lane)).collect();
        for (lane, mut held) in own {
            let is_named = held.holders[0].id == id && held.is_ours();
            held.holders.retain(|holder| holder.id != id);
            if held.holders.is_empty() {
                if is_named {
                    self.released.insert(lane, held);
                }
                continue;
            }
            if is_named {
                held.name_first_holder(held.token_sha256.clone());
            }
            self.held.insert(lane, held);
        }
    }

    /// Removes the directories that have just been released, and that no run has taken over.
    pub fn remove_released(&mut self) {
        self.remove_released_where(|held| !held.has_failed_removal);
    }

    /// Tries again the removals that have failed, and deletes what removals leave behind.
    pub fn clear_up(&mut self) {
        self.released.retain(|_, held| held.is_ours());
        self.remove_released_where(|_| true);
        self.root.delete_tombstones();
    }

    /// Touches the heartbeats that are due, and puts back what a cache cleaner has removed. Returns the directories
    /// that someone else has taken meanwhile.
    pub fn tend(&mut self) -> Vec<LostLock> {
        let claimed = if self.held.is_empty() { Ok(()) } else { self.root.claim() };
        if let Err(error) = &claimed {
            tracing::warn!("{error:#}");
        }
        let mut lost = Vec::new();
        for held in self.held.values_mut() {
            if claimed.is_ok() {
                held.put_back_if_removed();
            }
            if !held.is_ours() {
                let directory = held.directory.display().to_string();
                lost.extend(
                    held.holders.iter().map(|holder| LostLock { run: holder.id, directory: directory.clone() }),
                );
            } else if Instant::now() >= held.touch_at {
                held.touch_at = Instant::now() + HEARTBEAT_INTERVAL;
                log_failure(&held.directory, files::touch(&held.directory));
            }
        }
        lost
    }

    /// Those of `directories` that are not this agent's.
    pub fn only_others(&self, mut directories: Vec<PathBuf>) -> Vec<PathBuf> {
        let own: BTreeMap<&PathBuf, &Held> =
            self.held.values().chain(self.released.values()).map(|held| (&held.directory, held)).collect();
        directories.retain(|directory| own.get(directory).is_none_or(|held| !held.is_ours()));
        directories
    }

    /// The directories under the root that are not this agent's.
    pub fn list_others(&mut self) -> Vec<PathBuf> {
        self.remove_released();
        self.only_others(self.root.list())
    }

    pub(super) fn root(&mut self) -> &mut Root {
        &mut self.root
    }

    fn holder(&self, claim: &LockClaim, resource: &Resource) -> Holder {
        let owner = Owner::render(claim, resource, &self.boot_id);
        Holder { id: claim.request.id, token_sha256: claim.token.sha256(), owner }
    }

    fn take_one(&mut self, claim: &LockClaim, resource: &Resource) -> Result<(), Refused> {
        let holder = self.holder(claim, resource);
        let lane = resource.lane();
        if let Some(held) = self.held.get_mut(&lane) {
            held.holders.push(holder);
            return Ok(());
        }
        let directory = self.root.join(&names::directory(resource));
        let touch_at = match self.take_over(&lane, &directory, &holder) {
            Some(touch_at) => touch_at,
            None => {
                self.make(&directory, resource, &holder.owner)?;
                Instant::now() + HEARTBEAT_INTERVAL
            }
        };
        let mut held = Held::new(directory, &holder, touch_at);
        held.holders.push(holder);
        self.held.insert(lane, held);
        Ok(())
    }

    /// Hands a released directory to its next holder, and returns when its heartbeat is due.
    fn take_over(&mut self, lane: &str, directory: &Path, holder: &Holder) -> Option<Instant> {
        let last = self.released.remove(lane)?;
        if last.has_failed_removal && !last.is_ours() {
            return None;
        }
        if last.directory == directory && files::pass_on(directory, &holder.owner).is_ok() {
            return Some(last.touch_at);
        }
        log_failure(&last.directory, self.root.remove(&last.directory));
        None
    }

    fn make(&mut self, directory: &Path, resource: &Resource, owner: &str) -> Result<(), Refused> {
        self.root.claim().map_err(Refused::Failed)?;
        while let Err(error) = files::create(directory, owner) {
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

    fn remove_released_where(&mut self, is_due: impl Fn(&Held) -> bool) {
        for (lane, mut held) in std::mem::take(&mut self.released) {
            if is_due(&held) {
                match self.root.remove(&held.directory) {
                    Ok(()) => continue,
                    Err(error) if error.kind() == ErrorKind::NotFound => continue,
                    Err(_) if held.has_failed_removal => {}
                    Err(error) => tracing::warn!("cannot remove {} yet: {error}", held.directory.display()),
                }
                held.has_failed_removal = true;
            }
            self.released.insert(lane, held);
        }
    }
}

impl Held {
    fn new(directory: PathBuf, first: &Holder, touch_at: Instant) -> Self {
        let token_sha256 = first.token_sha256.clone();
        Self { directory, holders: Vec::new(), token_sha256, touch_at, has_failed_removal: false }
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
        let written =
            if found == first.token_sha256 { Ok(()) } else { files::replace_owner(&self.directory, &first.owner) };
        self.token_sha256 = if written.is_ok() { first.token_sha256.clone() } else { found };
        log_failure(&self.directory, written);
    }

    fn put_back_if_removed(&mut self) {
        let (directory, first) = (&self.directory, &self.holders[0]);
        if fs::symlink_metadata(directory).is_err() {
            tracing::warn!("{} was removed while held; putting it back", directory.display());
            log_failure(directory, files::create(directory, &first.owner));
        } else if has_own_mode(directory) && !directory.join("owner").exists() {
            log_failure(directory, fs::write(directory.join("owner"), &first.owner));
        } else {
            return;
        }
        self.token_sha256.clone_from(&first.token_sha256);
    }
}

fn has_own_mode(directory: &Path) -> bool {
    fs::symlink_metadata(directory).is_ok_and(|found| found.mode() & 0o777 == OWN_MODE)
}
