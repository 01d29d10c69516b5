"""Kernel.tune, a named variant, and tuning() in a server, on CuPy arrays. test_python.py runs this file."""

import os
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing

import cupy
import kernwright
import numpy as np
import pytest
from harness import BUILD, ROOT
from pick_support import ON_STAND_IN, inputs, pick

sys.path.append(str(ROOT / "tests/cli"))
from picks import copy_pick, edit


@pytest.fixture(autouse=True)
def no_budget(monkeypatch):
    """The spaces are tiny, and on a busy machine a budget could leave a variant untried."""
    monkeypatch.delenv("KERNWRIGHT_BUDGET", raising=False)


def sql(statement):
    with closing(sqlite3.connect(os.environ["KERNWRIGHT_DB"])) as db:
        return db.execute(statement).fetchall()


def bare_pick(folder, name, *edits):
    """With no reference and no profiles. A name of its own keeps it from other tests' winners and refutations."""
    script = copy_pick(folder)
    for old, new in [('"pick"', f'"{name}"'), ("  profiles =", "  --"), *edits]:
        edit(script, old, new)
    before, _, rest = script.read_text().partition("  reference = function")
    script.write_text(before + rest[rest.index("  tolerance") :])
    return kernwright.load(script)


def reference(source, picks, scale, visits, bug=None):
    visits += 1
    chosen = picks.get()
    return cupy.asarray(np.where(chosen[:, None] < 0, 0, scale * source.get().astype(np.float64)[chosen]))


def test_a_function_is_the_reference_on_the_callers_examples(tmp_path):
    kernel, seen = bare_pick(tmp_path, "examples"), []
    source, picks, *arrays, visits = inputs()

    def watched(*args):
        seen.append((args[0].get(), args[1].get(), args[2]))
        return reference(*args)

    tuning = kernel.tune(*arrays, 3.5, visits, reference=watched, baseline={"built": pick})
    assert np.array_equal(seen[0][0], source) and np.array_equal(seen[0][1], picks)
    assert {scale for *_, scale in seen} == {3.5} and {len(chosen) for _, chosen, _ in seen} == {5, 17, 20, 32, 65}
    for cache, chosen, _ in seen[:-1]:  # the last is the hostile input, or the examples again
        assert np.array_equal(cache, source[: len(cache)])
        assert chosen.min() < 0 or np.array_equal(chosen, np.resize(picks, len(chosen)) % len(cache))
    assert any(chosen.min() < 0 for _, chosen, _ in seen) and not visits.get().any()

    resolution = kernel.resolve(*arrays, 1, visits)
    assert (resolution.origin, resolution.variant, resolution.key) == ("winner", tuning.winner.name, tuning.key)
    ((name, median_us),) = [(baseline.name, baseline.median_us) for baseline in tuning.baselines]
    assert name == "built" and median_us > 0 and len(tuning.finalists) == 2
    assert not ON_STAND_IN or median_us == pytest.approx(tuning.finalists[1].median_us, rel=1e-4)  # the same variant
    assert [line.split()[0] for line in str(tuning).splitlines()[2:] if line[0] != " "] == ["winner", "baseline"]


@pytest.mark.parametrize(
    ("bug", "words"), [("partial", "out[19, 7]"), ("after", 'just after "out"'), ("edge", "(at rows=17"), ("traps", "")]
)
def test_poison_guards_edges_and_isolation_apply(tmp_path, bug, words):
    *_, source, picks, visits = inputs()
    tuning = bare_pick(tmp_path, bug).tune(source, picks, 1, visits, bug=bug, reference=reference)
    assert tuning.winner.name == "slack=0,threads=64"
    ((message,),) = sql("SELECT message FROM trial WHERE outcome != 'ok' AND run_id = (SELECT max(id) FROM run)")
    assert words in message


def test_a_named_variant_is_checked_and_dumped(tmp_path):
    kernel, (*_, source, picks, visits) = bare_pick(tmp_path, "edge"), inputs()
    call = {"bug": "edge", "reference": reference, "dump": tmp_path / "dump"}
    kernel.check(source, picks, 1, visits, variant={"threads": 64}, **call)
    assert np.array_equal(np.load(tmp_path / "dump/out.result.npy"), source.get()[picks.get()])
    with pytest.raises(kernwright.Error, match=r"failed 1 of \d checks\nrows=17,.*: out\[16, 7\] is"):
        kernel.check(source, picks, 1, visits, variant="threads=128", **call)
    assert np.isnan(np.load(tmp_path / "dump/out.result.npy")[16, 7])
    with pytest.raises(kernwright.Error, match="has no reference"):
        kernel.check(source, picks, 1, visits)


