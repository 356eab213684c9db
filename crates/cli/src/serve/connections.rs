//! Takes connections, gives up on those that stall, and drains them all at a signal.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use signal_hook::consts::{SIGINT, SIGTERM};
use tokio::net::{TcpListener, TcpStream};
#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_io_timeout::TimeoutStream;

use crate::Reported;

/// Half of the files that a process may usually open. Further clients wait in the system's backlog.
const MAX_CONNECTIONS: usize = 512;
/// The most that a connection buffers, which also bounds a request's headers.
const BUFFER: usize = 64 << 10;
/// The pause after a connection could not be taken, as for want of files.
const BACK_OFF: Duration = Duration::from_millis(50);

/// Answers until a signal comes, and then until every request that has begun is answered. A second signal ends that.
pub async fn serve(
    listener: std::net::TcpListener,
    router: Router,
    patience: Duration,
    mut signals: Signals,
) -> Result<()> {
    listener.set_nonblocking(true)?;
    let (listener, slots) = (TcpListener::from_std(listener)?, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let (mut http, open) = (http1::Builder::new(), GracefulShutdown::new());
    http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(BUFFER);
    loop {
        let (stream, slot) = tokio::select! {
            accepted = accept(&listener, &slots) => accepted,
            _ = signals.next() => break,
        };
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(patience));
        let service = TowerToHyperService::new(router.clone());
        let connection = open.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), service));
        // A connection's failure concerns its client alone.
        tokio::spawn(async move { drop((connection.await, slot)) });
    }
    drop(listener);
    let _ = writeln!(io::stderr(), "note: finishing the requests that have begun; a second signal drops them");
    tokio::select! {
        () = open.shutdown() => Ok(()),
        number = signals.next() => Err(Reported::signal(number).into()),
    }
}

async fn accept(listener: &TcpListener, slots: &Arc<Semaphore>) -> (TcpStream, OwnedSemaphorePermit) {
    let slot = slots.clone().acquire_owned().await.expect("the semaphore is never closed");
    loop {
        // Each token should leave as it comes.
        match listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => return (stream, slot),
            Err(_) => tokio::time::sleep(BACK_OFF).await,
        }
    }
}

/// The signals that ask the server to stop.
pub struct Signals {
    #[cfg(unix)]
    interrupt: Signal,
    #[cfg(unix)]
    terminate: Signal,
}

#[cfg(unix)]
impl Signals {
    pub fn install() -> io::Result<Signals> {
        Ok(Signals { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    async fn next(&mut self) -> i32 {
        tokio::select! {
            _ = self.interrupt.recv() => SIGINT,
            _ = self.terminate.recv() => SIGTERM,
        }
    }
}

#[cfg(not(unix))]
impl Signals {
    pub fn install() -> io::Result<Signals> {
        Ok(Signals {})
    }

    async fn next(&mut self) -> i32 {
        tokio::signal::ctrl_c().await.map_or(SIGTERM, |()| SIGINT)
    }
}
