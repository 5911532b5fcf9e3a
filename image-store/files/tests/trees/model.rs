//! Random operations, forks and merges, beside a plain map of paths.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Read;

use falsework_files::*;
use fastrand::Rng;

use crate::forest::*;

/// For each path, `None` for a directory, or a file's text. No two writes have the same text.
type Model = BTreeMap<Path, Option<String>>;

fn model_of(forest: &Forest, tree: Hash) -> Model {
    let visit = forest.visit(tree, &ANYONE);
    let text = |place| Some(String::from_utf8(read(&visit, &place).ok()?).unwrap());
    let places = forest.places(tree).into_iter();
    places.map(|(path, place)| (path, text(place))).collect()
}

fn some_path(random: &mut Rng) -> Path {
    let names = (0..random.u8(1..4)).map(|_| random.char('a'..='c').to_string());
    at(&Vec::from_iter(names).join("/"))
}

fn parents(path: &Path) -> impl Iterator<Item = Path> {
    let above = |path: &Path| path.split().map(|(above, _)| above);
    std::iter::successors(above(path), above)
}

/// Makes the directories above a path, unless a file is in the way.
fn make_way(model: &mut Model, path: &Path) -> Option<()> {
    parents(path).try_for_each(|above| model.entry(above).or_default().is_none().then_some(()))
}

/// Does one operation to both, and returns whether it was possible.
fn step(random: &mut Rng, visit: &mut Visit, model: &mut Model) -> bool {
    let (path, other, text) = (
        some_path(random),
        some_path(random),
        random.u64(..).to_string(),
    );
    let (outcome, expected) = match random.u8(..8) {
        0..4 => (
            visit.put(&path, &mut text.as_bytes(), &Attributes::default()),
            make_way(model, &path).filter(|()| model.insert(path, Some(text)) != Some(None)),
        ),
        4 => (
            visit.make_directory(&path).map(drop),
            make_way(model, &path).filter(|()| model.entry(path).or_default().is_none()),
        ),
        5 => {
            let existed = model.contains_key(&path).then_some(());
            model.retain(|it, _| !it.is_within(&path));
            (visit.remove(&path, true), existed)
        }
        _ => {
            let is_possible =
                model.contains_key(&path) && !model.contains_key(&other) && !other.is_within(&path);
            let moved = Vec::from_iter(model.iter().filter(|it| it.0.is_within(&path)).map(
                |(it, text)| {
                    let mut below = it.names().skip(path.names().len());
                    (
                        below.try_fold(other.clone(), Path::join).unwrap(),
                        text.clone(),
                    )
                },
            ));
            let has_way = make_way(model, &other);
            model.retain(|it, _| !it.is_within(&path));
            model.extend(moved);
            (
                visit.rename(&path, &other),
                has_way.filter(|()| is_possible),
            )
        }
    };
    assert_eq!(outcome.is_ok(), expected.is_some(), "{outcome:?}");
    outcome.is_ok()
}

fn evolve(forest: &Forest, random: &mut Rng, mut tree: Hash) -> Hash {
    let mut model = model_of(forest, tree);
    for _ in 0..random.u8(1..8) {
        let (mut visit, mut next) = (forest.visit(tree, &ANYONE), model.clone());
        if step(random, &mut visit, &mut next) {
            (tree, model) = (visit.tree.commit().unwrap().0, next);
            assert_eq!(model_of(forest, tree), model);
        }
    }
    tree
}

fn check_diff(forest: &Forest, old: Hash, new: Hash) {
    let [before, after] = [old, new].map(|tree| forest.places(tree));
    let version =
        |places: &BTreeMap<Path, Place>, path| places.get(path).map(|it| it.inode.version);
    let paths = BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter();
    let expected = paths.filter(|path| version(&before, path) != version(&after, path));
    let ([old, new], mut found) = (
        [old, new].map(|tree| forest.visit(tree, &ANYONE)),
        Vec::new(),
    );
    while let page @ [_, ..] = &new.diff(&old, &at(""), found.last(), 3).unwrap()[..] {
        found.extend(page.iter().map(|change| change.path().clone()));
    }
    assert_eq!(found, Vec::from_iter(expected.cloned()));
}

/// The totals and links are right, and the walks name all that a copy of the tree needs.
fn check_whole(forest: &Forest, base: Hash, tree: Hash) {
    let (places, root) = (forest.places(tree), forest.root(tree));
    assert_eq!(root.files as usize, places.len() - 1);
    assert_eq!(
        root.bytes,
        places.values().map(|it| it.inode.size).sum::<u64>()
    );
    for (path, place) in &places {
        let is_child = |it: &&Place| {
            it.inode.is_directory() && parents(&it.path).next().as_ref() == Some(path)
        };
        let links =
            1 + usize::from(place.inode.is_directory()) + places.values().filter(is_child).count();
        assert_eq!(place.inode.links as usize, links, "{path}");
    }
    let copy = Forest::default();
    let mut keep = |name: &Hash| Ok(copy.0.put(name, &forest.0.get(name)?)?);
    keep(&tree).unwrap();
    each_object(
        forest.0.clone(),
        &forest.root(base),
        &mut HashSet::new(),
        &mut keep,
    )
    .unwrap();
    each_new_object(forest.0.clone(), &forest.root(base), &root, &mut keep).unwrap();
    assert_eq!(model_of(&copy, tree), model_of(forest, tree));
}

