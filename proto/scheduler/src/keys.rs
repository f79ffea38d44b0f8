//! The keys that a queue's records are stored under. Released versions have stored them, so their text never changes.

use onelane_model::text::{digest, fold};
use onelane_model::{NodeName, Resource, RunId};

pub const DIRT_PREFIX: &str = "dirty/";
pub const DRAIN_PREFIX: &str = "drain/";
pub const FREEZE_PREFIX: &str = "freeze/";
pub const PRODUCT_WRITE_PREFIX: &str = "written/";
pub const SEQUENCE_PREFIX: &str = "sequence/";

pub fn run(id: RunId) -> String {
    format!("run/{id}")
}

pub fn once(work_digest: &str) -> String {
    format!("once/{work_digest}")
}

pub fn forward(resource: &Resource, group: &str) -> String {
    format!("forward/{}", digest([resource.lane().as_str(), group]))
}

pub fn publication(target: &Resource, run: RunId) -> String {
    format!("publication/{}/{run}", digest([target.lane()]))
}

pub fn unpublished(target: &Resource, run: RunId) -> String {
    format!("unpublished/{}/{run}", digest([target.lane()]))
}

pub fn arrival(command_digest: &str, trigger: &str) -> String {
    format!("arrival/{command_digest}/{trigger}")
}

pub fn second_arrival(command_digest: &str) -> String {
    format!("arrival/{command_digest}/twice")
}

pub fn sequence(target: &Resource) -> String {
    [SEQUENCE_PREFIX, target.identity()].concat()
}

pub fn dirt(resource: &Resource) -> String {
    format!("{DIRT_PREFIX}{}", digest([resource.lane()]))
}

pub fn product_write(path: &Resource, job_key: Option<&str>) -> String {
    format!("{PRODUCT_WRITE_PREFIX}{}", digest([path.identity(), job_key.unwrap_or_default()]))
}

pub fn success(id: RunId) -> String {
    format!("success/{id}")
}

pub fn freeze(glob: &str) -> String {
    format!("{FREEZE_PREFIX}{}", fold(glob))
}

pub fn drain(node: &NodeName) -> String {
    format!("{DRAIN_PREFIX}{node}")
}
