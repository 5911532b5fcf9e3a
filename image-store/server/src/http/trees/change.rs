//! Requests that make a new tree.

use axum::Json;
use axum::extract::Path;
use falsework_files::{Cause, Conflict, Theirs, Tree, Visit};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Asked, Asking, Root, at_most};
use crate::error::Result;
use crate::http::blocking;
use crate::trees::{self, Edit, Editor, Outcome, Reading, Spelled};

const MAX_EDITS: usize = 1000;

impl Asking {
    fn change<T>(
        &self,
        root: Root,
        work: impl FnOnce(&mut Visit) -> Result<T>,
    ) -> Result<(Outcome, T)> {
        let root = Reading(&self.store.objects).root(&root.0)?;
        trees::write(&self.store.folder, &self.store.objects, |source| {
            let mut visit = Visit::new(Tree::open(source, root), &self.actor);
            let rest = work(&mut visit)?;
            Ok((visit.tree.commit()?.0, rest))
        })
    }
}

#[derive(Deserialize)]
pub struct Nothing {}

pub async fn create(Asked(Asking { store, actor }, _): Asked<Nothing>) -> Result<Json<Outcome>> {
    blocking(move || {
        let made = trees::write(&store.folder, &store.objects, |source| {
            Ok((Visit::empty(source, &actor)?.tree.commit()?.0, ()))
        });
        Ok(Json(made?.0))
    })
    .await
}

#[derive(Deserialize)]
pub struct Edits {
    edits: Vec<Edit>,
}

pub async fn edit(
    Path(root): Path<Root>,
    Asked(asking, Edits { edits }): Asked<Edits>,
) -> Result<Json<Outcome>> {
    at_most(edits.len(), MAX_EDITS, "edits")?;
    blocking(move || {
        let store = &asking.store;
        let editor = Editor {
            folder: &store.folder,
            objects: &store.objects,
            uploads: &store.uploads,
            limits: store.limits,
        };
        let mut edits = edits.into_iter();
        let changed = asking.change(root, |visit| {
            edits.try_for_each(|it| editor.apply(visit, it))
        });
        Ok(Json(changed?.0))
    })
    .await
}

#[derive(Deserialize)]
pub struct Merge {
    base: Root,
    theirs: Root,
    /// Without one, their side wins each conflict.
    label: Option<String>,
}

pub async fn merge(
    Path(root): Path<Root>,
    Asked(asking, merge): Asked<Merge>,
) -> Result<Json<Value>> {
    blocking(move || {
        let (base, theirs) = (asking.visit(merge.base)?, asking.visit(merge.theirs)?);
        let policy = merge.label.as_deref().map_or(Theirs::Wins, Theirs::Beside);
        let (outcome, merged) =
            asking.change(root, |ours| Ok(ours.merge(&base, &theirs, policy)?))?;
        let mut answer = json!(outcome);
        answer["conflict_count"] = merged.conflict_count.into();
        answer["conflicts"] = merged.conflicts.into_iter().map(describe).collect();
        Ok(Json(answer))
    })
    .await
}

fn describe(conflict: Conflict) -> Value {
    let cause = match conflict.cause {
        Cause::BothChanged => "both-changed",
        Cause::RemovedHere => "removed-here",
        Cause::RemovedThere => "removed-there",
    };
    let (path, saved_as) = (Spelled(conflict.path), conflict.saved_as.map(Spelled));
    json!({"path": path, "cause": cause, "saved_as": saved_as})
}

#[derive(Deserialize)]
pub struct Restore {
    from: Root,
    #[serde(default)]
    path: Spelled,
}

pub async fn restore(
    Path(root): Path<Root>,
    Asked(asking, restore): Asked<Restore>,
) -> Result<Json<Outcome>> {
    blocking(move || {
        let old = asking.visit(restore.from)?;
        let changed = asking.change(root, |visit| Ok(visit.restore(&old, &restore.path.0)?));
        Ok(Json(changed?.0))
    })
    .await
}

#[derive(Deserialize)]
pub struct Adopt {
    base: Root,
}

pub async fn adopt(
    Path(root): Path<Root>,
    Asked(asking, Adopt { base }): Asked<Adopt>,
) -> Result<Json<Value>> {
    let store = asking.store;
    blocking(move || {
        let (outcome, sent_bytes) = trees::adopt(&store.folder, &store.objects, &base.0, &root.0)?;
        let mut answer = json!(outcome);
        answer["sent_bytes"] = sent_bytes.into();
        Ok(Json(answer))
    })
    .await
}
