//! etcd: the only truth and the only consensus.

pub mod election;
mod log;
pub mod private;
pub mod store;

use crate::access::Access;
use anyhow::{Context, Result, anyhow};
use etcd_client::{Channel, Client, ConnectOptions};
use onelane_proto::dial::cause;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use tokio::runtime::Handle;

/// One member at a time, moving on when it fails. The client's own balancing
/// keeps a dead member in rotation, so that some calls would go on failing.
#[derive(Clone)]
pub struct Etcd {
    /// Empty for the private etcd.
    endpoints: Arc<[String]>,
    access: Access,
    /// Where the connection's own tasks run, whoever calls.
    runtime: Handle,
    current: Arc<Mutex<Current>>,
}

#[derive(Clone, Default)]
struct Current {
    failures: usize,
    client: Option<Client>,
}

impl Etcd {
    pub fn new(endpoints: &[String], access: Access, runtime: Handle) -> Self {
        Self { endpoints: endpoints.into(), access, runtime, current: Arc::default() }
    }

    pub fn is_private(&self) -> bool {
        self.endpoints.is_empty()
    }

    /// Makes one attempt. After an error, nobody knows whether a write happened.
    pub async fn call<T, F>(&self, patience: Duration, call: impl FnOnce(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let Current { failures, client } = self.lock().clone();
        let endpoint = self.endpoints.get(failures % self.endpoints.len().max(1));
        let attempt = async {
            let client = match client {
                Some(client) => client,
                None => self.runtime.spawn(self.clone().connect(endpoint.cloned(), failures)).await??,
            };
            call(client).await.map_err(plain)
        };
        let result = tokio::time::timeout(patience, attempt).await.unwrap_or_else(|_| Err(anyhow!("no answer")));
        let mut current = self.lock();
        if result.is_err() && current.failures == failures {
            *current = Current { failures: failures + 1, client: None };
        }
        result.with_context(|| endpoint.map_or("the private etcd".to_owned(), |url| format!("etcd at {url}")))
    }

    async fn connect(self, endpoint: Option<String>, failures: usize) -> Result<Client> {
        // A member that is cut off from its cluster must say so, not go quiet.
        let options = ConnectOptions::new().with_require_leader(true);
        let client = match endpoint {
            Some(url) => Client::connect([url], Some(self.access.etcd_options(options)?)).await,
            None => {
                let socket = tonic::transport::Endpoint::from_shared(format!("unix:{}", private::SOCKET))?;
                Client::from_channel(Channel::Tonic(socket.connect_lazy()), Some(options)).await
            }
        };
        let client = client.map_err(plain)?;
        let mut current = self.lock();
        if current.failures == failures {
            current.client = Some(client.clone());
        }
        Ok(client)
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn is_out_of_space(error: &anyhow::Error) -> bool {
    error.root_cause().to_string().contains("database space exceeded")
}

fn plain(error: etcd_client::Error) -> anyhow::Error {
    match error {
        etcd_client::Error::GRpcStatus(status) => anyhow!(cause(&status)),
        other => anyhow!(cause(&other)),
    }
}
