"""Recording a winner, answering from the database, and when a winner is replaced."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PICK, RMS_NORM
from picks import DEFAULT, FASTEST, KEY, SHAPE, copy_pick, count, edit, refusal, trials, tune, winners


def test_a_second_run_answers_from_the_database(either):
    first = tune(either, PICK, "--require-gpu")
    assert (first["kernel"], first["key"], first["profile"], first["timing"]) == ("pick", KEY, "default", "cold")
    assert (first["from_database"], first["trials"], first["outcomes"]["ok"], first["unchecked"]) == (False, 8, 8, [])
    times = [finalist["median_us"] for finalist in first["finalists"]]
    assert len(times) == 8 and times == sorted(times) and first["median_us"] == times[0]
    assert first["spread_us"] >= 0 and first["gb_per_s"] > 0 and "first_failure" not in first

    second = tune(either, PICK, shape="rows=30")
    assert second["from_database"] and count(either, "run") == 1
    assert all(second[name] == first[name] for name in ("variant", "median_us", "finalists"))
    text = either.autotune(PICK, *SHAPE).stdout
    assert "already tuned" in text and "GB/s" in text and f"winner: threads={first['variant']['threads']}," in text

    either.sql("DELETE FROM trial")  # as in an export
    assert f" {first['median_us']:.2f} " in either.autotune(PICK, *SHAPE).stdout

    assert not tune(either, PICK, "--force")["from_database"]
    assert (count(either, "run"), count(either, "winner")) == (2, 1)


def test_the_example_kernel_tunes(gpu):
    assert tune(gpu, RMS_NORM, shape="rows=24,cols=1024")["outcomes"]["ok"] == 12


def test_each_shape_and_device_has_its_own_winner(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    results = stand_in.json(script, *SHAPE, "--shape", "rows=3", "--shape", "rows=20")
    assert [(result["key"], result["from_database"]) for result in results] == [
        (KEY, False),
        ("rows=3..4,cols=8", False),
    ]
    other = tune(stand_in, script, "--device", "1", STAND_IN_FASTEST=64)
    assert (other["device"], other["variant"]) == ("Stand-in GPU Mk II", DEFAULT)
    assert tune(stand_in, script)["variant"] == FASTEST


@pytest.mark.parametrize("bad", ["rows=0", "rows=24,cols=5000", "row=3"])
def test_a_bad_later_shape_is_refused_before_any_work(stand_in, bad):
    refusal(stand_in, PICK, *SHAPE, "--shape", bad)
    assert not stand_in.db.exists()


def test_a_challenger_must_win_by_a_margin(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    assert tune(stand_in, script, STAND_IN_FASTEST=64)["variant"] == DEFAULT
    close = tune(stand_in, script, "--force", STAND_IN_STEP_NS=5)
    assert (close["finalists"][0]["variant"], close["variant"]) == (FASTEST, DEFAULT)
    assert tune(stand_in, script, "--force", STAND_IN_STEP_NS=20)["variant"] == FASTEST

    assert tune(stand_in, script, "--force", "--trials", "1")["variant"] == FASTEST
    assert [variant for variant, _, _ in trials(stand_in)] == [
        DEFAULT
    ]  # the incumbent is a finalist without being tried


def test_an_incumbent_that_crashes_is_replaced(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    result = tune(stand_in, script, "--force", "--trials", "1", STAND_IN_BROKEN=128)
    assert winners(stand_in) == [DEFAULT] and "threads=128,slack=0 (crashed)" in result["first_failure"]
    message = refusal(stand_in, script, *SHAPE, "--force", "--trials", "1", code=1, STAND_IN_BROKEN=64)
    assert "nor did the stored winner" in message
    assert winners(stand_in) == []


def test_a_change_to_the_code_in_any_source_tunes_again(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64")
    tune(stand_in, script)
    for name, old, new in [
        ("pick.lua", "+ v.slack,", "+ v.slack + 1,"),
        ("pick.cu", '"pick.cuh"\n', '"pick.cuh"\n__constant__ int edited = 1;\n'),
        ("pick.cuh", "rows == 17", "rows == 18"),
    ]:
        edit(tmp_path / name, old, new)
        result = tune(stand_in, script)
        assert (result["from_database"], result["resumed"]) == (False, 0)
    assert stand_in.sql("SELECT count(DISTINCT cubin_id) FROM winner") == [(4,)]


def test_a_damaged_cubin_is_compiled_again(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    query = "SELECT code FROM cubin WHERE id = (SELECT cubin_id FROM winner)"
    whole = stand_in.sql(query)
    stand_in.sql("UPDATE cubin SET code = substr(code, 1, 100)")
    done = stand_in.autotune(script, *SHAPE, "--json")
    assert "damaged" in done.stderr and json.loads(done.stdout)[0]["from_database"]
    assert stand_in.sql(query) == whole
    assert tune(stand_in, script, "--force")["outcomes"]["ok"] == 2


def test_several_tuners_fill_one_new_database(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda rows: tune(stand_in, script, shape=f"rows={rows}"), [24, 24, 24, 100]))
    assert all(result["variant"] == FASTEST and result.get("trials", 2) == 2 for result in results)
    assert winners(stand_in) == [FASTEST] * 2
    assert stand_in.sql("PRAGMA integrity_check") == [("ok",)]


def test_a_full_disk_fails_and_loses_nothing(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    limited = ("prlimit", f"--fsize={stand_in.db.stat().st_size}", stand_in.build / "bin/autotune")
    assert str(stand_in.db) in stand_in.execute(*limited, script, "--shape", "rows=24,cols=16", code=1).stderr
    assert stand_in.sql("PRAGMA integrity_check") == [("ok",)]
    assert tune(stand_in, script)["from_database"]
