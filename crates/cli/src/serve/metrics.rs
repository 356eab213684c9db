//! What the server counts, for Prometheus.

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Metrics {
    registry: Registry,
    /// By route and status.
    pub responses: Family<[(&'static str, String); 2], Counter>,
    /// By outcome.
    pub texts: Family<[(&'static str, &'static str); 1], Counter>,
    pub running: Gauge,
    pub waiting: Gauge,
    pub prompt_tokens: Counter,
    pub generated_tokens: Counter,
    pub embedded_tokens: Counter,
    pub first_token: Histogram,
    pub step: Histogram,
}

impl Metrics {
    pub fn new() -> Metrics {
        let mut registry = Registry::with_prefix("einloom");
        let all = &mut registry;
        // From a millisecond to two minutes.
        let seconds = || Histogram::new(exponential_buckets(0.001, 2.0, 18));
        Metrics {
            responses: add(all, "responses", "Responses, by route and status", Family::default()),
            texts: add(all, "texts", "Texts that have ended: finished, cancelled or failed", Family::default()),
            running: add(all, "texts_running", "Texts that are being written", Gauge::default()),
            waiting: add(all, "texts_waiting", "Texts that wait for their turn", Gauge::default()),
            prompt_tokens: add(all, "prompt_tokens", "Tokens of the prompts that were accepted", Counter::default()),
            generated_tokens: add(all, "generated_tokens", "Tokens that were written", Counter::default()),
            embedded_tokens: add(all, "embedded_tokens", "Tokens that were embedded or reranked", Counter::default()),
            first_token: add(all, "first_token_seconds", "From a text's arrival to its first token", seconds()),
            step: add(all, "step_seconds", "One step of a language model, for all its texts", seconds()),
            registry,
        }
    }

    pub fn report(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}
