use falsework_files::*;

use crate::forest::*;

#[test]
fn each_kind_of_conflict_is_reported_and_keeps_both_sides() {
    use Cause::*;
    let forest = Forest::default();
    let base = forest.with(forest.empty(), "d/a=0 d/b=0");
    for (ours, theirs, expected, causes) in [
        ("d/a=1", "d/b=2", "d/ d/a=1 d/b=2", &[][..]),
        ("d/a=1", "d/a=1", "d/ d/a=1 d/b=0", &[]),
        ("-d", "-d/a", "", &[]),
        ("-d/a", "-d", "", &[]),
        ("e/x=1", "e/y=2 -d", "e/ e/x=1 e/y=2", &[]),
        (
            "d/a=1 -d/b",
            "d/a=2",
            "d/ d/a=1 d/a.conflict-t=2",
            &[BothChanged],
        ),
        (
            "-d d=1",
            "d/a=2",
            "d=1 d.conflict-t/ d.conflict-t/a=2 d.conflict-t/b=0",
            &[BothChanged],
        ),
        (
            "-d x=1",
            "x=2 x.conflict-t=3",
            "x=1 x.conflict-t=3 x.conflict-t-2=2",
            &[BothChanged],
        ),
        ("-d", "d/a=2", "d/ d/a=2", &[RemovedHere, RemovedHere]),
        ("d/c=1", "-d", "d/ d/c=1", &[RemovedThere]),
    ] {
        let trees = [forest.with(base, ours), base, forest.with(base, theirs)];
        let (merged, report) = forest.merge(&ANYONE, trees, Theirs::Beside("t")).unwrap();
        assert_eq!(forest.spell(merged), expected, "{ours} with {theirs}");
        assert_eq!(
            Vec::from_iter(report.conflicts.iter().map(|it| it.cause)),
            causes
        );
    }
}

#[test]
fn files_that_they_wrote_moved_or_linked_keep_their_numbers() {
    let forest = Forest::default();
    let base = forest.with(forest.empty(), "z/moved=0 written=0 linked=0");
    let ours = forest.with(base, "written=1 other=1");
    let theirs = forest.edit(forest.with(base, "written=2 new=2"), |visit| {
        visit.rename(&at("z"), &at("a"))?;
        visit.link(&at("also"), &at("linked"))
    });
    let (merged, report) = forest
        .merge(&ANYONE, [ours, base, theirs], Theirs::Wins)
        .unwrap();
    assert_eq!(report.conflict_count, 1);
    let places = forest.places(merged);
    for (path, place) in forest.places(theirs) {
        let same = &places[&path];
        assert_eq!(
            (same.number, same.inode.version),
            (place.number, place.inode.version),
            "{path}"
        );
    }
}

#[test]
fn a_directory_with_two_new_modes_keeps_both() {
    let forest = Forest::default();
    let base = forest.with(forest.empty(), "d/a=0");
    let [ours, theirs] =
        [0o700, 0o750].map(|it| forest.edit(base, |visit| visit.set(&at("d"), &mode(it))));
    let (merged, _) = forest
        .merge(&ANYONE, [ours, base, theirs], Theirs::Beside("t"))
        .unwrap();
    let places = forest.places(merged);
    assert_eq!(
        ["d", "d.conflict-t"].map(|path| places[&at(path)].inode.mode),
        [0o700, 0o750]
    );
}
