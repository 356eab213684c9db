//! `einloom serve`: answers OpenAI's API over HTTP.

mod batched;
mod catalogue;
mod connections;
mod engine;
mod failure;
mod fields;
mod guard;
mod metrics;
mod openai;
mod rerank;
mod routes;

use std::io::{self, Write};
use std::net::TcpListener;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use self::catalogue::Catalogue;
use self::failure::Failure;
use self::guard::Guard;
use self::metrics::Metrics;
use crate::pretrained::Weights;
use crate::pretrained::writing::Manner;
use crate::tuning::Tune;

/// The threads that render, tokenise and embed. The cores are the model's, so few are worth having.
const WORKERS: usize = 4;

/// The flags of `einloom serve`.
#[derive(clap::Args)]
pub struct Options {
    /// A language or sentence model: a folder, a GGUF file, or an id on the Hugging Face Hub. It may be given several times
    #[arg(long, value_name = "ID_OR_DIR", required = true)]
    model: Vec<PathBuf>,
    #[command(flatten)]
    weights: Weights,
    #[command(flatten)]
    tune: Tune,
    #[command(flatten)]
    manner: Manner,
    /// The address to listen on. 0.0.0.0 lets other machines in
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on. 0 takes a free one
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    #[command(flatten)]
    access: guard::Access,
    /// The most texts that a model writes at once
    #[arg(long, value_name = "N", default_value = "16", help_heading = "Limits")]
    parallel: NonZero<u16>,
    /// The most texts that wait beside those. Further requests get 429
    #[arg(long, value_name = "N", default_value_t = 64, help_heading = "Limits")]
    queue: u16,
    /// The most tokens in a model's caches, of all texts together. It also bounds each text
    #[arg(long, value_name = "N", default_value = "8192", help_heading = "Limits")]
    cache_tokens: NonZero<u32>,
    /// The largest body of a request. A larger one gets 413
    #[arg(long, value_name = "BYTES", default_value_t = 2 << 20, help_heading = "Limits")]
    max_body: usize,
    /// How long a client may take to send its headers, to send its body, or to go on reading
    #[arg(long, value_name = "SECONDS", default_value = "30", help_heading = "Limits")]
    client_timeout: NonZero<u32>,
}

/// What the handlers share.
struct Server {
    catalogue: Catalogue,
    guard: Guard,
    metrics: Arc<Metrics>,
    /// One for each text that runs or waits.
    places: Arc<Semaphore>,
    capacity: usize,
    max_body: usize,
    patience: Duration,
}

impl Server {
    /// Places for so many texts, which are free again once they are dropped.
    fn admit(&self, count: usize) -> Result<OwnedSemaphorePermit, Failure> {
        if count > self.capacity {
            let capacity = self.capacity;
            return Err(Failure::bad(format_args!(
                "the request is for {count} texts, but the server holds {capacity}"
            )));
        }
        self.places.clone().try_acquire_many_owned(count as u32).map_err(|_| Failure::busy())
    }
}

/// Runs the command, and writes the server's address to `out` once it is ready.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let guard = Guard::new(&options.access, &options.host)?;
    // Before the models, so that a port in use does not waste their loading.
    let listener = TcpListener::bind((options.host.as_str(), options.port))
        .with_context(|| format!("cannot listen on port {} of {}", options.port, options.host))?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() && !guard.has_key() {
        writeln!(io::stderr(), "note: without --api-key, whoever can reach {address} can use the server")?;
    }

    options.tune.install();
    let metrics = Arc::new(Metrics::new());
    let capacity = usize::from(options.parallel.get()) + usize::from(options.queue);
    let server = Arc::new(Server {
        catalogue: Catalogue::load(options, &metrics)?,
        guard,
        metrics,
        places: Arc::new(Semaphore::new(capacity)),
        capacity,
        max_body: options.max_body,
        patience: Duration::from_secs(options.client_timeout.get().into()),
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(WORKERS).build()?;
    let outcome = runtime.block_on(async {
        let signals = connections::Signals::install()?;
        writeln!(out, "http://{address}")?;
        tokio::select! {
            served = connections::serve(listener, routes::router(&server), server.patience, signals) => served,
            name = server.catalogue.breakdown() => anyhow::bail!("the thread that runs {name} has failed"),
        }
    });
    // Any work that is left is for clients that have gone.
    runtime.shutdown_background();
    outcome
}
