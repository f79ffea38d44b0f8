//! What a release run does in the middle of its work: `onelane protect`, an upload, and `onelane published`.

use super::Mac;
use super::calls::Purpose;
use crate::tally::Sighting;
use crate::world::{World, trace};
use onelane_agent_core::Call;
use onelane_model::RunId;
use onelane_model::records::Record;

impl Mac {
    /// A release run calls `protect`, and will upload if that passes.
    pub fn begin_upload(&mut self, world: &mut World) {
        let mut runs = self.live_runs();
        runs.retain(|&run| world.referee.can_upload(run));
        if let Some(run) = world.rng.choice(runs) {
            self.call(Call::Protect(run), Purpose::ProtectUpload(run));
        }
    }

    pub(super) fn upload(&mut self, world: &mut World, run: RunId) {
        world.referee.check_passed(run, false, true);
        self.host.report_processes(world);
        if !world.referee.can_upload(run) {
            return;
        }
        trace!(world, "mac-{} {run} uploads", self.index());
        world.count(Sighting::Uploaded);
        world.referee.uploaded(run);
        if world.rng.bool() {
            world.referee.published_called(run);
            self.call(Call::Published(run), Purpose::Published(run));
        }
    }

    /// The runs with no target that this Mac's own ledger has in doubt.
    pub fn doubts(&self) -> Vec<RunId> {
        let mut doubts = Vec::new();
        for record in self.host.home.journal.read().queue.values() {
            if let Record::Publication(entry) = record
                && entry.is_open_doubt()
            {
                doubts.push(entry.run_id);
            }
        }
        doubts
    }
}
