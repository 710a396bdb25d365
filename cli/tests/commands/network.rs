//! Reaching a provider over TLS, in either version of HTTP, and through a proxy.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::http::header::HOST;
use axum::http::{Request, Response, Version};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use serde_json::json;
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use crate::desk::{Desk, Ran, jobs};

/// No lookup finds it, so only a proxy can reach it.
const HIDDEN_HOST: &str = "models.invalid";

#[derive(Debug, PartialEq)]
struct Arrival {
    /// Which connection it came on, from zero.
    connection: usize,
    version: Version,
    target: String,
    host: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Quirk {
    None,
    /// It leaves every connection but the first waiting.
    OneConnection,
    /// It resets the requests on this many connections, for this reason.
    Resets(usize, h2::Reason),
}

/// A model that says "Hello." over TLS, with a certificate of its own making.
struct SecureModel {
    address: SocketAddr,
    certificate: String,
    arrivals: Arc<Mutex<Vec<Arrival>>>,
}

impl SecureModel {
    /// `protocol` is the one that it agrees to: `h2` or `http/1.1`.
    async fn start(protocol: &str) -> Self {
        Self::with(Quirk::None, protocol).await
    }

    async fn with(quirk: Quirk, protocol: &str) -> Self {
        let identity = new_identity();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let model = Self {
            address: listener.local_addr().unwrap(),
            certificate: identity.cert.pem(),
            arrivals: Arc::default(),
        };
        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.into()], identity.signing_key.into())
            .unwrap();
        config.alpn_protocols = vec![protocol.into()];
        let (acceptor, arrivals) = (TlsAcceptor::from(Arc::new(config)), model.arrivals.clone());
        tokio::spawn(async move {
            for connection in 0.. {
                let (stream, _) = listener.accept().await.unwrap();
                let reset = match quirk {
                    Quirk::Resets(connections, reason) if connection < connections => Some(reason),
                    _ => None,
                };
                let (acceptor, arrivals) = (acceptor.clone(), arrivals.clone());
                tokio::spawn(converse(stream, acceptor, connection, reset, arrivals));
                if quirk == Quirk::OneConnection {
                    pending::<()>().await;
                }
            }
        });
        model
    }
}

fn new_identity() -> CertifiedKey<KeyPair> {
    generate_simple_self_signed(["127.0.0.1".to_owned(), HIDDEN_HOST.to_owned()]).unwrap()
}

async fn converse(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    connection: usize,
    reset: Option<h2::Reason>,
    arrivals: Arc<Mutex<Vec<Arrival>>>,
) {
    let Ok(stream) = acceptor.accept(stream).await else {
        return;
    };
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    let service = service_fn(move |request: Request<Incoming>| {
        let host = request.headers().get(HOST);
        arrivals.lock().unwrap().push(Arrival {
            connection,
            version: request.version(),
            target: request.uri().to_string(),
            host: host.map(|host| host.to_str().unwrap().to_owned()),
        });
        async move {
            let body = axum::body::Body::new(request.into_body());
            axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let choice = json!({"delta": {"content": "Hello."}, "finish_reason": "stop"});
            let events = format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [choice]}));
            reset.map_or(Ok(Response::new(events)), |it| Err(h2::Error::from(it)))
        }
    });
    let io = TokioIo::new(stream);
    // The command may exit without a word.
    let _ = if is_http2 {
        let builder = http2::Builder::new(TokioExecutor::new());
        builder.serve_connection(io, service).await
    } else {
        http1::Builder::new().serve_connection(io, service).await
    };
}

/// A desk with one tier at `host`, whose command trusts only `certificate`.
fn desk(host: &str, certificate: &str, chain: &str) -> Desk {
    let desk = Desk::empty();
    let tier = "id = 't'\nprovider = 'openai-chat'\nmodel = 'claude-haiku-4-5'";
    let file =
        format!("[chain]\nretries = 0\n{chain}\n[[tier]]\n{tier}\nbase_url = 'https://{host}/v1'");
    desk.write("tierline.toml", file);
    desk.write("trusted.pem", certificate);
    desk
}

/// Runs turns one after another in one process, with this in its environment.
async fn batch(desk: &Desk, turns: usize, variables: &str) -> Ran {
    concurrent_batch(desk, turns, "1", variables).await
}

async fn concurrent_batch(desk: &Desk, turns: usize, concurrency: &str, variables: &str) -> Ran {
    let setup = format!("export SSL_CERT_FILE=trusted.pem {variables}");
    let mut command = desk.command_after(&setup, &["batch", "--concurrency", concurrency]);
    Ran::of(&mut command, &jobs(vec!["Hi"; turns])).await
}