fn check_merge(forest: &Forest, trees: [Hash; 3]) -> (Hash, u64) {
    let (tree, report) = forest.merge(&ANYONE, trees, Theirs::Beside("t")).unwrap();
    let ([ours, base, theirs], merged) =
        (trees.map(|it| model_of(forest, it)), model_of(forest, tree));
    let is_disputed = |path: &Path| report.conflicts.iter().any(|it| path.is_within(&it.path));
    let is_saved = |path: &Path| {
        let mut saved = report
            .conflicts
            .iter()
            .filter_map(|it| it.saved_as.as_ref());
        saved.any(|saved| path.is_within(saved))
    };
    for path in [&ours, &base, &theirs, &merged]
        .into_iter()
        .flat_map(Model::keys)
    {
        let [mine, was, yours, is] = [&ours, &base, &theirs, &merged].map(|it| it.get(path));
        let is_file = |it: Option<&Option<String>>| it.is_some_and(Option::is_some);
        if is_file(mine) && mine != was {
            assert_eq!(is, mine, "our change of {path} is lost");
        }
        if is_file(yours) && yours != was {
            let is_kept = |(at, text)| Some(text) == yours && (at == path || is_saved(at));
            assert!(merged.iter().any(is_kept), "their change of {path} is lost");
        }
        // A directory that was made again looks unchanged in the model.
        if !is_disputed(path) && !is_saved(path) && [mine, was, yours].into_iter().any(is_file) {
            assert!(
                mine == was || yours == was || mine == yours || is == Some(&None),
                "{path} hides a conflict"
            );
            assert!(
                is == if yours == was { mine } else { yours } || is == Some(&None),
                "{path}"
            );
        }
    }
    (tree, report.conflict_count)
}

#[test]
fn edits_forks_merges_and_roll_backs_agree_with_the_model() {
    let mut outcomes = [0, 0];
    for seed in 0..150 {
        println!("seed {seed}");
        let (forest, random) = (Forest::default(), &mut Rng::with_seed(seed));
        let mut versions = vec![evolve(&forest, random, forest.empty())];
        for _ in 0..6 {
            let base = *random.choice(&versions).unwrap();
            let [ours, theirs] = [(); 2].map(|()| evolve(&forest, random, base));
            let (merged, conflicts) = check_merge(&forest, [ours, base, theirs]);
            outcomes[usize::from(conflicts > 0)] += 1;
            check_whole(&forest, base, merged);

            let old = *random.choice(&versions).unwrap();
            check_diff(&forest, old, merged);
            let restored = forest.edit(merged, |visit| {
                visit.restore(&forest.visit(old, &ANYONE), &at(""))
            });
            assert_eq!(model_of(&forest, restored), model_of(&forest, old));
            check_whole(&forest, merged, restored);
            versions.extend([ours, merged]);
        }
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}

#[test]
fn a_file_is_what_was_written_and_a_replay_of_its_records() {
    for seed in 0..10 {
        let (forest, mut random, mut model) = (Forest::default(), Rng::with_seed(seed), Vec::new());
        let start = forest.with(forest.empty(), "file=");
        let number = forest.places(start)[&at("file")].number;
        let [mut tree, mut replayed] = [(); 2].map(|()| forest.visit(start, &ANYONE).tree);
        for _ in 0..100 {
            let near_edge = |random: &mut Rng| {
                (random.usize(..4) << 16)
                    .saturating_add_signed(random.choice([0, 0, -1, 1, 9999]).unwrap())
            };
            let (offset, bytes) = (
                near_edge(&mut random),
                vec![random.u8(..3); near_edge(&mut random)],
            );
            let (is_write, is_kept) = (random.bool(), random.u8(..5) > 0);
            let work = |tree: &mut Tree| match is_write {
                true => tree.write(number, offset as u64, &mut &bytes[..]).map(drop),
                false => tree.resize(number, offset as u64),
            };
            let keep = |record: &[u8]| match is_kept {
                true => replayed.replay(record),
                false => Err(Error::Damaged("the disk is full")),
            };
            assert_eq!(tree.atomically(work, keep).is_ok(), is_kept);
            if is_kept && !is_write {
                model.resize(offset, 0);
            } else if is_kept && !bytes.is_empty() {
                model.resize(model.len().max(offset + bytes.len()), 0);
                model[offset..][..bytes.len()].copy_from_slice(&bytes);
            }
            let mut found = Vec::new();
            let size = tree.inode(number).unwrap().size;
            tree.reader(number, 0..size)
                .read_to_end(&mut found)
                .unwrap();
            assert!(found == model, "seed {seed}");
        }
        assert_eq!(tree.commit().unwrap().0, replayed.commit().unwrap().0);
    }
}
