//! How much a generator takes on at once.

/// Bounds the requests that a [`Generator`](crate::Generator) runs together. The others wait their turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub(super) requests: usize,
    pub(super) cache_tokens: Option<usize>,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { requests: 16, cache_tokens: None }
    }
}

impl Limits {
    /// At most 16 requests at once, with caches as large as they need.
    pub fn new() -> Limits {
        Limits::default()
    }

    /// Runs at most so many requests at once.
    #[track_caller]
    pub fn requests(self, requests: usize) -> Limits {
        assert!(requests > 0, "Limits: at least one request must run");
        Limits { requests, ..self }
    }

    /// Keeps at most so many tokens in the caches, of all requests together. A request that needs more is refused.
    pub fn cache_tokens(self, cache_tokens: usize) -> Limits {
        Limits { cache_tokens: Some(cache_tokens), ..self }
    }
}
