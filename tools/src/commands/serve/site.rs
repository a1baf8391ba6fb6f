//! What each URL answers. A URL only ever picks among the catalog's rows: no part of it becomes a path.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::advice::advice;
use super::hosts::Hosts;
use super::listing::{Listing, pinned};
use super::query::Query;
use crate::compare::{Comparison, Input};
use crate::select::{Dirs, GroupFilter, Source};
use crate::traffic::{Catalog, Row, Selection};
use crate::view::Shape;
use crate::web::{self, ComparisonData, EndpointData, OverviewData, ReportOptions, Server, Setting};

const NS_PER_MS: u64 = 1_000_000;

const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json";
const TEXT: &str = "text/plain; charset=utf-8";

pub struct Site {
    pub catalog: Mutex<Catalog>,
    pub dirs: Dirs,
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
        let query = Query::parse(request.uri.query().unwrap_or_default());
        let answer = match request.uri.path() {
            "/" if query.text("endpoint").is_some() => self.endpoint(&query.selection()),
            "/" => self.overview(&query.selection()),
            "/overview.json" => json_response(&self.catalog().overview(&query.selection())),
            "/compare" => self.comparison(&query),
            "/profiles" => self.page("list", "Profiles", &Listing::new(self.rows(), &query)),
            "/profiles.json" => json_response(&Listing::new(self.rows(), &query)),
            "/merged" => self.report(&pinned(self.rows(), &query), "./"),
            path => match path.strip_prefix("/report/") {
                Some(keys) => self.report(&self.named(keys).unwrap_or_default(), "../"),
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

    fn rows(&self) -> Vec<Arc<Row>> {
        self.catalog().rows()
    }

    fn page(&self, kind: &str, title: &str, data: &impl serde::Serialize) -> Result<Response<String>> {
        let places = self.catalog.lock().unwrap_or_else(PoisonError::into_inner).places();
        let server = Server { places, advice: advice(&self.dirs) };
        Ok(response(StatusCode::OK, HTML, web::site_page(kind, title, data, Some(&server))?))
    }

    fn overview(&self, selection: &Selection) -> Result<Response<String>> {
        let traffic = self.catalog().overview(selection);
        self.page("overview", "Overview", &OverviewData { traffic, endpoints: Default::default() })
    }

    fn endpoint(&self, selection: &Selection) -> Result<Response<String>> {
        let catalog = self.catalog();
        let (traffic, sources) = (catalog.overview(selection), catalog.sources(selection));
        drop(catalog);
        if sources.is_empty() {
            return Ok(refusal(
                StatusCode::NOT_FOUND,
                "This endpoint has no request in this time. Go back for another.",
            ));
        }
        let data = EndpointData::new(traffic, sources, &self.shape, self.options, Some("./"))?;
        self.page("endpoint", selection.endpoint.as_deref().unwrap_or_default(), &data)
    }

    /// A comparison that cannot be made still gets its page, on which to choose other times.
    fn comparison(&self, query: &Query) -> Result<Response<String>> {
        let (selection, is_tail) = (query.selection(), query.text("tail").is_some());
        let catalog = self.catalog();
        let traffic = catalog.overview(&Selection { from: None, to: None, ..selection.clone() });
        let times = query.sides(&traffic);
        let sources = times.each_ref().map(|time| within(&catalog, &selection, time));
        drop(catalog);
        let comparison = self.compare(sources, is_tail);
        let spans = times.map(|time| json!({ "from": time.start, "to": time.end }));
        let data = json!({
            "comparison": comparison.as_ref().ok().map(ComparisonData::new),
            "whyNone": comparison.as_ref().err().map(|error| format!("{error:#}")),
            "choice": { "selection": selection, "isTail": is_tail, "spans": spans, "traffic": traffic },
        });
        self.page("comparison", "Compare", &data)
    }

    fn compare(&self, [before, after]: [Vec<Source>; 2], is_tail: bool) -> Result<Comparison> {
        let metric = self.options.first.metric;
        if is_tail {
            ensure!(!after.is_empty(), "No request ran in this time. Choose another below.");
            return Comparison::of_tail(after, &self.shape, metric);
        }
        let input = |label: &str, sources: Vec<Source>| {
            ensure!(!sources.is_empty(), "No request ran in the time chosen for {label}. Choose another below.");
            Ok(Input { label: label.to_owned(), sources })
        };
        Comparison::of_sides([input("before", before)?, input("after", after)?], &self.shape, metric)
    }

    /// The rows with these ids, which have `+` between them; `None` if any is unknown.
    fn named(&self, keys: &str) -> Option<Vec<Arc<Row>>> {
        let rows = self.rows();
        let mut keys: Vec<_> = keys.split('+').map(|key| percent_decode_str(key).decode_utf8_lossy()).collect();
        keys.sort();
        keys.dedup();
        keys.iter().map(|key| rows.iter().find(|row| *row.key == **key).cloned()).collect()
    }

    fn report(&self, rows: &[Arc<Row>], home: &str) -> Result<Response<String>> {
        if rows.is_empty() {
            return Ok(refusal(StatusCode::NOT_FOUND, "There is no such profile. It may have been deleted."));
        }
        let (view, note) = web::merged(rows.iter().map(|row| row.source.clone()).collect(), &self.shape)?;
        let html = web::report(&view, self.options.suiting(&view), Setting { home: Some(home), note })?;
        Ok(response(StatusCode::OK, HTML, html))
    }
}

/// The endpoint's requests in a time. A group of a roll-up that reaches out of it is left out, so that no request from
/// after a release counts as one from before.
fn within(catalog: &Catalog, selection: &Selection, time: &Range<u64>) -> Vec<Source> {
    let Range { start, end } = *time;
    let is_inside: GroupFilter =
        Arc::new(move |group| group.started_ns / NS_PER_MS >= start && group.last_start_ns() / NS_PER_MS < end);
    let sources = catalog.sources(&Selection { from: Some(start), to: Some(end), ..selection.clone() });
    sources.into_iter().map(|source| source.keeping(&is_inside)).collect()
}

fn json_response(value: &impl serde::Serialize) -> Result<Response<String>> {
    Ok(response(StatusCode::OK, JSON, serde_json::to_string(value)?))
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
