//! What each URL answers. A URL only ever picks among the catalog's rows: no part of it becomes a path.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use percent_encoding::percent_decode_str;

use super::hosts::Hosts;
use crate::select::{FairShare, Source, merge};
use crate::traffic::{Catalog, Row, Selection};
use crate::view::{Shape, View};
use crate::web::{self, ReportOptions};

/// The list shows no more; a filter finds the others.
const MAX_ROWS: usize = 500;

const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json";
const TEXT: &str = "text/plain; charset=utf-8";

pub struct Site {
    pub catalog: Mutex<Catalog>,
    pub hosts: Hosts,
    pub shape: Shape,
    pub options: ReportOptions,
}

impl Site {
    pub fn answer(&self, request: &Parts, is_welcome: bool) -> Response<String> {
        if !is_welcome {
            let advice = "prof serve answers only the user who started it, and root. Pass --any-user to answer all.";
            return refusal(StatusCode::FORBIDDEN, advice);
        }
        let host = request.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        if !host.is_some_and(|host| self.hosts.allow(host)) {
            let advice = "prof serve does not answer to this host name. Use 127.0.0.1, or pass --allow-host NAME.";
            return refusal(StatusCode::FORBIDDEN, advice);
        }
        if ![Method::GET, Method::HEAD].contains(&request.method) {
            let mut response = refusal(StatusCode::METHOD_NOT_ALLOWED, "prof serve only answers GET and HEAD.");
            response.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        }
        let query = request.uri.query().unwrap_or_default();
        let answer = match request.uri.path() {
            "/" => self.listing(query).map(|json| response(StatusCode::OK, HTML, web::list_page(&json))),
            "/profiles.json" => self.listing(query).map(|json| response(StatusCode::OK, JSON, json)),
            "/overview.json" => self.overview(query).map(|json| response(StatusCode::OK, JSON, json)),
            "/endpoint" => self.endpoint(query),
            "/merged" => {
                let rows = self.catalog().rows();
                self.report(sources_of(&matching(rows, query)), "./")
            }
            path => match path.strip_prefix("/report/") {
                Some(keys) => self.report(sources_of(&self.named(keys).unwrap_or_default()), "../"),
                None => Ok(refusal(StatusCode::NOT_FOUND, "There is no such page.")),
            },
        };
        answer.unwrap_or_else(|error| refusal(StatusCode::INTERNAL_SERVER_ERROR, &format!("{error:#}")))
    }

    fn catalog(&self) -> MutexGuard<'_, Catalog> {
        let mut catalog = self.catalog.lock().unwrap_or_else(PoisonError::into_inner);
        catalog.refresh();
        catalog
    }

    fn overview(&self, query: &str) -> Result<String> {
        Ok(serde_json::to_string(&self.catalog().overview(&selection(query)))?)
    }

    fn endpoint(&self, query: &str) -> Result<Response<String>> {
        let share = FairShare::of(self.catalog().sources(&selection(query)));
        share.note.iter().for_each(|note| note!("{note}"));
        self.report(share.sources, "./")
    }

    fn listing(&self, query: &str) -> Result<String> {
        let catalog = self.catalog();
        let all = catalog.rows();
        let total = all.len();
        let rows = matching(all, query);
        let shown: Vec<&Row> = rows.iter().take(MAX_ROWS).map(Arc::as_ref).collect();
        let listing =
            serde_json::json!({ "places": catalog.places(), "total": total, "matching": rows.len(), "rows": shown });
        Ok(serde_json::to_string(&listing)?)
    }

    /// The rows with these ids, which have `+` between them; `None` if any is unknown.
    fn named(&self, keys: &str) -> Option<Vec<Arc<Row>>> {
        let rows = self.catalog().rows();
        let mut keys: Vec<_> = keys.split('+').map(|key| percent_decode_str(key).decode_utf8_lossy()).collect();
        keys.sort();
        keys.dedup();
        keys.iter().map(|key| rows.iter().find(|row| *row.key == **key).cloned()).collect()
    }

    fn report(&self, mut sources: Vec<Source>, home: &str) -> Result<Response<String>> {
        if sources.is_empty() {
            return Ok(refusal(StatusCode::NOT_FOUND, "There is no such profile. It may have been deleted."));
        }
        // The numbers in a report's URL follow the order of the merge.
        sources.sort_by(|a, b| a.path.cmp(&b.path));
        if let [only] = &mut sources[..] {
            only.required = true;
        }
        let view = View::new(merge(&sources)?, &self.shape)?;
        // Profiles of every mode are served, and not all have the metric that was asked for.
        let mut options = self.options;
        options.first.metric = options.first.metric.filter(|&metric| view.values(metric).is_some());
        Ok(response(StatusCode::OK, HTML, web::report(&view, options, Some(home))?))
    }
}

fn sources_of(rows: &[Arc<Row>]) -> Vec<Source> {
    rows.iter().map(|row| row.source.clone()).collect()
}

/// Reads the query's `from`, `to` and `endpoint`.
fn selection(query: &str) -> Selection {
    let value = |wanted: &str| form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == wanted).map(|it| it.1);
    let [from, to] = ["from", "to"].map(|name| value(name)?.parse().ok());
    Selection { from, to, endpoint: value("endpoint").map(String::from) }
}

/// Applies the query's `filter`, all of whose words must be found, and its `order`.
fn matching(mut rows: Vec<Arc<Row>>, query: &str) -> Vec<Arc<Row>> {
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        match (&*name, value.to_lowercase()) {
            ("filter", words) => {
                rows.retain(|row| {
                    let text = format!("{} {} {} {}", row.request, row.labels, row.mode, row.status).to_lowercase();
                    *row.key == *words.trim() || words.split_whitespace().all(|word| text.contains(word))
                });
            }
            ("order", order) if order == "slowest" => rows.sort_by_key(|row| Reverse(row.duration)),
            _ => {}
        }
    }
    rows
}

fn refusal(status: StatusCode, why: &str) -> Response<String> {
    response(status, TEXT, format!("{why}\n"))
}

fn response(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    for (name, value) in [
        ("content-type", content_type),
        ("cache-control", "no-store"),
        ("content-security-policy", "frame-ancestors 'none'"),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
