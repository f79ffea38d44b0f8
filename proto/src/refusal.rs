//! Refusals, and the gRPC statuses that carry them.

use tonic::Status;

/// Why an action was not carried out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Invalid(String),
    NotFound(String),
    NotNow(String),
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Invalid(cause) => Self::invalid_argument(cause),
            Refusal::NotFound(cause) => Self::not_found(cause),
            Refusal::NotNow(cause) => Self::failed_precondition(cause),
        }
    }
}
