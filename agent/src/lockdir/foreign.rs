//! A lock directory that this agent did not make.

use super::{Owner, names};
use onelane_proto::clock::to_unix_ms;
use onelane_proto::kinds::Kind;
use onelane_proto::text::digest;
use onelane_proto::{Request, Resource, RunId};
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// The lock as it was at one moment. Two readings are equal only if nothing happened in between.
#[derive(Clone, Debug, PartialEq)]
pub struct Foreign {
    pub directory: PathBuf,
    pub resource: Resource,
    /// A directory without one is held all the same.
    pub owner: Option<Owner>,
    pub uid: u32,
    pub since_ms: u64,
    /// The last sign of life: the heartbeat, or with none, the lock's making.
    pub heartbeat_ms: u64,
    inode: u64,
}

impl Foreign {
    /// `None` if the lock is gone. `resource` is what it keeps a run from, if that is known.
    pub fn read(directory: PathBuf, resource: Option<Resource>) -> Option<Self> {
        let found = match fs::symlink_metadata(&directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            found => found.ok(),
        };
        let modified = |found: Option<fs::Metadata>| found?.modified().ok().map(to_unix_ms);
        let file_time = |name| modified(fs::metadata(directory.join(name)).ok());
        let since_ms = file_time("owner").or(modified(found.clone())).unwrap_or(u64::MAX);
        let owner = Owner::read(&directory);
        let named = owner.as_ref().and_then(|owner| owner.resource.clone());
        let named = named.filter(|named| directory.ends_with(names::directory(named)));
        let mut resource = resource.or(named).or_else(|| names::key(&directory))?;
        // Nothing says that an unknown holder only reads.
        if resource.is_path() {
            resource.set_kind(Kind::Path);
        }
        Some(Self {
            resource,
            owner,
            uid: found.as_ref().map_or(0, MetadataExt::uid),
            since_ms,
            heartbeat_ms: file_time("heartbeat").unwrap_or(since_ms),
            inode: found.as_ref().map_or(0, MetadataExt::ino),
            directory,
        })
    }

    pub fn read_again(&self) -> Option<Self> {
        Self::read(self.directory.clone(), Some(self.resource.clone()))
    }

    /// The lock as a run, so that the queue can name it as a blocker. Its id stays the same while it lasts.
    pub fn as_request(&self, node: &str) -> Request {
        let bits = u128::from_str_radix(&digest([node, &self.resource.lane()]), 16).unwrap_or(1);
        let owner = self.owner.clone().unwrap_or_default();
        Request {
            run_id: RunId::from_u128(bits).to_string(),
            claims: vec![self.resource.clone().into()],
            program: if owner.run_id.is_empty() {
                "a script".into()
            } else {
                format!("forgotten run {}", owner.run_id)
            },
            job: Some(owner.job),
            node: node.to_owned(),
            created_at_ms: self.since_ms,
            ..Request::default()
        }
    }

    pub fn note(&self) -> String {
        let whose = match self.owner.as_ref().map(|owner| owner.process) {
            None => "has no owner file".to_owned(),
            Some(None) => "names no pid".to_owned(),
            Some(Some(process)) => format!("names pid {}", process.pid),
        };
        format!("{} {whose}", self.directory.display())
    }
}