def test_a_reference_may_change(tmp_path):
    kernel, (*_, source, picks, visits) = bare_pick(tmp_path, "mended"), inputs(cols=4)
    for _ in range(2):
        with pytest.raises(kernwright.Error, match="no variant of mended passed"):
            kernel.tune(source, picks, 1, visits, reference=lambda a, b, _, c: reference(a, b, 2, c))
        kernel.tune(source, picks, 1, visits, reference=reference)
        assert kernel.resolve(source, picks, 1, visits).origin == "winner"


def test_a_reference_that_passes_no_variant_spares_other_keys(tmp_path):
    kernel = bare_pick(tmp_path, "spared")
    few, many = ((*inputs(rows, cols=12)[2:4], 1, inputs(rows, cols=12)[4]) for rows in (20, 100))
    kernel.tune(*many, reference=reference)
    with pytest.raises(kernwright.Error, match="no variant of spared passed"):
        kernel.tune(*few, reference=lambda a, b, _, c: reference(a, b, 2, c))
    assert kernel.resolve(*many).origin == "winner"
    with pytest.raises(kernwright.Error, match="failed an earlier trial"):
        kernel(*few, variant="threads=128")


def test_a_reference_that_passes_a_variant_refutes_others_at_every_key(tmp_path):
    kernel = bare_pick(tmp_path, "trusted")
    few, many = ((*inputs(rows, cols=20)[2:4], 1, inputs(rows, cols=20)[4]) for rows in (20, 100))
    for _ in range(2):
        kernel.tune(*few, bug="partial", reference=reference, force=True)
        with pytest.raises(kernwright.Error, match=r"failed an earlier trial at rows=17\.\.32"):
            kernel(*many, bug="partial", variant="threads=128")


def test_a_comment_leaves_a_functions_winner_checked(tmp_path):
    kernel, (*_, source, picks, visits) = bare_pick(tmp_path, "remarked"), inputs()
    kernel.tune(source, picks, 1, visits, reference=reference)
    for old, new, origin in [("-- out[r]", "-- Edited.\n-- out[r]", "winner"), ("abs = 1e-5", "abs = 2e-5", "untimed")]:
        edit(tmp_path / "pick.lua", old, new)
        assert kernwright.load(tmp_path / "pick.lua").resolve(source, picks, 1, visits).origin == origin


def test_nan_in_an_example_blames_no_variant(tmp_path):
    kernel, (*_, source, picks, visits) = bare_pick(tmp_path, "holed"), inputs()
    kernel.tune(source, picks, 1, visits, reference=reference)
    holed = cupy.asarray(np.full((16, 8), np.nan, np.float32))
    with pytest.raises(kernwright.Error, match="the reference gives NaN, which no variant can match"):
        kernel.tune(holed, picks, 1, visits, reference=reference)
    assert kernel.resolve(source, picks, 1, visits).origin == "winner"


@pytest.mark.parametrize(
    ("function", "words", "cause"),
    [
        (None, "has no reference", type(None)),
        (lambda *_: 1 / 0, "the reference failed with ZeroDivisionError", ZeroDivisionError),
        (lambda *args: args[:2], "must return out, but gave 2 values", TypeError),
        (lambda *args: args[0], r'"out" has the shape \(16, 8\); at .*rows=20 it needs \(20, 8\)', ValueError),
    ],
)
def test_a_faulty_reference_is_named_and_blames_no_variant(tmp_path, function, words, cause):
    (*_, source, picks, visits), before = inputs(), sql("SELECT count(*) FROM trial")
    with pytest.raises(kernwright.Error, match=words) as raised:
        bare_pick(tmp_path, "faulty").tune(source, picks, 1, visits, reference=function)
    assert isinstance(raised.value.__cause__, cause) and sql("SELECT count(*) FROM trial") == before


def test_indices_that_the_script_does_not_explain_need_a_maker(tmp_path):
    kernel = bare_pick(tmp_path, "made", (", { steers = true, points_into = { pages } }", ""))
    *_, source, picks, visits = inputs()
    with pytest.raises(TypeError, match='the example of "picks" may not be valid'):
        kernel.tune(source, picks, 1, visits, reference=reference)

    def make(shape):
        return {"picks": cupy.asarray(np.arange(shape["rows"]) % shape["pages"]), "scale": 0.25}

    with pytest.warns(RuntimeWarning, match="the baseline <lambda> could not be timed: division by zero"):
        tuning = kernel.tune(source, picks, 1, visits, reference=reference, inputs=make, baseline=lambda *_: 1 / 0)
    assert len(tuning.finalists) == 2 and not tuning.baselines


