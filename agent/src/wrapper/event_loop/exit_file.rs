//! The file that tells the next agent how the command exited.

use super::Wrapper;
use onelane_model::agent::StoppedFor;
use onelane_proto::v1;
use prost::Message;
use std::fs::File;
use std::io::Write;
use std::{fs, io};

impl Wrapper {
    /// Writes the command's exit status to a file, because no agent has stored it. The next agent reads the file.
    /// Without it, a successful `--once` run would be recorded as cancelled, and its duplicate would run.
    pub(super) fn write_exit_file(&mut self) {
        if let Err(error) = self.try_to_write_exit_file() {
            let path = self.settings.exit_file(self.story.request.id);
            self.display.say(format!("cannot write {}: {error}; the run will count as cancelled", path.display()));
        }
    }

    pub(super) fn try_to_write_exit_file(&mut self) -> io::Result<()> {
        let Some(mut exited) = self.exited.clone() else { return Ok(()) };
        if self.has_exit_file {
            return Ok(());
        }
        // A full disk may have kept the stop out of the journal, and the next agent must not miss that there was one.
        if self.story.stop_cause().is_some() && exited.stopped_for.is_none() {
            exited.stopped_for = Some(StoppedFor::Signal);
        }
        let mut file = File::create(self.settings.exit_file(self.story.request.id))?;
        file.write_all(&v1::Exited::from(exited).encode_length_delimited_to_vec())?;
        file.sync_all()?;
        self.has_exit_file = true;
        Ok(())
    }

    /// A wrapper that was suspended can write its exit file after the agent has cleared the run's files away.
    pub(super) fn remove_late_exit_file(&self) {
        let id = self.story.request.id;
        if self.has_exit_file && !self.settings.marker(id).exists() {
            let _ = fs::remove_file(self.settings.exit_file(id));
        }
    }
}
