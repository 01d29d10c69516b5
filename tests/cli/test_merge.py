"""merge, prune, and export's choice of winners, on made-up databases."""

import itertools
import random
import shutil
import time

import pytest
from picks import count, refusal, winners
from stored import Database, contents, digest


def make_random(path, rng, damage=0.3):
    """Few keys, times and cubins, so that files clash and tie."""
    with Database(path) as db:
        for n in range(12):
            revision = db.revision(rng.choice("ab"), rng.choice(["r1", "r2"]), rng.choice([None, 1, 2, 3]))
            key, variant = db.key(revision, f"rows={rng.randint(1, 2)}"), {"n": rng.randint(1, 3)}
            run = db.run(f"{path.name}{n}", key, rng.choice(["A", "B"]), profile=rng.choice(["default", "other"]))
            db.trials(run, [({"n": i}, rng.choice([5.0, ("timeout", "late")])) for i in range(3)])
            db.winner(run, variant, rng.choice([10, 20]), db.cubin(str(variant), damaged=rng.random() < damage))
            db.build(key, variant, at=rng.randint(1, 2))
    return path


def upgraded(machine, path):
    """The contents in today's format. A made-up database starts in format 1."""
    machine.autotune("merge", path, "--db", path)
    return contents(path)


def slot(winner):
    key = winner["key_id"]
    return (
        key["revision_id"]["kernel"],
        key["revision_id"]["hash"],
        key["key"],
        winner["device_id"]["name"],
        winner["profile"],
    )


@pytest.mark.parametrize(("seed", "damage"), [(0, 0), (1, 0), (2, 0.3), (3, 0.7)])
def test_any_order_any_grouping_and_any_number_of_times(no_gpu, tmp_path, seed, damage):
    rng = random.Random(seed)
    files = [make_random(tmp_path / f"{name}.db", rng, damage) for name in "abc"]
    parts = [contents(path) for path in files]
    no_gpu.autotune("merge", *files)
    whole = contents(no_gpu.db)

    sound = {cubin["hash"] for part in parts for cubin in part["cubin"] if cubin["code"]}
    assert {cubin["hash"] for cubin in whole["cubin"] if cubin["code"]} == sound

    def rank(winner):
        return (winner["cubin_id"]["hash"] not in sound, winner["median_ns"], winner["cubin_id"]["hash"])

    best = {}
    for winner in (winner for part in parts for winner in part["winner"]):
        best[slot(winner)] = min(rank(winner), best.get(slot(winner), rank(winner)))
    assert {slot(winner): rank(winner) for winner in whole["winner"]} == best
    assert len(whole["trial"]) == 3 * 12 * 3

    for first, *others in itertools.permutations(files):
        into = shutil.copy(first, tmp_path / "into.db")
        for group in [others] if damage else [[other] for other in others]:  # a later file may mend a loser's cubin
            no_gpu.autotune("merge", *group, "--db", into)
        assert contents(into) == whole
    no_gpu.autotune("merge", no_gpu.db, into, *files)
    assert contents(no_gpu.db) == whole and [contents(path) for path in files] == parts


def one_winner(path, variant, ns, sm_count=4, **revision):
    with Database(path) as db:
        db.winner(db.run(path.name, db.key(db.revision(**revision), "rows=1"), sm_count=sm_count), variant, ns)
    return path


def test_a_slice_of_a_gpu_is_another_device(no_gpu, tmp_path):
    files = one_winner(tmp_path / "a.db", {"n": 1}, 10), one_winner(tmp_path / "b.db", {"n": 2}, 20, sm_count=2)
    result = no_gpu.json("merge", *files)
    assert (result["before"]["winners"], result["after"]["winners"]) == (0, 2)


def test_a_winner_that_was_found_wrong_does_not_come_back(no_gpu, tmp_path):
    old, new = one_winner(tmp_path / "old.db", {"n": 1}, 10), one_winner(tmp_path / "new.db", {"n": 2}, 20)
    with Database(new) as db:
        db.trials(1, [({"n": 1}, ("wrong", "off by one"))], at=5)
    for first, second in (old, new), (new, old):
        shutil.copy(first, no_gpu.db)
        assert no_gpu.json("merge", second)["refuted"] == 1
        assert winners(no_gpu) == [{"n": 2}]


