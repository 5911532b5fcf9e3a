//! Random operations against a plain model, through restarts, power cuts, evictions and outages.

use std::fs::OpenOptions;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use falsework_files::Kind;
use fastrand::Rng;

use super::cloud::Cloud;
use super::rig::{Listing, Rig, cat, put};
use crate::orders::Keep;
use crate::view::IfTaken;

fn any_path(random: &mut Rng) -> String {
    let names = (0..random.usize(1..=3)).map(|_| ["/a", "/b", "/c"][random.usize(..3)]);
    String::from_iter(names)
}

/// Does one operation in both, and demands that they agree on whether it can be done.
fn step(rig: &Rig, model: &mut Listing, random: &mut Rng) {
    let (path, to) = (any_path(random), any_path(random));
    let has_parent =
        |path: &str| path.len() == 2 || model.get(&path[..path.len() - 2]) == Some(&None);
    let is_empty = |path: &str| !model.keys().any(|it| it.starts_with(&format!("{path}/")));
    let there = model.get(&path).cloned();
    match (random.usize(..8), there) {
        (choice @ 0..=2, there) => {
            let (kind, content) =
                [(Kind::File, Some(vec![])), (Kind::Directory, None)][choice / 2].clone();
            let can = there.is_none() && has_parent(&path);
            assert_eq!(rig.make(&path, kind).is_ok(), can, "making {path}");
            model.extend(can.then_some((path, content)));
        }
        (3 | 4, Some(Some(mut content))) => {
            let (offset, mut data) = (random.usize(..150_000), vec![0; random.usize(1..70_000)]);
            random.fill(&mut data);
            rig.session()
                .write(rig.node(&path).unwrap(), offset as u64, &data)
                .unwrap();
            content.resize(content.len().max(offset + data.len()), 0);
            content[offset..][..data.len()].copy_from_slice(&data);
            model.insert(path, Some(content));
        }
        (5, Some(Some(mut content))) => {
            content.resize(random.usize(..150_000), 0);
            rig.resize(rig.node(&path).unwrap(), content.len() as u64)
                .unwrap();
            model.insert(path, Some(content));
        }
        (6, Some(there)) => {
            let can = is_empty(&path);
            assert_eq!(
                rig.remove(&path, there.is_none()).is_ok(),
                can,
                "removing {path}"
            );
            model.retain(|it, _| !can || *it != path);
        }
        (7, Some(there)) if path != to => {
            let fits = (model.get(&to))
                .is_none_or(|old| old.is_none() == there.is_none() && is_empty(&to));
            let can = fits && has_parent(&to) && !to.starts_with(&path);
            let from = rig.slot(&path).unwrap();
            let moved =
                (rig.slot(&to)).and_then(|to| rig.session().rename(from, to, IfTaken::Replace));
            assert_eq!(moved.is_ok(), can, "moving {path} to {to}");
            for old in Vec::from_iter(
                model
                    .keys()
                    .filter(|it| can && it.starts_with(&path))
                    .cloned(),
            ) {
                let content = model.remove(&old).unwrap();
                model.insert(old.replacen(&path, &to, 1), content);
            }
        }
        _ => {}
    }
}

#[test]
fn nothing_is_lost_through_restarts_evictions_lost_answers_and_the_writes_of_others() {
    for seed in 0..6 {
        let (cloud, mut random) = (Arc::new(Cloud::default()), Rng::with_seed(seed));
        let tree = cloud.add(Keep::Branch);
        let (mut rig, mut model) = (Rig::whole(&cloud, tree), Listing::new());
        for round in 0..80 {
            (0..10).for_each(|_| step(&rig, &mut model, &mut random));
            cloud.loses_answers.store(random.bool(), Relaxed);
            match random.usize(..5) {
                0 => rig = rig.restart(|_| ()),
                1 => rig.host.evict(random.u64(..1 << 20)).unwrap(),
                2 => put(&cloud, tree, "/other", &round.to_string()),
                _ => drop(rig.syncer.round()),
            }
            let mut listing = rig.listing();
            listing.remove("/other");
            assert!(listing == model, "seed {seed}, round {round}");
        }
        cloud.loses_answers.store(false, Relaxed);
        (0..2).for_each(|_| rig.sync());
        let listing = rig.listing();
        assert_eq!(cloud.head(tree).totals().files, listing.len() as u64);
        assert!(
            listing
                .iter()
                .all(|(path, content)| cat(cloud.head(tree), path) == *content)
        );
        assert!(cloud.conflicts.lock().is_empty(), "seed {seed}");
    }
}

#[test]
fn a_power_cut_leaves_whole_operations_and_all_that_were_synced() {
    let (cloud, mut random) = (Arc::new(Cloud::default()), Rng::with_seed(1));
    let (mut rig, mut model) = (Rig::whole(&cloud, cloud.add(Keep::Branch)), Listing::new());
    for _ in 0..60 {
        (0..8).for_each(|_| step(&rig, &mut model, &mut random));
        rig.host.log.sync();
        let (synced, mut states) = (rig.host.log.end(), vec![model.clone()]);
        for _ in 0..8 {
            step(&rig, &mut model, &mut random);
            states.push(model.clone());
        }
        let (number, length) = rig.host.log.end();
        rig = rig.restart(|log| {
            let safe = if number == synced.0 { synced.1 } else { 18 };
            let path = log.join(format!("{number:016x}"));
            let file = OpenOptions::new().write(true).open(path).unwrap();
            file.set_len(random.u64(safe..=length)).unwrap();
            if random.bool() {
                file.set_len(length).unwrap();
            }
        });
        model = rig.listing();
        assert!(states.contains(&model));
    }
}
