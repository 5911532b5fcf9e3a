//! Moves a tree to its branch's newest version, with the work that it has on top.

use std::collections::BTreeSet;

use falsework_files::{Actor, Hash, Root, Theirs, Tree, Visit};

use crate::error::{Result, unless_gone};
use crate::host::{Host, Standing, Trees};
use crate::orders::{Keep, TreeOrder};

/// Returns whether its work conflicts. Then it stays where it is, and the server merges and reports.
pub fn follow(host: &Host, order: &TreeOrder) -> Result<bool> {
    let (id, head, terms) = (order.id, order.root.0, order.terms);
    let standing = (host.trees.read().held.get(&id)).map(|held| held.standing.clone());
    let Some(standing) = standing else {
        let standing = Standing {
            terms,
            base: head,
            sealed: None,
            writers: BTreeSet::new(),
        };
        let root = host.root(&head)?;
        host.trees
            .write()
            .set(&host.log, vec![(id, root, standing)])?;
        return Ok(false);
    };
    let is_hoarded = || {
        let views = host.views();
        let mut hoarding = views.iter().filter(|view| view.mount.hoard);
        hoarding.any(|view| view.mount.trees().any(|(tree, _)| tree == id))
    };
    if standing.terms != terms {
        if is_hoarded() {
            let new = unless_gone(host.new_objects(&standing.terms.origin.0, &terms.origin.0))?;
            // With a full disk the hoard is given up, and the branch is still followed.
            host.far
                .fetch(&new.filter(|_| !host.log.is_cramped()).unwrap_or_default())?;
        }
        host.write(|trees| trees.restate(&host.log, &[id], |it, _| it.terms = terms))?;
    }
    if terms.keep != Keep::Branch || standing.base == head || standing.sealed.is_some() {
        return Ok(false);
    }

    // The long merge takes no lock. A short one then adds what was written meanwhile.
    let (name, earlier) = host.write(|trees| Ok(trees.get_mut(&id)?.tree.commit()?))?;
    let base = if name == standing.base {
        earlier
    } else {
        host.root(&standing.base)?
    };
    let far = |root| Tree::open(host.far.clone(), root);
    let Some(merged) = merge(far, host.root(&head)?, base, earlier)? else {
        return Ok(true);
    };
    host.write(|trees| {
        let (_, now) = trees.get_mut(&id)?.tree.commit()?;
        match merge(|root| trees.open(root), merged, earlier, now)? {
            Some(merged) => switch(host, trees, order, (now, merged), head).map(|()| false),
            None => Ok(true),
        }
    })
}

/// `onto`, with what has changed from `base` to `work`, unless that conflicts.
fn merge(
    open: impl Fn(Root) -> Tree<'static>,
    onto: Root,
    base: Root,
    work: Root,
) -> Result<Option<Root>> {
    if work == base {
        return Ok(Some(onto));
    }
    let anyone = Actor::unrestricted();
    let [mut onto, base, work] = [onto, base, work].map(|root| Visit::new(open(root), &anyone));
    Ok(match onto.merge(&base, &work, Theirs::Wins) {
        Ok(merged) if merged.conflict_count == 0 => Some(onto.tree.commit()?.1),
        Err(error @ falsework_files::Error::Io(_)) => return Err(error.into()),
        _ => None,
    })
}

/// A file that is open, and that the new root lacks, lives on as an orphan.
fn switch(
    host: &Host,
    trees: &mut Trees,
    order: &TreeOrder,
    (old, new): (Root, Root),
    base: Hash,
) -> Result<()> {
    let (held, next) = (trees.get(&order.id)?, trees.open(new));
    let mut orphans = Vec::new();
    for &number in host.opens.lock().keys() {
        // An open file's record has been read, so it is not behind an object that is missing.
        if matches!(held.tree.find(number), Ok(Some(_))) && next.find(number)?.is_none() {
            orphans.push((number, trees.open(old)));
        }
    }
    let standing = Standing {
        base,
        ..held.standing.clone()
    };
    trees.set(&host.log, vec![(order.id, new, standing)])?;
    trees.get_mut(&order.id)?.orphans.extend(orphans);
    Ok(())
}
