//! An OTLP collector that keeps what it is sent. One port serves gRPC and HTTP.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::HeaderMap;
use onelane_tests::{Node, eventually_some};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value::Value};
use opentelemetry_proto::tonic::trace::v1 as otlp;
use prost::Message;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use tokio::runtime::Runtime;
use tonic::transport::{Server, ServerTlsConfig, server::TcpIncoming};

pub const PROTOCOLS: [&str; 2] = ["grpc", "http/protobuf"];

pub struct Collector {
    pub address: SocketAddr,
    scheme: &'static str,
    store: Store,
    _runtime: Runtime,
}

/// A span, and how it arrived.
#[derive(Clone, Debug)]
pub struct Span {
    pub otlp: otlp::Span,
    pub resource: Vec<KeyValue>,
    pub headers: HeaderMap,
}

#[derive(Clone, Default)]
struct Store(Arc<Mutex<Vec<Span>>>);

impl Collector {
    pub fn start() -> Self {
        Self::with(None)
    }

    pub fn with(tls: Option<ServerTlsConfig>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let (store, scheme) = (Store::default(), if tls.is_some() { "https" } else { "http" });
        let incoming = runtime.block_on(async { TcpIncoming::bind(([127, 0, 0, 1], 0).into()) }).unwrap();
        let address = incoming.local_addr().unwrap();
        let post = async |State(store): State<Store>, headers: HeaderMap, body: Bytes| {
            store.keep(ExportTraceServiceRequest::decode(body).unwrap(), headers);
        };
        let http = axum::Router::new().route("/v1/traces", axum::routing::post(post)).with_state(store.clone());
        let routes = tonic::service::Routes::from(http).add_service(TraceServiceServer::new(store.clone()));
        let server = tls.into_iter().fold(Server::builder(), |server, tls| server.tls_config(tls).unwrap());
        runtime.spawn(server.accept_http1(true).add_routes(routes).serve_with_incoming(incoming));
        Self { address, scheme, store, _runtime: runtime }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// Makes a node export here.
    pub fn watch(&self, node: Node, protocol: &str) -> Node {
        node.env("OTEL_EXPORTER_OTLP_ENDPOINT", self.url()).env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    }

    pub fn spans(&self) -> Vec<Span> {
        self.store.0.lock().unwrap().clone()
    }

    /// Waits for a span with this name and these attributes.
    #[track_caller]
    pub fn wait_for(&self, name: &str, attributes: &[(&str, &str)]) -> Span {
        let wanted =
            |span: &&Span| span.otlp.name == name && attributes.iter().all(|(key, value)| span.get(key) == *value);
        let what = format!("{name} arrives with {attributes:?}");
        eventually_some(&what, || self.store.0.lock().unwrap().iter().find(wanted).cloned())
    }

    /// Waits for a span of the run labelled `job`.
    #[track_caller]
    pub fn span_of(&self, job: &str, name: &str) -> Span {
        self.wait_for(name, &[("cicd.pipeline.task.name", job)])
    }
}

impl Span {
    /// An attribute of the span or its resource, as text; empty if there is none.
    pub fn get(&self, key: &str) -> String {
        let found = self.otlp.attributes.iter().chain(&self.resource).find(|attribute| attribute.key == key);
        found.and_then(|attribute| attribute.value.as_ref()).map(text).unwrap_or_default()
    }

    pub fn links_to(&self, other: &Self) -> bool {
        self.otlp
            .links
            .iter()
            .any(|link| (&link.trace_id, &link.span_id) == (&other.otlp.trace_id, &other.otlp.span_id))
    }
}

impl Store {
    fn keep(&self, request: ExportTraceServiceRequest, headers: HeaderMap) {
        for group in request.resource_spans {
            let resource = group.resource.unwrap_or_default().attributes;
            let spans = group.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.0.lock().unwrap().extend(spans.map(|otlp| Span {
                otlp,
                resource: resource.clone(),
                headers: headers.clone(),
            }));
        }
    }
}

#[tonic::async_trait]
impl TraceService for Store {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportTraceServiceResponse>> {
        let (metadata, _, request) = request.into_parts();
        self.keep(request, metadata.into_headers());
        Ok(ExportTraceServiceResponse::default().into())
    }
}

fn text(value: &AnyValue) -> String {
    match &value.value {
        Some(Value::StringValue(text)) => text.clone(),
        Some(Value::IntValue(number)) => number.to_string(),
        Some(Value::ArrayValue(list)) => list.values.iter().map(text).collect::<Vec<_>>().join(","),
        other => format!("{other:?}"),
    }
}
