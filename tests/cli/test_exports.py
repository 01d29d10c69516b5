"""An exported database: the buckets that it serves badly, filling them, and keeping it apart from other databases."""

import os
import shutil
from dataclasses import replace

import pytest
from libraries import brief, library
from picks import SHAPE, copy_pick, edit, refusal, tune
from stored import Database


@pytest.fixture
def script(stand_in, tmp_path):
    path = copy_pick(tmp_path, threads="64, 128, 256")
    edit(path, "{ min = 0 }", "{ min = 0, max = 1024 }")
    edit(
        path, "repeatable = true,", "default = function(_, b) return { threads = b.rows.max > 200 and 256 or 64 } end,"
    )
    tune(stand_in, path)
    return path


def test_it_says_which_buckets_are_far(stand_in, script, tmp_path):
    text = stand_in.autotune("export", "-o", tmp_path / "out.db").stdout
    assert "pick cols=8 on Stand-in GPU, 8 buckets: rows=0..8, 65..1024" in text and "--fill" in text
    (far,) = stand_in.json("export", script, "-o", tmp_path / "out.db", "--shape", "rows=20..200")["far"]
    assert far == {"kernel": "pick", "device": "Stand-in GPU", "keys": ["rows=65..128,cols=8", "rows=129..256,cols=8"]}


def test_filled_it_gives_the_small_library_what_the_full_one_chooses(stand_in, script, tmp_path):
    out, before = replace(stand_in, db=tmp_path / "out.db"), stand_in.db.read_bytes()
    result = stand_in.json("export", script, "-o", out.db, "--fill")
    assert [result[name] for name in ("winners", "filled", "cubins", "far")] == [1, 8, 3, []]
    assert stand_in.db.read_bytes() == before
    with library(stand_in) as full, library(out, "kernwright_rt") as small:
        threads = [brief(full.describe(script, f"rows={1 << n}"))[1] for n in range(11)]
        assert [brief(small.describe("pick", f"rows={1 << n}"))[1] for n in range(11)] == threads
    assert threads == [64] * 4 + [128] * 3 + [64] + [256] * 3

    assert stand_in.json("export", script, "-o", out.db, "--fill", "--shape", "rows=1..4,cols=16")["filled"] == 3
    with library(out, "kernwright_rt") as small:
        assert small.prepare("pick", "rows=1..4,cols=16") is None


def test_a_far_bucket_is_filled_even_if_the_default_won(stand_in, script, tmp_path):
    tune(stand_in, script, "--force", STAND_IN_FASTEST=64)
    result = stand_in.json("export", script, "-o", tmp_path / "out.db", "--fill", "--shape", "rows=1..4")
    assert (result["filled"], result["far"]) == (3, [])


def test_it_names_a_kernel_that_the_earlier_export_had(stand_in, script, tmp_path):
    assert stand_in.autotune("export", "-o", tmp_path / "out.db").stderr == ""
    edit(script, 'name = "pick"', 'name = "other"')
    stand_in.autotune("build", script, *SHAPE)
    assert "had 1 winner(s) of pick" in stand_in.autotune("export", script, "-o", tmp_path / "out.db").stderr


def test_what_filling_needs(stand_in, script, tmp_path):
    out = tmp_path / "out.db"
    assert "--fill needs the script of pick" in refusal(stand_in, "export", "-o", out, "--fill")
    assert "add -o FILE.db" in refusal(stand_in, "export", script, "--fill")
    assert "/nowhere" in refusal(
        stand_in, "export", script, "-o", out, "--fill", code=None, KERNWRIGHT_NVRTC="/nowhere"
    )
    assert not out.exists()


def test_an_export_is_known_by_its_contents(stand_in, script, tmp_path):
    archive, out = shutil.copy(stand_in.db, tmp_path / "archive.db"), tmp_path / "out.db"
    archive.chmod(0o444)
    assert "was left alone" in refusal(stand_in, "export", "-o", archive)
    assert archive.read_bytes() == stand_in.db.read_bytes()

    for mode in 0o444, 0o644:
        stand_in.autotune("export", "-o", out)
        out.chmod(mode)
        before = out.read_bytes()
        for words in (
            (script, "--shape", "rows=3"),
            (script, *SHAPE, "--force"),
            ("build", script, *SHAPE),
            ("merge", archive),
            ("prune",),
        ):
            assert "is an export" in refusal(stand_in, *words, "--db", out, code=1)
        with library(replace(stand_in, db=out)) as full:
            assert full.describe(script, "rows=3,cols=16")["note"] == ""
        assert tune(stand_in, script, "--db", out)["from_database"] and out.read_bytes() == before
    stand_in.autotune("export", "-o", out)


@pytest.mark.parametrize("has_trials", [False, True])
def test_an_export_of_format_1_is_read_only_and_has_no_trials(stand_in, script, tmp_path, has_trials):
    with Database(old := tmp_path / "old.db") as db:
        run = db.run("u", db.key(db.revision(), "rows=1"))
        db.winner(run, {}, 5)
        db.trials(run, [({}, 5.0)] * has_trials)
    old.chmod(0o444)
    stand_in.autotune("export", "-o", old, code=2 if has_trials else 0)


def test_a_full_disk_is_named_and_leaves_nothing(stand_in, script, tmp_path):
    (folder := tmp_path / "out").mkdir()
    limited = ("prlimit", "--fsize=50000", stand_in.build / "bin/autotune")
    assert "File too large" in stand_in.execute(*limited, "export", "-o", folder / "out.db", code=1).stderr
    assert os.listdir(folder) == []
    before = set(tmp_path.iterdir())
    for limit in 1000, stand_in.db.stat().st_size:  # in the journal, and in the file
        limited = ("prlimit", f"--fsize={limit}", stand_in.build / "bin/autotune")
        assert (
            "File too large" in stand_in.execute(*limited, "build", script, "--shape", "rows=3,cols=9", code=1).stderr
        )
        assert set(tmp_path.iterdir()) == before
