//! Opening a connection to one host.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use hyper::client::conn::{http1, http2};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{Connection as _, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt as _;
use tokio::time::timeout;
use tower_service::Service as _;

use super::Connection;

const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);
const KEEP_ALIVE_PROBES: u32 = 3;
/// How long sent bytes may go unacknowledged.
#[cfg(target_os = "linux")]
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) type BoxError = Box<dyn Error + Send + Sync>;

#[derive(Clone)]
pub(super) struct Connector {
    uri: Uri,
    streams: HttpsConnector<HttpConnector>,
    /// For looking the host up, connecting and the TLS handshake together.
    limit: Duration,
}

impl Connector {
    pub(super) fn new(uri: &Uri, limit: Duration) -> Result<Self, rustls::Error> {
        let streams = HttpsConnectorBuilder::new()
            .with_tls_config(tls(uri)?)
            .https_or_http()
            .enable_all_versions()
            .wrap_connector(tcp(limit));
        Ok(Self {
            uri: uri.clone(),
            streams,
            limit,
        })
    }

    /// A task of its own drives the connection, and its errors reach the requests that it carries.
    pub(super) async fn connect(mut self) -> Result<Connection, BoxError> {
        let stream = timeout(self.limit, self.streams.call(self.uri)).await;
        let stream =
            stream.map_err(|_| format!("connect_timeout of {:?} passed", self.limit))??;
        if stream.connected().is_negotiated_h2() {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            let (mut sender, io) = builder.timer(TokioTimer::new()).handshake(stream).await?;
            tokio::spawn(io);
            sender.ready().await?;
            Ok(Connection::Http2(sender))
        } else {
            let (mut sender, io) = http1::handshake(stream).await?;
            tokio::spawn(io);
            sender.ready().await?;
            Ok(Connection::Http1(sender))
        }
    }
}

fn tls(uri: &Uri) -> Result<ClientConfig, rustls::Error> {
    let provider = CryptoProvider::get_default().cloned();
    let provider = provider.unwrap_or_else(|| Arc::new(aws_lc_rs::default_provider()));
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    // Loading the system's certificates is slow, and fails where there are none.
    let config = if uri.scheme() == Some(&Scheme::HTTP) {
        config.with_root_certificates(RootCertStore::empty())
    } else {
        config.with_platform_verifier()?
    };
    Ok(config.with_no_client_auth())
}

fn tcp(limit: Duration) -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // The host's addresses share this time, so that a dead one leaves some for the next.
    tcp.set_connect_timeout(Some(limit));
    tcp.set_keepalive(Some(KEEP_ALIVE_INTERVAL));
    tcp.set_keepalive_interval(Some(KEEP_ALIVE_INTERVAL));
    tcp.set_keepalive_retries(Some(KEEP_ALIVE_PROBES));
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(DELIVERY_TIMEOUT));
    tcp
}
