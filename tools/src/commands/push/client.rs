//! Pyroscope's `POST /ingest`, with pacing and retries.

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::Destination;
use super::parts::Body;
use crate::text;

/// The server's default is 4 MiB a second, counted before compression.
const BYTES_PER_SECOND: f64 = 3e6;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Client {
    agent: ureq::Agent,
    /// Holds no credentials.
    pub url: String,
    headers: HeaderMap,
    /// How long one request is tried; `None` for ever.
    patience: Option<Duration>,
    next_turn: Instant,
}

pub enum Answer {
    Accepted,
    /// Its time is outside the span that the server takes. With the server's words.
    Untimely(String),
    /// The server finds it invalid, and says why.
    Refused(String),
}

impl Client {
    pub fn new(to: &Destination, patience: Option<Duration>) -> Result<Self> {
        let (url, login) = split_url(&to.to)?;
        let mut headers = HeaderMap::new();
        let tenant = HeaderName::from_static("x-scope-orgid");
        for (name, value) in [(header::AUTHORIZATION, authorization(login)?), (tenant, to.tenant.clone())] {
            if let Some(value) = value {
                let value =
                    HeaderValue::try_from(value).with_context(|| format!("the {name} header is not plain text"));
                headers.insert(name, value?);
            }
        }
        let mut tls = TlsConfig::builder();
        if let Some(file) = &to.ca_file {
            let pem = fs::read(file).with_context(|| format!("cannot read {}", text::path(file)))?;
            let certificate = |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
            let roots: Vec<_> =
                parse_pem(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem)).filter_map(certificate).collect();
            if roots.is_empty() {
                bail!("{} holds no certificate in PEM form", text::path(file));
            }
            tls = tls.root_certs(RootCerts::new_with_certs(&roots));
        }
        // A redirect would turn the POST into a GET, whose success means nothing.
        let config = ureq::config::Config::builder().http_status_as_error(false).max_redirects(0);
        let config = config.timeout_global(Some(REQUEST_TIMEOUT)).tls_config(tls.build());
        let agent = config.user_agent(concat!("prof/", env!("CARGO_PKG_VERSION"))).build().into();
        Ok(Self { agent, url, headers, patience, next_turn: Instant::now() })
    }

    /// Fails if trying further requests is of no use.
    pub fn send(&mut self, name: &str, body: &Body) -> Result<Answer> {
        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            thread::sleep(self.next_turn.saturating_duration_since(Instant::now()));
            self.next_turn = Instant::now() + Duration::from_secs_f64(body.plain_len as f64 / BYTES_PER_SECOND);
            let (trouble, asked_for) = match self.post(name, body) {
                Ok(Reply { status: 200..=299, .. }) => return Ok(Answer::Accepted),
                Ok(Reply { said, .. }) if said.contains("outside of ingestion window") => {
                    return Ok(Answer::Untimely(said));
                }
                Ok(Reply { status: 400 | 413, said, .. }) => return Ok(Answer::Refused(said)),
                // The server answers 422 to its rate limit and its own outages too.
                Ok(Reply { status: 422, said, .. }) if said.contains("invalid_argument") => {
                    return Ok(Answer::Refused(said));
                }
                Ok(Reply { status: 408 | 422 | 429 | 500..=599, said, retry_after }) => (said, retry_after),
                Ok(Reply { status: 401 | 403, said, .. }) => bail!(
                    "{} answers {}. Check PROF_PUSH_USER and PROF_PUSH_PASSWORD, or PROF_PUSH_TOKEN, and --tenant.",
                    self.url,
                    brief(&said)
                ),
                Ok(Reply { said, .. }) => {
                    bail!("{} answers {}. Pass --to with Pyroscope's own URL.", self.url, brief(&said))
                }
                Err(cause) if cause.to_string().contains("invalid peer certificate") => {
                    bail!("cannot trust {}: {cause}. For a private authority, pass --ca-file.", self.url)
                }
                Err(cause) => (cause.to_string(), None),
            };
            let trouble = brief(&trouble);
            // Machines that failed together should not come back together.
            let wait = pause.mul_f64(1.0 + fastrand::f64() / 2.0).max(asked_for.unwrap_or_default().min(LONGEST_PAUSE));
            if self.patience.is_some_and(|patience| began.elapsed() + wait > patience) {
                bail!("gave up on {}: {trouble}. Run this again to send the rest.", self.url);
            }
            warning!("{}: {trouble}; trying again in {:.1} s", self.url, wait.as_secs_f64());
            thread::sleep(wait);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn post(&self, name: &str, body: &Body) -> Result<Reply, ureq::Error> {
        let from = body.stamp_ms / 1000;
        let mut request = (self.agent.post(&self.url).content_type("application/octet-stream"))
            .query_pairs([("name", name), ("format", "pprof"), ("spyName", "prof")])
            .query_pairs([("from", from.to_string()), ("until", (from + super::WINDOW.as_secs()).to_string())]);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let mut response = request.send(&body.zipped[..])?;
        let seconds = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let words =
            response.body_mut().with_config().limit(1 << 16).lossy_utf8(true).read_to_string().unwrap_or_default();
        let said = format!("{} {}", response.status(), text::safe(words.trim()));
        let (said, retry_after) = (said.trim_end().to_owned(), seconds.map(Duration::from_secs));
        Ok(Reply { status: response.status().as_u16(), said, retry_after })
    }
}

/// A proxy may answer with a whole page.
pub fn brief(said: &str) -> String {
    text::shorten(said, 400)
}

struct Reply {
    status: u16,
    said: String,
    retry_after: Option<Duration>,
}

/// The endpoint, and the `user:password` that stood in the URL. No error repeats the URL, for that reason.
fn split_url(typed: &str) -> Result<(String, Option<Vec<u8>>)> {
    const FORM: &str = "--to needs a URL such as http://localhost:4040, without a query";
    let uri: Uri = typed.trim().parse().ok().context(FORM)?;
    let (Some(scheme @ ("http" | "https")), Some(authority), None) = (uri.scheme_str(), uri.authority(), uri.query())
    else {
        bail!(FORM);
    };
    let (login, host) = authority.as_str().rsplit_once('@').unzip();
    let path = uri.path().trim_end_matches('/').trim_end_matches("/ingest");
    let login = login.map(|login| percent_encoding::percent_decode_str(login).collect());
    Ok((format!("{scheme}://{}{path}/ingest", host.unwrap_or(authority.as_str())), login))
}

/// Secrets come from the environment, since anyone can read a command line.
fn authorization(in_url: Option<Vec<u8>>) -> Result<Option<String>> {
    let variable = |name| env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
    let login = match (variable("PROF_PUSH_USER"), variable("PROF_PUSH_PASSWORD")) {
        (Some(user), Some(password)) => Some(format!("{user}:{password}").into_bytes()),
        (None, None) => in_url,
        _ => bail!("set both PROF_PUSH_USER and PROF_PUSH_PASSWORD, or neither"),
    };
    match (login, variable("PROF_PUSH_TOKEN")) {
        (Some(_), Some(_)) => bail!("give either PROF_PUSH_TOKEN, or a user and a password, but not both"),
        (Some(login), None) => Ok(Some(format!("Basic {}", BASE64_STANDARD.encode(login)))),
        (None, token) => Ok(token.map(|token| format!("Bearer {token}"))),
    }
}
