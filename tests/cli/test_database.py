"""Where the database is, and which files are refused. tests/unit/test_store*.c test what is in it."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from harness import RMS_NORM

BUILD = ("build", RMS_NORM, "--shape", "8x64", "--arch", "sm_90a")
OURS = f"PRAGMA application_id = {0x4B575254};"


def snapshot(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def expect_left_alone(machine, words):
    before = snapshot(machine.db.parent)
    for command in (BUILD, ("show",)):
        done = machine.autotune(*command, code=None)
        assert done.returncode in (1, 2) and words in done.stderr and str(machine.db) in done.stderr
        assert snapshot(machine.db.parent) == before


@pytest.mark.parametrize(
    "content", [b"\n", b"\0", b"S", b"SQLite format 3\0", b"\0" * 4096, b"notes\n" * 1000], ids=len
)
def test_a_file_that_is_no_database_is_left_alone(no_gpu, content):
    no_gpu.db.write_bytes(content)
    expect_left_alone(no_gpu, "is not a Kernwright database")


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ("", "is not a Kernwright database"),
        ("PRAGMA journal_mode = WAL;", "is not a Kernwright database"),
        ("PRAGMA application_id = 7; PRAGMA user_version = 1;", "is not a Kernwright database"),
        (OURS + "PRAGMA user_version = -1;", "is not a Kernwright database"),
        (OURS + "PRAGMA user_version = 999;", "format version 999, newer than"),
        (OURS + "PRAGMA user_version = 999; PRAGMA journal_mode = WAL;", "format version 999, newer than"),
    ],
)
def test_a_foreign_or_newer_database_is_left_alone(no_gpu, setup, words):
    with closing(sqlite3.connect(no_gpu.db)) as db:
        db.executescript(setup + "CREATE TABLE notes (text)")
    expect_left_alone(no_gpu, words)


def test_a_foreign_journal_is_not_replayed(no_gpu, tmp_path_factory):
    live = tmp_path_factory.mktemp("live") / "other.db"
    with closing(sqlite3.connect(live, isolation_level=None)) as db:
        db.executescript("CREATE TABLE t (x); PRAGMA cache_size = 1; BEGIN; INSERT INTO t VALUES (zeroblob(500000))")
        for suffix in ("", "-journal"):
            shutil.copy(f"{live}{suffix}", f"{no_gpu.db}{suffix}")
    expect_left_alone(no_gpu, "is not a Kernwright database")


def test_an_empty_file_becomes_a_database(no_gpu):
    no_gpu.db.touch()
    assert no_gpu.json("show") == [] and no_gpu.db.stat().st_size == 0
    no_gpu.autotune(*BUILD)
    assert no_gpu.sql("SELECT * FROM pragma_application_id, pragma_journal_mode") == [(0x4B575254, "delete")]
    assert [path.name for path in no_gpu.db.parent.iterdir()] == ["test.db"]


@pytest.mark.parametrize("name", [":memory:", "file:a.db?mode=memory", 'it\'s; "é" %41/a b.db'])
def test_an_odd_path_is_only_a_path(no_gpu, tmp_path, name):
    no_gpu.autotune(*BUILD, "--db", name, cwd=tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]
    assert [entry["key"] for entry in no_gpu.json("show", RMS_NORM, "--db", tmp_path / name)] == ["rows=5..8,cols=64"]


@pytest.mark.parametrize(("xdg", "folder"), [("{}/xdg", "xdg"), ("", "home/.cache"), ("relative", "home/.cache")])
def test_the_default_is_in_the_cache_folder(no_gpu, tmp_path, xdg, folder):
    no_gpu.autotune(*BUILD, cwd=tmp_path, KERNWRIGHT_DB="", XDG_CACHE_HOME=xdg.format(tmp_path), HOME=tmp_path / "home")
    assert list(tmp_path.rglob("*.db")) == [tmp_path / folder / "kernwright/kernwright.db"]


def test_a_folder_is_refused(no_gpu, tmp_path):
    assert "it is not a file" in no_gpu.autotune(*BUILD, "--db", tmp_path, code=None).stderr


@pytest.mark.parametrize("damage", ["code = zeroblob(length(code))", "plan = replace(plan, '256', '128')"])
def test_building_again_repairs_a_damaged_cubin(no_gpu, damage):
    no_gpu.autotune(*BUILD)
    sound = no_gpu.sql("SELECT * FROM cubin")
    no_gpu.sql(f"UPDATE cubin SET {damage}")
    assert no_gpu.sql("SELECT * FROM cubin") != sound
    no_gpu.autotune(*BUILD)
    assert no_gpu.sql("SELECT * FROM cubin") == sound
