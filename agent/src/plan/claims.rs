//! The claims of a request as they are gathered, each with its reason.

use super::{handover, paths, simulators::Simulators, surroundings::Surroundings};
use crate::failure::usage;
use anyhow::Result;
use onelane_proto::{Claim, Resource, kinds::Kind, limits, text::one_line};
use std::path::{Path, PathBuf};

pub struct Claims {
    pub simulators: Simulators,
    list: Vec<(Claim, String)>,
    warnings: Vec<String>,
}

impl Claims {
    pub fn new(here: &Surroundings) -> Self {
        Self { simulators: Simulators::new(here), list: Vec::new(), warnings: Vec::new() }
    }

    /// Adds a claim. Of two for the same thing, the stronger stays.
    pub fn add(&mut self, claim: impl Into<Claim>, reason: &str) {
        let claim = claim.into();
        let strength = |claim: &Claim| (claim.name().kind() != Kind::Read, claim.needed());
        match self.list.iter_mut().find(|(known, _)| known.name().lane() == claim.name().lane()) {
            Some(entry) if strength(&claim) > strength(&entry.0) => *entry = (claim, reason.to_owned()),
            Some(_) => {}
            None => self.list.push((claim, reason.to_owned())),
        }
    }

    pub fn add_named(&mut self, kind: Kind, name: &str, reason: &str) -> Result<()> {
        self.add(Resource::named(kind, name).map_err(usage)?, reason);
        Ok(())
    }

    /// Adds an absolute path.
    ///
    /// A path with `{simulator}` in it is known only at the grant. The device
    /// keeps two such runs apart, and a read lock on the folder above keeps out
    /// any other writer.
    pub fn add_path(&mut self, kind: Kind, path: &Path, reason: &str) -> Result<()> {
        if self.has_simulator() && handover::names_simulator(path.as_os_str()) {
            let above: PathBuf = path.iter().take_while(|part| !handover::names_simulator(part)).collect();
            self.add(paths::resource(Kind::Read, &above)?, &format!("holds one path for each simulator: {reason}"));
        } else {
            self.add(paths::resource(kind, path)?, reason);
        }
        Ok(())
    }

    pub fn warn(&mut self, warning: impl AsRef<str>) {
        let warning = one_line(warning.as_ref());
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Whether the grant is sure to include a simulator.
    pub fn has_simulator(&self) -> bool {
        self.list.iter().any(|(claim, _)| claim.candidates().iter().all(|one| one.kind() == Kind::Simulator))
    }

    pub fn has_target(&self) -> bool {
        self.list.iter().any(|(claim, _)| claim.name().kind() == Kind::Target)
    }

    /// The claims, their reasons and the warnings.
    pub fn finish(mut self) -> (Vec<Claim>, Vec<String>, Vec<String>) {
        if self.list.len() > limits::CLAIMS {
            self.merge_simulators();
        }
        let (claims, reasons) = self.list.into_iter().unzip();
        (claims, reasons, self.warnings)
    }

    /// One name can match more devices than a request has room for, so they become one claim for all.
    fn merge_simulators(&mut self) {
        let is_device = |(claim, _): &(Claim, _)| claim.name().kind() == Kind::Simulator && claim.choices.is_empty();
        let Some(first) = self.list.iter().position(is_device) else { return };
        let devices = self.list.extract_if(.., |entry| is_device(entry));
        let choices: Vec<_> = devices.filter_map(|(claim, _)| claim.resource).collect();
        let resource = Resource::named(Kind::Simulator, &format!("{} devices", choices.len())).ok();
        let claim = Claim { resource, count: choices.len() as u32, choices, ..Claim::default() };
        self.list.insert(first, (claim, "every device that the run names".into()));
    }
}
