//! The agent's work on its own machine: the journal, lock directories and processes.

use crate::processes::{Ancestor, Observation, Vitals, Watch};
use onelane_model::agent::{Process, Supervision};
use onelane_model::records::JournalChange;
use onelane_model::{Request, Resource, RunId, Token};
use std::fmt;

#[derive(Debug)]
pub enum Task {
    /// Append one batch to the journal, whole or not at all. Changes that fail are kept, and go with the next batch.
    /// It is answered with [`TaskResult::Stored`].
    Store {
        changes: Vec<JournalChange>,
        /// The changes matter after a power cut, so they must reach the disk itself before long.
        needs_sync: bool,
    },

    /// Make a run's lock directories, all or none. It is answered with [`TaskResult::LocksTaken`].
    TakeLocks(Box<LockClaim>),
    /// Take up the directories of a run that is already running.
    AdoptLocks(Box<LockClaim>),
    /// Make these the directories of a holder, which gives up any that are left out. A scope shares those of its runs.
    KeepLocks(Box<LockClaim>),
    ReleaseLocks(RunId),
    /// Remove the directories that have one of these tokens, but no holder among the adopted runs.
    SweepLocks(Vec<Token>),
    /// Renew heartbeats, and put back what has been removed. It is answered with [`TaskResult::LostLocks`].
    TendLocks,
    /// Read again the foreign locks that are known. It is answered with [`TaskResult::ForeignLocks`].
    RecheckForeignLocks,
    /// The same, and look over the whole lock root for more.
    FindForeignLocks,
    /// Remove a foreign lock, unless it has changed. It is answered with [`TaskResult::Evicted`].
    EvictLock {
        lock: RunId,
        version: String,
    },

    /// See [`Vitals::of`]. Where a wrapper is gone, its exit file gives the exit.
    /// It is answered with [`TaskResult::Probed`].
    Probe(Vec<Probe>),
    /// See [`crate::processes::Watcher::look`]. It is answered with [`TaskResult::Looked`].
    Look(Vec<Watch>),
    /// See [`crate::processes::trace_ancestry`]. It is answered with [`TaskResult::Traced`].
    TraceAncestry {
        run: RunId,
        wrapper: Process,
    },
    /// Unlink a run's permit. It is answered with [`TaskResult::PermitRevoked`].
    RevokePermit(RunId),
    /// Delete a finished run's marker, exit file and permit.
    RemoveRunFiles(RunId),
}

#[derive(Debug)]
pub enum TaskResult {
    /// It answers each task that has no result of its own.
    Done,
    Stored(Result<(), IoFailure>),
    LocksTaken {
        run: RunId,
        result: Result<(), LockRefusal>,
    },
    LostLocks(Vec<LostLock>),
    /// Every foreign lock that is now known.
    ForeignLocks(Vec<ForeignLock>),
    Evicted {
        lock: RunId,
        result: Result<(), IoFailure>,
    },
    Probed(Vec<(RunId, Vitals)>),
    Looked(Vec<Observation>),
    Traced {
        run: RunId,
        ancestry: Vec<Ancestor>,
    },
    /// If the permit was there to unlink, the wrapper has not used its grant and now never will.
    PermitRevoked {
        run: RunId,
        was_there: bool,
    },
}

/// What went wrong with a file, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IoFailure(pub String);

/// A run's lock directories, and what their owner files are to say.
#[derive(Clone, Debug)]
pub struct LockClaim {
    pub request: Request,
    pub token: Token,
    /// The process whose death shows that the run is over: its command, a hold's `--pid`, or a job's process.
    pub process: Option<Process>,
    /// All who may write under its locks are processes of its command.
    pub is_only_writer: bool,
    pub since_ms: u64,
    /// No target is among them.
    pub resources: Vec<Resource>,
}

#[derive(Debug)]
pub enum LockRefusal {
    Foreign(Box<ForeignLock>),
    Failed(IoFailure),
}

/// A lock directory that this agent did not make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignLock {
    /// The lock as a run, so that the queue can name it as a blocker. Its id stays the same while the lock lasts.
    pub request: Request,
    /// Where the lock is, and what it says of its owner.
    pub note: String,
    /// It differs between two readings unless nothing happened in between.
    pub version: String,
}

/// A directory of a run's that is now someone else's, as after a purge of the lock root.
#[derive(Clone, Debug)]
pub struct LostLock {
    pub run: RunId,
    pub directory: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Probe {
    pub run: RunId,
    pub supervision: Supervision,
}

impl fmt::Display for IoFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
