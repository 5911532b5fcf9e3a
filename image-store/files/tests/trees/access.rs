use falsework_files::*;

use crate::forest::*;

type Deed<'d> = &'d dyn Fn(&mut Visit) -> Result<()>;

fn user(name: &str) -> Actor {
    Actor {
        id: name.into(),
        principals: [name.into(), "everyone".into()].into(),
        ..Actor::default()
    }
}

fn allow(visit: &mut Visit, path: &str, grants: &[(&str, &str)]) -> Result<()> {
    let grants = grants.iter().map(|(principal, rights)| Grant {
        principal: principal.to_string(),
        rights: rights.parse().unwrap(),
    });
    visit.set_acl(&at(path), Some(grants.collect()))
}

/// Anyone may see who has a home, and only its owner what is in it.
fn homes(forest: &Forest) -> Hash {
    forest.edit(
        forest.with(forest.empty(), "bob/diary=dear carl/ wall=hi"),
        |visit| {
            allow(visit, "", &[("everyone", "r")])?;
            allow(visit, "wall", &[("everyone", "rw")])?;
            allow(visit, "bob", &[("bob", "rwc")])?;
            allow(visit, "carl", &[("carl", "rwc")])
        },
    )
}

#[track_caller]
fn assert_forbidden<T>(outcome: Result<T>) {
    match outcome {
        Err(error @ Error::Forbidden(..)) => assert!(!error.to_string().contains("diary")),
        other => panic!("{:?}", other.err()),
    }
}

#[test]
fn no_operation_gets_past_a_file_acl() {
    let (forest, carl) = (Forest::default(), user("carl"));
    let tree = homes(&forest);
    let changed = forest.with(tree, "bob/diary=later");
    let deeds: [Deed; 12] = [
        &|visit| visit.place(&at("bob/diary")).map(drop),
        &|visit| visit.place(&at("bob/absent")).map(drop),
        &|visit| visit.list(&visit.place(&at("bob"))?, b"", 9).map(drop),
        &|visit| visit.check_export(&visit.place(&at(""))?),
        &|visit| put(visit, "bob/diary", "mine"),
        &|visit| put(visit, "new", "mine"),
        &|visit| visit.link(&at("carl/copy"), &at("bob/diary")),
        &|visit| visit.rename(&at("bob"), &at("carl/bob")),
        &|visit| visit.remove(&at("wall"), false),
        &|visit| allow(visit, "wall", &[("carl", "rwc")]),
        &|visit| visit.import_tar(&at(""), &mut &[0; 1024][..], true),
        &|visit| visit.restore(&forest.visit(changed, &carl), &at("")),
    ];
    for deed in deeds {
        assert_forbidden(forest.attempt(tree, &carl, deed));
    }
    let [old, new] = [tree, changed].map(|name| forest.visit(name, &carl));
    assert!(new.diff(&old, &at(""), None, 9).unwrap().is_empty());
}

#[test]
fn a_merge_needs_rights_over_what_it_changes_and_no_more() {
    let (forest, carl) = (Forest::default(), user("carl"));
    let base = homes(&forest);
    let (bobs, carls) = (
        forest.with(base, "bob/diary=later"),
        forest.with(base, "carl/a=1 wall=ho"),
    );
    let (merged, _) = forest
        .merge(&carl, [bobs, base, carls], Theirs::Wins)
        .unwrap();
    assert_eq!(
        forest.spell(merged),
        "bob/ bob/diary=later carl/ carl/a=1 wall=ho"
    );
    assert_forbidden(forest.merge(&carl, [carls, base, bobs], Theirs::Wins));

    let narrowed = forest.edit(base, |visit| allow(visit, "wall", &[("carl", "rw")]));
    let (merged, _) = forest
        .merge(&carl, [narrowed, base, carls], Theirs::Wins)
        .unwrap();
    assert_eq!(
        forest.places(merged)[&at("wall")].inode.acl,
        forest.places(narrowed)[&at("wall")].inode.acl
    );
    let widen = |visit: &mut Visit| visit.restore(&forest.visit(base, &carl), &at("wall"));
    assert_forbidden(forest.attempt(narrowed, &carl, widen));
}

#[test]
fn a_revoked_version_cannot_be_read_or_made_into_another() {
    let (forest, mut sally) = (Forest::default(), user("sally"));
    let old = forest.with(forest.empty(), "memo=secret");
    let new = forest.with(old, "memo=public");
    sally
        .revoked
        .insert(forest.places(old)[&at("memo")].inode.version);
    let deeds: [(Hash, Deed); 5] = [
        (old, &|visit| {
            read(visit, &visit.place(&at("memo"))?).map(drop)
        }),
        (old, &|visit| visit.set(&at("memo"), &mode(0o600))),
        (old, &|visit| allow(visit, "memo", &[("sally", "r")])),
        (old, &|visit| {
            visit.export(&visit.place(&at(""))?, &mut Vec::new())
        }),
        (new, &|visit| {
            visit.restore(&forest.visit(old, &sally), &at("memo"))
        }),
    ];
    for (tree, deed) in deeds {
        assert!(matches!(
            forest.attempt(tree, &sally, deed),
            Err(Error::Revoked(_))
        ));
    }
    let replaced = forest.attempt(old, &sally, |visit| put(visit, "memo", "hers"));
    assert_eq!(forest.spell(replaced.unwrap()), "memo=hers");
}

#[test]
fn no_move_makes_a_path_too_deep() {
    let forest = Forest::default();
    let deep = "d/".repeat(200);
    let tree = forest.with(forest.empty(), &format!("a/{deep} b/{deep}"));
    let moved = forest.attempt(tree, &ANYONE, |visit| {
        visit.rename(&at("a"), &at(&format!("b/{deep}a")))
    });
    assert!(moved.unwrap_err().to_string().contains("256 levels"));
}
