//! How much a generator takes on at once.

/// More requests than this wait, whatever the limits say.
pub(super) const MOST_REQUESTS: usize = 1024;

/// Bounds the requests that a [`Generator`](crate::Generator) runs together. The others wait their turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub(super) requests: usize,
    pub(super) cache_tokens: Option<usize>,
    pub(super) window: Option<usize>,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { requests: 16, cache_tokens: None, window: None }
    }
}

impl Limits {
    /// At most 16 requests at once, with caches as large as they need.
    pub fn new() -> Limits {
        Limits::default()
    }

    /// Runs at most so many requests at once, and never more than 1,024.
    #[track_caller]
    pub fn requests(self, requests: usize) -> Limits {
        assert!(requests > 0, "Limits: at least one request must run");
        Limits { requests: requests.min(MOST_REQUESTS), ..self }
    }

    /// Keeps at most so many tokens in the caches, of all requests together. A request that needs more is refused.
    pub fn cache_tokens(self, cache_tokens: usize) -> Limits {
        Limits { cache_tokens: Some(cache_tokens), ..self }
    }

    /// Lets a text grow to any length, of which the model sees at most so many tokens, or as many as its context holds: the
    /// first eighth of those, and the latest.
    #[doc(alias = "rolling cache")]
    #[track_caller]
    pub fn window(self, tokens: usize) -> Limits {
        assert!(tokens >= 2, "Limits: a window must hold at least two tokens");
        Limits { window: Some(tokens), ..self }
    }
}