def test_a_failure_in_the_last_file_changes_nothing(no_gpu, tmp_path):
    rng = random.Random(1)
    good, bad = make_random(tmp_path / "good.db", rng), make_random(tmp_path / "bad.db", rng)
    before = contents(make_random(no_gpu.db, rng))
    with Database(bad) as db:
        db.db.execute("DROP TABLE winner")
    assert f"nothing was merged, because of {bad}" in refusal(no_gpu, "merge", good, bad, code=1)
    bad.write_text("notes")
    assert "not a Kernwright database" in refusal(no_gpu, "merge", good, bad, code=1)
    assert contents(no_gpu.db) == before


def test_a_merge_that_is_cut_short_changes_nothing(no_gpu, tmp_path):
    before = upgraded(no_gpu, one_winner(no_gpu.db, {"n": 1}, 10))
    with Database(tmp_path / "large.db") as db:
        db.trials(db.run("large", db.key(db.revision(), "rows=2")), [({"pad": "x" * 500}, 5.0)] * 10000)
    line = 'ulimit -f 2000; exec "$0" merge "$1"'
    no_gpu.execute("sh", "-c", line, no_gpu.build / "bin/autotune", tmp_path / "large.db", code=1)
    no_gpu.autotune("show")
    assert contents(no_gpu.db) == before


def test_a_run_that_went_on_is_completed(no_gpu, tmp_path):
    with Database(no_gpu.db) as db:
        db.trials(db.run("u", db.key(db.revision(), "rows=1"), finished_at=None), [({"n": 1}, 5.0)])
    later = shutil.copy(no_gpu.db, tmp_path / "later.db")
    with Database(later) as db:
        db.trials(1, [({"n": 2}, 4.0)], first=2)
        db.db.execute("UPDATE run SET finished_at = 9, floor_ns = 3")
    no_gpu.autotune("merge", later)
    assert contents(no_gpu.db) == upgraded(no_gpu, later)


def test_prune(no_gpu):
    with Database(no_gpu.db) as db:
        won, built, lost, going = (db.key(db.revision(stored_at=2), f"rows={n}") for n in range(4))
        run = db.run("won", won)
        db.trials(run, [({"n": n}, 5.0) for n in range(3000)])
        db.trials(run, [({"n": 1}, 5.0)], stage="final", first=5000)
        db.winner(run, {"n": 1}, 5)
        db.build(built, {"n": 2})
        db.cubin("unused")
        for other in (
            db.run("lost", lost, "another"),
            db.run("abandoned", db.key(db.revision(name="r0"), "rows=1"), finished_at=None),
            db.run("going", going, started_at=int(time.time() * 1000), finished_at=None),
        ):
            db.trials(other, [({"n": 1}, 5.0)])
    before, result = upgraded(no_gpu, no_gpu.db), no_gpu.json("prune")
    after = contents(no_gpu.db)
    assert (after["winner"], after["build"]) == (before["winner"], before["build"])
    assert sorted((t["run_id"]["uid"], t["stage"]) for t in after["trial"]) == [("going", "search"), ("won", "final")]
    assert digest(b"unused") not in [cubin["hash"] for cubin in after["cubin"]]
    assert [count(no_gpu, table) for table in ("revision", "shape_key", "device", "cubin")] == [1, 3, 1, 2]
    assert result["after"]["bytes"] == no_gpu.db.stat().st_size < result["before"]["bytes"]


@pytest.mark.parametrize("words", [["prune"], ["export"], ["report", "-o", "page.html"]])
def test_a_missing_database_is_not_made(no_gpu, tmp_path, words):
    assert "there is no database" in refusal(no_gpu, *words, code=1, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_text_has_each_keys_newest_winner_in_order(no_gpu):
    with Database(no_gpu.db) as db:
        for name, at, key in ("old", 1, "rows=17..32"), ("old", 1, "rows=9..16"), ("new", 2, "rows=17..32"):
            db.winner(db.run(name + key, db.key(db.revision(name=name, stored_at=at), key)), {"at": at}, 10 * at)
    assert [(w["key"], w["revision"]) for w in no_gpu.json("export")] == [("rows=9..16", "old"), ("rows=17..32", "new")]
