import itertools
import random
import uuid

import pytest

from falsework_control.branches.ancestry import Place, junctions
from harness.branches import create, edit, files, fork, merge, pages, put, roll_back
from harness.workflows import settle


def test_conflicts_keep_both_sides_and_a_second_merge_brings_only_what_is_new(terry):
    create(terry, "web")
    for path in ("/both", "/gone"):
        put(terry, "web", path, b"base")
    fork(terry, "web", "mine")
    put(terry, "web", "/both", b"ours")
    edit(terry, "web", {"op": "remove", "path": "/gone"})
    put(terry, "mine", "/both", b"theirs")
    theirs = put(terry, "mine", "/gone", b"kept")

    merged = merge(terry, "mine", "web")

    saved = "/both.conflict-mine-6"
    assert files(terry, "web") == {"/both": b"ours", saved: b"theirs", "/gone": b"kept"}
    assert merged["parents"][1] == {"branch_id": theirs["branch_id"], "number": 6}
    assert pages(terry, f"/branches/web/versions/{merged['number']}/conflicts", limit=1) == [
        {"path": "/both", "cause": "both-changed", "saved_as": saved},
        {"path": "/gone", "cause": "removed-here", "saved_as": None},
    ]
    assert merge(terry, "mine", "web") == merged
    assert pages(terry, "/branches/web/versions", operation="merge") == [merged]

    edit(terry, "web", {"op": "remove", "path": saved})
    put(terry, "mine", "/new", b"new")
    assert merge(terry, "mine", "web")["conflict_count"] == 0
    assert files(terry, "web") == {"/both": b"ours", "/gone": b"kept", "/new": b"new"}


def test_two_equally_near_ancestors_both_count(terry):
    create(terry, "root")
    for name in ("one", "two", "left", "right"):
        fork(terry, "root", name)
    for name in ("one", "two"):
        put(terry, name, f"/{name}", b"")
        merge(terry, name, "left")
        merge(terry, name, "right")
    edit(terry, "left", {"op": "remove", "path": "/one"}, {"op": "remove", "path": "/two"})

    assert merge(terry, "left", "right")["conflict_count"] == 0
    assert files(terry, "right") == {}


def test_branches_of_two_families_do_not_merge(terry):
    create(terry, "one")
    create(terry, "two")
    assert merge(terry, "one", "two", expect=409)["code"] == "unrelated"


class Version:
    """The plain model: whole copies of the files, and whole sets of ancestors."""

    def __init__(self, files, *parents):
        self.files = files
        self.ancestors = {self}.union(*(parent.ancestors for parent in parents))


def nearest(ours, theirs):
    common = ours.ancestors & theirs.ancestors
    return common - {older for one in common for older in one.ancestors - {one}}


def merged(base, ours, theirs, label):
    result = {}
    for path in {*ours, *theirs}:
        was, mine, yours = base.get(path), ours.get(path), theirs.get(path)
        result.setdefault(path, None)
        if mine == was:
            result[path] = result[path] or yours
        elif yours in (was, mine):
            result[path] = result[path] or mine
        else:
            result[path] = mine or yours
            if mine and yours:
                result[f"{path}.conflict-{label}"] = yours
    return {path: content for path, content in result.items() if content}


@pytest.mark.parametrize("seed", range(20))
def test_junctions_are_the_nearest_common_ancestors_of_every_pair(seed):
    rng = random.Random(seed)
    first = Place(uuid.uuid4(), 1)
    versions, heads, links = {first: Version({})}, [first], []
    for _ in range(40):
        other, index = rng.choice(list(versions)), rng.randrange(len(heads))
        if rng.random() < 0.2:
            new, parents = Place(uuid.uuid4(), other.number + 1), [other]
            heads.append(new)
        else:
            new, parents = heads[index]._replace(number=heads[index].number + 1), [heads[index]]
            parents += [other] * rng.randrange(2)
            heads[index] = new
        versions[new] = Version({}, *(versions[parent] for parent in parents))
        links += [(other, new)] * (other in parents)

    kept = junctions(links, [[head] for head in heads])
    for ours, theirs in itertools.combinations(heads, 2):
        found = junctions(links, [[ours], [theirs]])
        assert {versions[place] for place in found} == nearest(versions[ours], versions[theirs])
        assert found <= kept


@pytest.mark.parametrize(
    ("seed", "steps"),
    [(0, 60), (1, 60), *(pytest.param(n, 300, marks=pytest.mark.long) for n in range(2, 12))],
)
def test_random_operations_agree_with_a_plain_model(terry, seed, steps):
    """With an odd seed each branch keeps only its head, which must cost no merge its base."""
    rng, forgets = random.Random(seed), seed % 2
    rule = {"retention": {"keep_versions": 1}} if forgets else {}
    create(terry, "b", **rule)
    lines = {"b": [Version({})]}
    paths = [f"/{folder}{name}" for folder in ("", "d/", "d/e/") for name in "xy"]

    for step in range(steps):
        name, other = rng.choice(list(lines)), rng.choice(list(lines))
        line = lines[name]
        now = line[-1].files
        past = len(line) if forgets else rng.randint(1, len(line))
        verb = rng.choice(["put"] * 5 + ["merge"] * 4 + ["remove", "move", "roll-back", "fork"])
        path, after, parents = rng.choice([*paths, *sorted(now)]), now, [line[-1]]
        if verb == "fork":
            if len(lines) == 5 and forgets and other != name:
                terry.delete(f"/branches/{other}", expect=204)
                del lines[other]
            if len(lines) < 5:
                fork(terry, name, f"b{step}", at=str(past), **rule)
                lines[f"b{step}"] = [*line[:past], Version(line[past - 1].files, line[past - 1])]
            continue
        if verb == "merge":
            theirs = lines[other][-1]
            base, *more = nearest(line[-1], theirs)
            made = merge(terry, other, name)
            label = f"{other}-{len(lines[other])}"
            if more:
                after = files(terry, name)
                assert set(after.values()) <= {*now.values(), *theirs.files.values()}
                assert now.items() & theirs.files.items() <= after.items()
            else:
                after = merged(base.files, now, theirs.files, label)
            parents.append(theirs)
        elif verb == "roll-back":
            made, after = roll_back(terry, name, past), line[past - 1].files
        elif verb == "put" or path not in now:
            made, after = put(terry, name, path, b"%d" % step), now | {path: b"%d" % step}
        else:
            after = {one: content for one, content in now.items() if one != path}
            change = {"op": "remove", "path": path}
            if verb == "move":
                change |= {"op": "move", "to": f"/moved-{step}"}
                after[change["to"]] = now[path]
            made = edit(terry, name, change)
        if made["number"] > len(line):
            line.append(Version(after, *parents))
        assert (made["number"], line[-1].files) == (len(line), after), (step, verb)
        assert files(terry, name) == after, (step, verb)
        if forgets:
            settle()

    for name, line in lines.items():
        for number in [len(line)] if forgets else rng.sample(range(1, len(line) + 1), 2):
            assert files(terry, name, at=number) == line[number - 1].files
