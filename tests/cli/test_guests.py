"""Tuning beside a running program: --guest, and a GPU with little free memory."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from picks import SHAPE, copy_pick, count, refusal, tune


def test_a_cache_that_does_not_fit_gets_a_smaller_stand_in(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64")
    np.save(tmp_path / "picks.npy", np.arange(24) * 1000)
    words = ("--shape", "rows=24,pages=32768", "--input", f"picks={tmp_path}/picks.npy")
    done = stand_in.autotune(script, *words, "--json", STAND_IN_FREE=400_000)
    assert "measuring with pages=4096 in place of 32768" in done.stderr
    assert json.loads(done.stdout)[0]["unchecked"] == []
    assert stand_in.sql("SELECT shape FROM run") == [("rows=24,cols=8,pages=4096",)]
    assert "has no room" in refusal(stand_in, script, "--shape", "rows=9000", STAND_IN_FREE=400_000, code=1)


def test_a_guest_takes_at_most_half_of_what_is_free(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64")
    for words in ([], ["--guest", "--force"]):
        tune(stand_in, script, *words, shape="rows=24,pages=8000", STAND_IN_FREE=400_000)
    assert [shape[-4:] for (shape,) in stand_in.sql("SELECT shape FROM run ORDER BY id")] == ["8000", "4000"]


def test_a_guest_does_not_warn_of_its_host(stand_in, tmp_path):
    words = (copy_pick(tmp_path, threads="64"), *SHAPE, "--guest", "--force")
    assert "other process" not in stand_in.autotune(*words, STAND_IN_USERS=1).stderr
    assert "1 other process is" in stand_in.autotune(*words, STAND_IN_USERS=2).stderr


def test_guests_search_a_key_once_between_them(stand_in, tmp_path):
    script = copy_pick(tmp_path)

    def rank(number):
        np.save(tmp_path / f"{number}.npy", np.arange(20 + number))
        words = ("--guest", "--input", f"picks={tmp_path}/{number}.npy")
        return tune(stand_in, script, *words, shape=f"rows={20 + number}", STAND_IN_FASTEST=64 << number % 2)

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(rank, range(3)))
    assert sorted(result["from_database"] for result in results) == [False, True, True]
    assert all(result["variant"] == results[0]["variant"] for result in results) and count(stand_in, "run") == 1
