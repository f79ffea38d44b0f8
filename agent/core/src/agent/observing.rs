//! Calls in observe mode, which hold nothing and wait for nobody, but record whom they would have waited for.

use super::Agent;
use crate::run::Run;
use crate::{ConnectionId, Effect};
use onelane_model::agent::{Process, RunUpdate, Supervision};
use onelane_model::{Decision, Event, Grant, Request, Token};

impl Agent {
    /// Follows an observed call for as long as `process` lasts, which is about to execute the tool.
    pub(super) fn observe(&mut self, connection: ConnectionId, request: Request, process: Process, token: Token) {
        let id = request.id;
        let granted = Event::Granted(Grant::default());
        let answer = RunUpdate::Decision(Decision::new(self.now, granted.clone()));
        self.effects.push(Effect::ToWrapper(connection, answer));

        self.queue.request(self.now, request.clone(), true);
        let collisions = self.queue.would_wait_for(self.now, id);
        // The tool runs even while the queue is paused.
        if self.queue.start(self.now, id).is_none() {
            self.queue.adopt(self.now, request.clone(), Grant::default());
        }
        let supervision = Supervision { parent: Some(process), ..Supervision::default() };
        self.runs.insert(self.holder_without_wrapper(request, supervision, token));
        if !collisions.is_empty() {
            self.record(id, Event::Collided(collisions));
        }
        self.record(id, granted);
        if let Some(scope) = self.runs.scope_of(id).map(Run::id) {
            self.queue.keep_observed(self.now, scope, id);
        }
        self.watch_closely(id);
    }
}