#[tokio::test]
async fn one_secure_connection_serves_every_turn_in_either_version_of_http() {
    for protocol in ["http/1.1", "h2"] {
        let model = SecureModel::start(protocol).await;
        let host = model.address.to_string();
        // A loopback address is reached directly, whatever the proxy.
        let (proxy, _listener) = silent_listener().await;
        let dead_proxy = format!("HTTPS_PROXY=http://{proxy}");
        let ran = batch(&desk(&host, &model.certificate, ""), 3, &dead_proxy).await;
        assert_eq!(ran.code, 0, "{}", ran.stdout);
        assert_eq!(ran.stdout.matches("Hello.").count(), 3);

        let expected = || match protocol {
            "h2" => Arrival {
                connection: 0,
                version: Version::HTTP_2,
                target: format!("https://{host}/v1/chat/completions"),
                host: None,
            },
            _ => Arrival {
                connection: 0,
                version: Version::HTTP_11,
                target: "/v1/chat/completions".to_owned(),
                host: Some(host.clone()),
            },
        };
        let arrivals = model.arrivals.lock().unwrap();
        assert_eq!(*arrivals, [expected(), expected(), expected()]);
    }
}

#[tokio::test]
async fn a_request_that_cannot_connect_takes_a_connection_that_becomes_free() {
    for protocol in ["http/1.1", "h2"] {
        let model = SecureModel::with(Quirk::OneConnection, protocol).await;
        let desk = desk(&model.address.to_string(), &model.certificate, "");
        let ran = concurrent_batch(&desk, 16, "8", "").await;
        assert_eq!(ran.stdout.matches("Hello.").count(), 16, "{}", ran.stdout);
    }
}

#[tokio::test]
async fn only_a_request_that_was_refused_unread_is_sent_again_and_only_once() {
    for (quirk, connections, code) in [
        (Quirk::Resets(1, h2::Reason::REFUSED_STREAM), vec![0, 1], 0),
        (Quirk::Resets(9, h2::Reason::REFUSED_STREAM), vec![0, 1], 1),
        (Quirk::Resets(1, h2::Reason::INTERNAL_ERROR), vec![0], 1),
    ] {
        let model = SecureModel::with(quirk, "h2").await;
        let desk = desk(&model.address.to_string(), &model.certificate, "");
        let ran = batch(&desk, 1, "").await;
        let arrivals = model.arrivals.lock().unwrap();
        let used = Vec::from_iter(arrivals.iter().map(|it| it.connection));
        assert_eq!((used, ran.code), (connections, code), "{}", ran.stdout);
    }
}

#[tokio::test]
async fn a_server_that_is_not_trusted_is_sent_nothing() {
    let model = SecureModel::start("h2").await;
    let stranger = new_identity().cert.pem();
    let ran = batch(&desk(&model.address.to_string(), &stranger, ""), 1, "").await;
    assert!(
        ran.stdout.contains("invalid peer certificate"),
        "{}",
        ran.stdout
    );
    assert_eq!(*model.arrivals.lock().unwrap(), []);
}

/// The system accepts connections for it, and nothing answers them.
async fn silent_listener() -> (SocketAddr, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    (listener.local_addr().unwrap(), listener)
}

#[tokio::test]
async fn the_connect_timeout_covers_the_handshake() {
    let (address, _listener) = silent_listener().await;
    let certificate = new_identity().cert.pem();
    let desk = desk(
        &address.to_string(),
        &certificate,
        "connect_timeout = '500ms'",
    );
    let ran = batch(&desk, 1, "").await;
    assert!(
        ran.stdout.contains("connect_timeout of 500ms passed"),
        "{}",
        ran.stdout
    );
}

#[tokio::test]
async fn a_proxy_in_the_environment_is_asked_for_a_tunnel() {
    let model = SecureModel::start("h2").await;
    let (address, proxy) = silent_listener().await;
    let tunnel = tokio::spawn(async move {
        let mut client = BufReader::new(proxy.accept().await.unwrap().0);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(client.read_line(&mut head).await.unwrap(), 0);
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        let mut server = TcpStream::connect(model.address).await.unwrap();
        // The command may exit without a word.
        let _ = copy_bidirectional(&mut client, &mut server).await;
        head
    });
    let variables = format!("HTTPS_PROXY=http://ann:secret@{address}");
    let ran = batch(&desk(HIDDEN_HOST, &model.certificate, ""), 2, &variables).await;
    assert_eq!(ran.stdout.matches("Hello.").count(), 2, "{}", ran.stdout);
    let head = tunnel.await.unwrap();
    assert!(
        head.starts_with(&format!("CONNECT {HIDDEN_HOST}:443 ")),
        "{head}"
    );
    assert!(head.contains("Basic YW5uOnNlY3JldA=="), "{head}");
}
