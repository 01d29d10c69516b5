"""Whatever is wrong with the default database, a library that can compile answers, and says so once."""

import os
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from libraries import COMPILED, WINNER, brief, library
from picks import copy_pick, count, tune

SHAPES = ("rows=24", "rows=25", "rows=24,cols=16", "rows=500")
# Root ignores the modes of files unless it gives these up.
OBEYING_MODES = ("setpriv", "--bounding-set=-dac_override,-dac_read_search") if os.geteuid() == 0 else ()


@pytest.fixture
def home(stand_in, tmp_path):
    """A machine whose database lies at the default place under tmp_path/home."""
    return replace(stand_in, db=tmp_path / "home/.cache/kernwright/kernwright.db")


def unnamed(machine, tmp_path, **env):
    env = {"KERNWRIGHT_DB": None, "XDG_CACHE_HOME": None, "HOME": tmp_path / "home"} | env
    return library(machine, before=OBEYING_MODES, **env)


def expect_one_warning(full, script, words):
    answers = [full.describe(script, shape) for shape in SHAPES]
    assert [brief(answer) for answer in answers] == [(COMPILED, 64)] * len(SHAPES)
    (note,) = {answer["handle"]: answer["note"] for answer in answers if answer["note"]}.values()
    assert note.startswith("the default database: ") and words in note


@pytest.mark.parametrize(("state", "words"), [("unset", "no home folder"), (0o000, "denied"), (0o555, "kernwright.db")])
def test_there_is_no_place_for_it(stand_in, tmp_path, state, words):
    if state != "unset":
        (tmp_path / "home").mkdir(mode=state)
    with unnamed(stand_in, tmp_path, **{"HOME": None} if state == "unset" else {}) as full:
        expect_one_warning(full, copy_pick(tmp_path), words)


def test_a_named_one_that_cannot_be_made_is_told_of(stand_in, tmp_path):
    (tmp_path / "mount").mkdir(mode=0o555)
    with library(replace(stand_in, db=tmp_path / "mount/tuned.db"), before=OBEYING_MODES) as full:
        first, second = (full.describe(copy_pick(tmp_path), shape)["note"] for shape in ("rows=24", "rows=500"))
    assert first.startswith("the database: ") and "tuned.db" in first and second == ""


def spoil_the_winners(path):
    with closing(sqlite3.connect(path)) as db:
        ((page, size),) = db.execute(
            "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'winner'"
        )
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


DAMAGE = {
    "cut in half": (lambda path: os.truncate(path, path.stat().st_size // 2), "malformed"),
    "a page": (spoil_the_winners, "malformed"),
    "no database": (lambda path: path.write_text("notes"), "not a Kernwright database"),
    "newer": (lambda path: sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close(), "newer"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_one_is_left_alone_unless_named(home, tmp_path, damage):
    script, (spoil, words) = copy_pick(tmp_path), DAMAGE[damage]
    tune(home, script)
    spoil(home.db)
    before = home.db.read_bytes()
    with unnamed(home, tmp_path) as full:
        expect_one_warning(full, script, words)
        with library(home) as named:
            assert words in (named.open_error or named.describe(script, "rows=24")["error"])
        assert home.db.read_bytes() == before and os.listdir(home.db.parent) == [home.db.name]

        home.db.unlink()
        tune(home, script)
        assert brief(full.describe(script, "rows=24")) == (WINNER, 128)


@pytest.mark.parametrize("locked_first", [True, False])
def test_a_locked_one_is_used_again_once_it_is_free(home, tmp_path, locked_first):
    script = copy_pick(tmp_path)
    tune(home, script)
    with closing(sqlite3.connect(home.db, isolation_level=None)) as rival:
        if locked_first:
            rival.execute("BEGIN EXCLUSIVE")
        with unnamed(home, tmp_path) as full:
            if not locked_first:
                rival.execute("BEGIN EXCLUSIVE")
            expect_one_warning(full, script, "locked")
            rival.execute("COMMIT")
            assert brief(full.describe(script, "rows=24")) == (WINNER, 128)


def test_one_that_cannot_be_written_is_still_read(home, tmp_path):
    script = copy_pick(tmp_path)
    tune(home, script)
    home.db.chmod(0o444)
    with unnamed(home, tmp_path) as full:
        answers = [full.describe(script, shape) for shape in ("rows=24", "rows=24,cols=16", "rows=24,cols=32")]
    assert brief(answers[0]) == (WINNER, 128)
    assert ["cannot be written" in answer["note"] for answer in answers] == [False, True, False]


def test_a_reader_does_not_hold_up_a_compile(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    cubins = count(stand_in, "cubin")
    with closing(sqlite3.connect(stand_in.db)) as reader, library(stand_in) as full:
        rows = reader.execute("SELECT id FROM cubin")
        rows.fetchone()
        full.describe_in_background(script, "rows=24,cols=16")
        assert brief(full.describe(script, "rows=24,cols=16")) == (COMPILED, 64)
        assert full.describe(script, "rows=24")["note"] == ""
        rows.close()
        assert count(stand_in, "cubin") == cubins  # a write that waited would be here by now
        full.describe(script, "rows=24,cols=32")
        assert count(stand_in, "cubin") == cubins + 1
