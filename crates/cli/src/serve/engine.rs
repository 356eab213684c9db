//! The thread that owns a generator. It takes requests, steps them, and passes each token on without ever waiting.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;
use std::{io, thread};

use einloom_models::{Generator, Request, RequestId, Token};
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::metrics::Metrics;

/// A token, with the index of its text among those that were submitted together.
type Event = (usize, einloom_models::Result<Token>);
/// It holds no more than its requests allow. Dropping it cancels them.
pub type Tokens = UnboundedReceiver<Event>;

pub struct Engine {
    /// The server's places bound it.
    arrivals: UnboundedSender<(Request, Client)>,
}

/// Where the tokens of one text go.
struct Client {
    tokens: UnboundedSender<Event>,
    index: usize,
    /// Until the first token.
    waiting_since: Option<Instant>,
    place: OwnedSemaphorePermit,
}

impl Engine {
    pub fn start(generator: Generator, metrics: Arc<Metrics>) -> io::Result<Engine> {
        let (arrivals, inbox) = unbounded_channel();
        let worker = Worker { generator, clients: BTreeMap::new(), metrics, shown: [0; 2] };
        thread::Builder::new().name("generator".into()).spawn(move || worker.run(inbox))?;
        Ok(Engine { arrivals })
    }

    /// Starts texts, each of which holds one of the `places` until it ends.
    pub fn submit(&self, requests: Vec<Request>, mut places: OwnedSemaphorePermit) -> Tokens {
        let (sender, tokens) = unbounded_channel();
        for (index, request) in requests.into_iter().enumerate() {
            let place = places.split(1).expect("there is a place for each text");
            let client = Client { tokens: sender.clone(), index, waiting_since: Some(Instant::now()), place };
            // If the thread has failed, the tokens end early, which their reader reports.
            let _ = self.arrivals.send((request, client));
        }
        tokens
    }

    /// Waits until the thread fails.
    pub async fn breakdown(&self) {
        self.arrivals.closed().await;
    }
}

struct Worker {
    generator: Generator,
    clients: BTreeMap<RequestId, Client>,
    metrics: Arc<Metrics>,
    /// This model's share of the texts that the metrics show as running and as waiting.
    shown: [i64; 2],
}

impl Worker {
    fn run(mut self, mut inbox: UnboundedReceiver<(Request, Client)>) {
        while let Some(first) = inbox.blocking_recv() {
            self.accept(first);
            while !self.clients.is_empty() {
                while let Ok(arrival) = inbox.try_recv() {
                    self.accept(arrival);
                }
                self.cancel_deserted();
                self.show_load();
                self.step();
            }
            self.show_load();
        }
    }

    fn accept(&mut self, (request, client): (Request, Client)) {
        let length = request.prompt().len();
        match self.generator.submit(request) {
            Ok(id) => {
                self.metrics.prompt_tokens.inc_by(length as u64);
                self.clients.insert(id, client);
            }
            Err(error) => self.finish(client, Err(error)),
        }
    }

    fn cancel_deserted(&mut self) {
        for (id, _) in self.clients.extract_if(.., |_, client| client.tokens.is_closed()) {
            self.generator.cancel(id);
            self.metrics.texts.get_or_create(&[("outcome", "cancelled")]).inc();
        }
    }

    fn step(&mut self) {
        let start = Instant::now();
        let tokens = self.generator.step();
        self.metrics.step.observe(start.elapsed().as_secs_f64());
        for (id, token) in tokens {
            let Some(mut client) = self.clients.remove(&id) else { continue };
            self.metrics.generated_tokens.inc_by(token.is_ok().into());
            if let Some(arrival) = client.waiting_since.take() {
                self.metrics.first_token.observe(arrival.elapsed().as_secs_f64());
            }
            if token.as_ref().is_ok_and(|token| token.finish().is_none()) {
                // A client that has left is seen before the next step.
                let _ = client.tokens.send((client.index, token));
                self.clients.insert(id, client);
            } else {
                self.finish(client, token);
            }
        }
    }

    /// The place is freed first, so that a client which asks again at once finds it.
    fn finish(&self, Client { tokens, index, place, .. }: Client, last: einloom_models::Result<Token>) {
        drop(place);
        self.metrics.texts.get_or_create(&[("outcome", if last.is_ok() { "finished" } else { "failed" })]).inc();
        let _ = tokens.send((index, last));
    }

    fn show_load(&mut self) {
        let load = [self.generator.running(), self.generator.waiting()].map(|count| count as i64);
        self.metrics.running.inc_by(load[0] - self.shown[0]);
        self.metrics.waiting.inc_by(load[1] - self.shown[1]);
        self.shown = load;
    }
}
