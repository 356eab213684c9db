//! Decides who is answered: not the pages of other sites, and where there is a key, only those who have it.

use std::env::{self, VarError};
use std::net::IpAddr;

use anyhow::{Context, ensure};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::failure::{Failure, Result};

const KEY_VARIABLE: &str = "EINLOOM_API_KEY";

/// The flags that say who may use the server.
#[derive(clap::Args)]
pub struct Access {
    /// The key that clients must send as a bearer token [default: EINLOOM_API_KEY, or none]
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// A name by which clients reach the server, beside localhost and addresses. It may be given several times
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
}

pub struct Guard {
    key: Option<String>,
    names: Vec<String>,
}

impl Guard {
    /// The guard of a server that listens on this `host`.
    pub fn new(access: &Access, host: &str) -> anyhow::Result<Guard> {
        let key = match access.api_key.clone().map_or_else(|| env::var(KEY_VARIABLE), Ok) {
            Err(VarError::NotPresent) => None,
            key => Some(key.context(KEY_VARIABLE)?),
        };
        let is_sendable = |key: &String| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(key.iter().all(is_sendable), "the API key must be printable ASCII without spaces, and not empty");
        Ok(Guard { key, names: [&access.allow_host[..], &["localhost".into(), host.into()]].concat() })
    }

    pub fn has_key(&self) -> bool {
        self.key.is_some()
    }

    /// A page of another site says so in `Origin`, unless its own name has been made to lead here. That shows in `Host`.
    pub fn check_site(&self, headers: &HeaderMap) -> Result<()> {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header("host").unwrap_or_default();
        let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, site)| site.eq_ignore_ascii_case(host));
        // An image or a script is fetched with no origin. A link to the chat page does no harm.
        let is_embedded = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"))
            && header("sec-fetch-dest") != Some("document");
        let cause = if !host.parse().is_ok_and(|authority| self.knows(&authority)) {
            format!("the host `{host}` is not a name of this server: --allow-host adds one")
        } else if is_embedded || !header("origin").is_none_or(is_own) {
            "pages of other sites may not use this server".to_owned()
        } else {
            return Ok(());
        };
        Err(Failure::new(StatusCode::FORBIDDEN, cause))
    }

    pub fn check_key(&self, headers: &HeaderMap) -> Result<()> {
        let Some(key) = &self.key else { return Ok(()) };
        match headers.get("authorization").and_then(|value| value.to_str().ok()?.split_once(' ')) {
            Some((scheme, sent))
                if scheme.eq_ignore_ascii_case("bearer") && sent.as_bytes().ct_eq(key.as_bytes()).into() =>
            {
                Ok(())
            }
            _ => Err(Failure::new(StatusCode::UNAUTHORIZED, "the API key is missing or wrong").code("invalid_api_key")),
        }
    }

    /// An address cannot be made to lead elsewhere.
    fn knows(&self, authority: &Authority) -> bool {
        let name = authority.host();
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.names.iter().any(|it| it.eq_ignore_ascii_case(name))
    }
}
