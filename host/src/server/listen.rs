//! Connections: how many, how slow, with or without TLS, and how they end.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures_util::future::OptionFuture;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::shared::Shared;
use crate::model::{Error, Result};
use crate::protocol::cryptography;

/// How long requests that are under way get at a shutdown.
const GRACE: Duration = Duration::from_secs(10);
/// Room for a request's head with the longest names in it, percent-encoded.
const BUFFER_BYTES: usize = 128 << 10;

pub(super) fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let refused = |path: &Path, cause: &dyn std::fmt::Display| {
        Error::Input(format!("{}: {cause}", path.display()))
    };
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates = certificates.map_err(|error| refused(chain, &error))?;
    let secret = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| refused(key, &format!("no private key: {error}")))?;
    let config = ServerConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(certificates, secret));
    Ok(Arc::new(config.map_err(|error| refused(chain, &error))?).into())
}

pub(super) struct Listening {
    pub url: String,
    /// For commands on this machine, which know nothing of the certificate.
    pub local_url: String,
    listeners: Vec<(TcpListener, Option<TlsAcceptor>)>,
    signals: [Signal; 2],
}

pub(super) async fn bind(address: SocketAddr, tls: Option<TlsAcceptor>) -> Result<Listening> {
    let listen = |address: SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok::<_, std::io::Error>((socket.local_addr()?, socket.listen(1024)?))
    };
    let start = || {
        let (bound, listener) = listen(address)?;
        let url = format!("{}://{bound}", if tls.is_some() { "https" } else { "http" });
        let (mut local_url, is_local) = (url.clone(), tls.is_none() && address.ip().is_loopback());
        let mut listeners = vec![(listener, tls)];
        if !is_local {
            let (bound, listener) = listen((Ipv4Addr::LOCALHOST, 0).into())?;
            local_url = format!("http://{bound}");
            listeners.push((listener, None));
        }
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        Ok::<_, std::io::Error>(Listening { url, local_url, listeners, signals })
    };
    start().map_err(|error| {
        Error::Input(format!("cannot listen on {address}: {error}; --listen names another address"))
    })
}

impl Listening {
    /// Serves until a signal comes, and then until the requests under way are answered.
    pub async fn serve(self, shared: &Arc<Shared>, router: Router) {
        let ([mut interrupt, mut terminate], graceful) = (self.signals, GracefulShutdown::new());
        let places = Arc::new(Semaphore::new(shared.max_connections));
        let accepting = self.listeners.iter().map(|(listener, tls)| async {
            loop {
                let Ok((socket, _)) = listener.accept().await else {
                    // Out of descriptors, most likely.
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                };
                // Those behind it wait in the kernel's queue meanwhile.
                let place = places.clone().acquire_owned().await;
                let serving = connect(
                    socket,
                    tls.clone(),
                    router.clone(),
                    shared.patience,
                    graceful.watcher(),
                );
                tokio::spawn(async move { (serving.await, place) });
            }
        });
        tokio::select! {
            _ = futures_util::future::join_all(accepting) => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            Some(()) = OptionFuture::from(shared.node.as_ref().map(|it| it.link.halted.cancelled())) => {}
        }
        tracing::info!("shutting down");
        drop(self.listeners);
        shared.stopping.cancel();
        _ = tokio::time::timeout(GRACE, graceful.shutdown()).await;
    }
}

async fn connect(
    socket: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    patience: Duration,
    watcher: Watcher,
) {
    _ = socket.set_nodelay(true);
    // Ends a connection whose client has stopped taking what is sent.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&socket).set_tcp_user_timeout(Some(4 * patience));
    match tls {
        None => speak(socket, router, patience, watcher).await,
        Some(tls) => {
            if let Ok(Ok(socket)) = tokio::time::timeout(patience, tls.accept(socket)).await {
                speak(socket, router, patience, watcher).await;
            }
        }
    }
}

async fn speak(
    socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    patience: Duration,
    watcher: Watcher,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(BUFFER_BYTES);
    _ = watcher
        .watch(http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(router)))
        .await;
}
