//! Coordinators and their etcd, ready for nodes.

use crate::{Coordinator, Etcd, Node, Proxy, eventually_some};

pub struct Fleet {
    pub coordinators: Vec<Coordinator>,
    pub etcd: Etcd,
}

impl Fleet {
    /// One coordinator on one etcd member.
    pub fn start() -> Self {
        Self::with(1, 1, "")
    }

    /// That many coordinators and etcd members, each coordinator with `config`.
    pub fn with(coordinators: usize, members: usize, config: &str) -> Self {
        Self::on(Etcd::start(members), coordinators, |coordinator| coordinator.config(config))
    }

    /// That many coordinators on `etcd`, each as `set_up` leaves it. Returns once one leads.
    pub fn on(etcd: Etcd, coordinators: usize, mut set_up: impl FnMut(Coordinator) -> Coordinator) -> Self {
        let coordinators = (0..coordinators).map(|_| set_up(Coordinator::new().etcd(&etcd.urls()))).collect();
        let mut fleet = Self { coordinators, etcd };
        fleet.coordinators.iter_mut().for_each(Coordinator::restart);
        fleet.coordinators.iter().for_each(Coordinator::wait_until_ready);
        fleet.leader();
        fleet
    }

    /// Every coordinator's URL, for `ONELANE_COORDINATOR`.
    pub fn urls(&self) -> String {
        self.coordinators.iter().map(Coordinator::url).collect::<Vec<_>>().join(",")
    }

    /// A new node that knows every coordinator.
    pub fn node(&self, name: &str) -> Node {
        Node::named(name).env("ONELANE_COORDINATOR", self.urls())
    }

    /// A new node that reaches each coordinator through a link of its own.
    pub fn node_behind_proxies(&self, name: &str) -> (Node, Vec<Proxy>) {
        let links: Vec<_> = self.coordinators.iter().map(|coordinator| Proxy::to(&coordinator.address())).collect();
        let urls = links.iter().map(Proxy::url).collect::<Vec<_>>().join(",");
        (Node::named(name).env("ONELANE_COORDINATOR", urls), links)
    }

    /// Waits until a coordinator leads, and returns its index. While one is
    /// paused, use another's [`Coordinator::wait_until_leader`].
    #[track_caller]
    pub fn leader(&self) -> usize {
        eventually_some("a coordinator leads", || self.coordinators.iter().position(Coordinator::is_leader))
    }
}
