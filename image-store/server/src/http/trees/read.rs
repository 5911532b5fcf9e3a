//! Requests that read a tree.

use std::io;

use axum::Json;
use axum::extract::Path;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use falsework_files::{Change, Rights};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Asked, Root, at_most};
use crate::error::Result;
use crate::http::{blocking, pipe};
use crate::query::Query;
use crate::spelling::{spell, unspell};
use crate::trees::{self, Entry, Spelled};

const MAX_PAGE: usize = 1000;
const MAX_ROOTS: usize = 200;

#[derive(Deserialize)]
pub struct At {
    #[serde(default)]
    path: Spelled,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Limit(usize);

impl Limit {
    fn of(limit: Option<Self>) -> usize {
        limit.map_or(MAX_PAGE, |limit| limit.0.clamp(1, MAX_PAGE))
    }
}

pub async fn stat(
    Path(root): Path<Root>,
    Asked(asking, At { path }): Asked<At>,
) -> Result<Json<Value>> {
    blocking(move || {
        let visit = asking.visit(root)?;
        let (place, mut xattrs) = (visit.place(&path.0)?, Map::new());
        if place.rights().include(Rights::READ) {
            for (name, value) in visit.xattrs(&place)? {
                xattrs.insert(spell(&name), BASE64_STANDARD.encode(value).into());
            }
        }
        let mut entry = json!(Entry::from(place));
        entry["xattrs"] = xattrs.into();
        Ok(Json(entry))
    })
    .await
}

#[derive(Deserialize)]
pub struct List {
    #[serde(default)]
    path: Spelled,
    after: Option<String>,
    limit: Option<Limit>,
}

pub async fn list(Path(root): Path<Root>, Asked(asking, list): Asked<List>) -> Result<Json<Value>> {
    blocking(move || {
        let (visit, limit) = (asking.visit(root)?, Limit::of(list.limit));
        let after = unspell(&list.after.unwrap_or_default());
        let mut places = visit.list(&visit.place(&list.path.0)?, &after, limit + 1)?;
        let last = last_of_page(&mut places, limit);
        let next = last.and_then(|place| place.path.names().last().map(spell));
        let entries = Vec::from_iter(places.into_iter().map(Entry::from));
        Ok(Json(json!({"entries": entries, "next": next})))
    })
    .await
}

#[derive(Deserialize)]
pub struct Part {
    path: Spelled,
    offset: Option<u64>,
    length: Option<u64>,
}

pub async fn read(Path(root): Path<Root>, Asked(asking, part): Asked<Part>) -> Result<Response> {
    let (length, body) = pipe::answer(move |start| {
        let visit = asking.visit(root)?;
        let place = visit.place(&part.path.0)?;
        let (offset, length) = (part.offset.unwrap_or(0), part.length.unwrap_or(u64::MAX));
        let (mut content, length) = visit.read(&place, offset, length)?;
        io::copy(&mut content, start.with(length))?;
        Ok(())
    })
    .await?;
    let kind = [(header::CONTENT_TYPE, "application/octet-stream")];
    Ok((kind, [(header::CONTENT_LENGTH, length)], body).into_response())
}

pub async fn export(
    Path(root): Path<Root>,
    Asked(asking, At { path }): Asked<At>,
) -> Result<Response> {
    let ((), body) = pipe::answer(move |start| {
        let visit = asking.visit(root)?;
        let directory = visit.place(&path.0)?;
        visit.check_export(&directory)?;
        Ok(visit.export(&directory, start.with(()))?)
    })
    .await?;
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], body).into_response())
}

#[derive(Deserialize)]
pub struct Diff {
    from: Root,
    #[serde(default)]
    path: Spelled,
    after: Option<Spelled>,
    limit: Option<Limit>,
}

pub async fn diff(Path(root): Path<Root>, Asked(asking, diff): Asked<Diff>) -> Result<Json<Value>> {
    blocking(move || {
        let (old, new) = (asking.visit(diff.from)?, asking.visit(root)?);
        let (after, limit) = (diff.after.map(|path| path.0), Limit::of(diff.limit));
        let mut changes = new.diff(&old, &diff.path.0, after.as_ref(), limit + 1)?;
        let next = last_of_page(&mut changes, limit).map(|last| Spelled(last.path().clone()));
        let changes = Vec::from_iter(changes.into_iter().map(describe));
        Ok(Json(json!({"changes": changes, "next": next})))
    })
    .await
}

fn describe(change: Change) -> Value {
    let path = Spelled(change.path().clone());
    let [before, after] = [change.before, change.after].map(|place| place.map(Entry::from));
    let change = match (&before, &after) {
        (None, _) => "added",
        (_, None) => "removed",
        _ => "modified",
    };
    json!({"path": path, "change": change, "before": before, "after": after})
}

#[derive(Deserialize)]
pub struct Search {
    query: Query,
    limit: Option<Limit>,
}

pub async fn search(
    Path(root): Path<Root>,
    Asked(asking, search): Asked<Search>,
) -> Result<Response> {
    blocking(move || {
        let found = trees::search(&asking.visit(root)?, &search.query, Limit::of(search.limit))?;
        Ok(Json(found).into_response())
    })
    .await
}

#[derive(Deserialize)]
pub struct History {
    path: Spelled,
    roots: Vec<Root>,
}

pub async fn history(
    Asked(asking, History { path, roots }): Asked<History>,
) -> Result<Json<Value>> {
    at_most(roots.len(), MAX_ROOTS, "roots")?;
    blocking(move || {
        let entries = roots
            .into_iter()
            .map(|root| match asking.visit(root)?.find(&path.0) {
                Err(falsework_files::Error::Forbidden(..)) => Ok(None),
                found => Ok(found?.map(Entry::from)),
            });
        Ok(Json(
            json!({"entries": entries.collect::<Result<Vec<_>>>()?}),
        ))
    })
    .await
}

/// Cuts a list to a page, and gives the page's last item if there was more.
fn last_of_page<T>(items: &mut Vec<T>, limit: usize) -> Option<&T> {
    let has_more = items.len() > limit;
    items.truncate(limit);
    items.last().filter(|_| has_more)
}
