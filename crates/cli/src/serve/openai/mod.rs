//! OpenAI's endpoints: what their requests mean, and the form of their answers.

mod answer;
mod calls;
pub mod chat;
pub mod completions;
pub mod embeddings;
mod inputs;
mod logprobs;
mod messages;
pub mod models;
mod tools;
mod writing;

use std::time::SystemTime;

/// Fields that label a request for OpenAI's own records, and ask nothing of the answer.
const LABELS: &[&str] = &["metadata", "prompt_cache_key", "safety_identifier", "user"];

/// Seconds since 1970.
fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

fn new_id(prefix: &str) -> String {
    prefix.chars().chain((0..24).map(|_| fastrand::alphanumeric())).collect()
}
