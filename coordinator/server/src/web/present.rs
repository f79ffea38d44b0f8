//! What this coordinator knows of the present, which may be part of it or nothing.

use super::parts::notice;
use crate::view::{Role, View};
use maud::{Markup, html};
use onelane_proto::StatusResponse;
use std::time::Duration;

/// History needs no etcd, and during an outage is wanted more than ever.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Present {
    /// Empty if the sight is [`Sight::Blind`].
    pub status: StatusResponse,
    pub sight: Sight,
}

#[derive(PartialEq)]
pub enum Sight {
    Whole,
    /// A standby sees what etcd holds, and hears from no node.
    Targets,
    /// With the cause.
    Blind(String),
}

impl Present {
    pub async fn look(view: &View) -> Self {
        let blind = |cause| Self { status: StatusResponse::default(), sight: Sight::Blind(cause) };
        match tokio::time::timeout(PATIENCE, view.status()).await {
            Ok(Ok(status)) if view.role() == Role::Leader => Self { status, sight: Sight::Whole },
            Ok(Ok(status)) => Self { status, sight: Sight::Targets },
            Ok(Err(error)) => blind(error.to_string()),
            Err(_) => blind("etcd does not answer".into()),
        }
    }

    pub fn is_blind(&self) -> bool {
        matches!(self.sight, Sight::Blind(_))
    }

    /// Says what is missing, so that an empty page is not taken for a quiet fleet.
    pub fn caveat(&self) -> Markup {
        match &self.sight {
            Sight::Whole => html! {},
            Sight::Targets => html! { ul.attention { (notice("gave", "standby", html! {
                "This coordinator is not serving as the leader. It shows history, freezes and the runs on targets. "
                "Nodes, their local runs and whether a holder is lost are on the leader's dashboard."
            })) } },
            Sight::Blind(cause) => html! { ul.attention { (notice("bad", "outage", html! {
                "Live runs are unknown, and only history is shown: " (cause)
            })) } },
        }
    }
}