@pytest.mark.skipif(not ON_STAND_IN, reason="would need most of a GPU's memory")
def test_a_baseline_is_not_set_beside_variants_at_another_size(tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_FREE", "400000")
    kernel = bare_pick(tmp_path, "shrunk", (", shared = true", ""))
    _, _, _, picks, visits = inputs()
    source = cupy.asarray(np.ones((8000, 8), np.float32))
    with pytest.warns(RuntimeWarning, match='variants had a smaller "source"'):
        assert not kernel.tune(source, picks, 1, visits, reference=reference, baseline=pick).baselines


def test_a_call_can_name_its_variant():
    source, picks, *arrays, visits = inputs(70)
    runs = sql("SELECT count(*) FROM run")
    with kernwright.tuning():
        for variant, named in [({"threads": 32}, "threads=32,slack=0"), ("slack=1,threads=96", "threads=96,slack=1")]:
            assert np.array_equal(pick(*arrays, 1, visits, variant=variant).get(), source[picks])
            assert pick.resolve(*arrays, 1, visits, variant=variant).variant == named
    assert pick.resolve(*arrays, 1, visits, variant=None).variant == "threads=64,slack=0"
    assert sql("SELECT count(*) FROM run") == runs
    for variant, words in [
        ("thread=32", 'did you mean "threads"'),
        ("threads=33", "whole warps"),
        (7, "must be a dict"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            pick(*arrays, 1, visits, variant=variant)


def test_a_refuted_variant_does_not_run_by_name(tmp_path):
    kernel, (*_, source, picks, visits) = kernwright.load(copy_pick(tmp_path)), inputs()
    kernel.tune(source, picks, 1, visits, bug="nan")
    with pytest.raises(kernwright.Error, match="passed over the variant threads=128"):
        kernel(source, picks, 1, visits, bug="nan", variant="threads=128")


def test_a_sample_of_the_blocks_calls_is_tuned_at_its_end(tmp_path, monkeypatch):
    kernel, runs = kernwright.load(copy_pick(tmp_path, threads="64")), sql("SELECT count(*) FROM run")
    monkeypatch.setenv("STAND_IN_LOG", str(tmp_path / "log"))
    with kernwright.tuning(batches=3):
        for rows in range(33, 65):
            source, picks, *arrays, visits = inputs(rows)
            assert np.array_equal(kernel(*arrays, 1, visits).get(), source[picks])
        assert sql("SELECT count(*) FROM run") == runs
    assert kernel.resolve(*arrays, 1, visits).origin == "winner"
    if ON_STAND_IN:
        sizes = {len(line.split()) for line in (tmp_path / "log").read_text().splitlines()}
        assert len(sizes) == 3 and max(sizes) > 35
    with pytest.raises(ValueError, match="from 1 to 64"), kernwright.tuning(batches=65):
        pass


def test_a_key_that_cannot_be_tuned_warns_once_and_runs(tmp_path):
    kernel = bare_pick(tmp_path, "untunable")
    with warnings.catch_warnings(record=True) as warned, kernwright.tuning():
        warnings.simplefilter("always")
        for rows, scale in [(200, 1), (201, None)]:
            source, picks, *arrays, visits = inputs(rows)
            assert np.array_equal(kernel(*arrays, scale, visits).get(), (scale or 2) * source[picks])
    (warning,) = warned
    assert warning.category is RuntimeWarning and "reference" in str(warning.message)


@pytest.mark.skipif(not ON_STAND_IN, reason="server_cases.py fills a real GPU")
def test_a_rank_with_no_room_takes_up_another_ranks_winner(tmp_path, monkeypatch):
    script = copy_pick(tmp_path)
    kernel, (*_, source, picks, visits) = kernwright.load(script), inputs(200)
    with kernwright.tuning():
        with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="no room"):
            patch.setenv("STAND_IN_FREE", "1000")
            assert kernel.resolve(source, picks, 1, visits).variant == "threads=64,slack=0"
        subprocess.check_call([BUILD / "bin/autotune", script, "--guest", "--shape", "rows=256"])
    assert kernel.resolve(source, picks[:199], 1, visits[:199]).variant == "slack=0,threads=128"
