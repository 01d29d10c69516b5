"""autotune run, and the `tuner` table."""

import csv
import json

import numpy as np
import pytest
from picks import FASTEST, copy_pick, count, refusal


@pytest.fixture
def script(tmp_path):
    """Writes a sweep script whose first line defines job(), a request for a copy of pick."""
    kernel = copy_pick(tmp_path)

    def write(text):
        path = tmp_path / "mine.lua"
        job = f"local function job(t) t.kernel, t.shape = '{kernel}', t.shape or {{ rows = 24 }}; return t end"
        path.write_text(f"{job}\n{text}")
        return path

    return write


def test_tuning_and_measuring(stand_in, script):
    text = """
      return {
        before = tuner.winner(job {}) == nil,
        tuned = tuner.tune(job { trials = 2.0, seed = 5, strategy = "random", budget = "1m" }),
        after = tuner.winner(job { shape = "rows=20" }),
        forced = tuner.tune(job { force = true, timing = "warm", profile = "first" }),
        measured = tuner.measure(job { variant = { threads = 64 } }),
        declined = tuner.measure(job { variant = { threads = 48 } }),
        swept = tuner.sweep(job { changes = { { slack = 0 } }, vary = { threads = { 64, 128 } } }),
        explained = tuner.explain(job {}),
        runs = tuner.query("SELECT settings FROM run WHERE purpose = ? ORDER BY id", "tune"),
      }"""
    got = stand_in.json("run", script(text), "--trials", "9")
    assert got["before"] and got["tuned"]["variant"] == got["after"]["variant"] == FASTEST
    assert (got["forced"]["timing"], got["forced"]["profile"]) == ("warm", "first")
    asked = [(run["settings"]["trials"], run["settings"]["seed"], run["settings"]["budget_s"]) for run in got["runs"]]
    assert asked == [(2, 5, 60), (9, 0, 0)]
    assert got["measured"]["median_us"] == pytest.approx(2.406)
    assert (got["declined"]["outcome"], got["declined"]["message"]) == ("declined", "threads must be whole warps")
    assert [point["ratio"] for point in got["swept"]["points"]] == pytest.approx([2.406 / 2.004, 1])
    assert (got["explained"]["variant"], got["explained"]["limit"]) == (FASTEST, "launch")


def test_thorough_adds_the_finalists_checks(stand_in, script):
    text = """
      local function outcome(thorough)
        local spec = job { shape = "rows=24,bug=edge", variant = { threads = 128 }, thorough = thorough }
        return tuner.measure(spec).outcome
      end
      return { outcome(false), outcome(true) }"""
    assert stand_in.json("run", script(text)) == ["ok", "wrong"]
    assert count(stand_in, "winner") == 0


def test_choosing_and_transforming_inputs(stand_in, script, tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(24).reshape(2, 12))
    text = """
      local picks = tuner.input(job { name = "picks" })
      table.sort(picks)
      return {
        sorted = tuner.input(job { name = "picks", inputs = { picks = picks } }),
        first = tuner.input(job { name = "picks", profile = "first" }),
        from_file = tuner.input(job { name = "picks", inputs = { picks = "rows.npy" } }),
        read = tuner.read("rows.npy"),
        valid = { tuner.inspect({ { 3, -1 }, { 4, 3 } }).valid, tuner.inspect("rows.npy").valid },
      }"""
    assert stand_in.json("run", script(text), cwd=tmp_path) == {
        "sorted": sorted(7 * row % 64 for row in range(24)),
        "first": [0] * 24,
        "from_file": list(range(24)),
        "read": np.arange(24).reshape(2, 12).tolist(),
        "valid": [3, 24],
    }


def test_describe_and_format(no_gpu, script):
    text = "return { tuner.describe().name, tuner.describe(job{}.kernel).profiles, tuner.format{ b = 2.0, a = 'x' } }"
    assert no_gpu.json("run", script(text)) == ["sparse_attention", ["spread", "first"], "a=x,b=2"]


def test_arguments_and_options(no_gpu, script):
    assert no_gpu.json("run", script("return { arg[1], ... }"), "--mine", "--", "--db") == ["--mine", "--mine", "--db"]
    path = script("return tuner.options({ n = 1, list = { 1 }, name = 'a', loud = true, kept = 7 })")
    got = no_gpu.json("run", path, "n=2.5", "list=3,4", "name=10", "loud=false")
    assert got == {"n": 2.5, "list": [3, 4], "name": "10", "loud": False, "kept": 7}
    for word, expected in [("n=x", "not a number"), ("m=1", "kept, list"), ("loud=1", "true"), ("list=", "no values")]:
        assert expected in refusal(no_gpu, "run", path, word)


def test_printing_stays_out_of_the_json(no_gpu, script):
    path = script("print('hello'); tuner.print({ { name = 'ab', us = 1.5 }, { us = 10.25 } }, { 'name', 'us' })")
    expected = "hello\nname     us\nab     1.50\n      10.25\n"
    assert no_gpu.autotune("run", path).stdout == expected
    done = no_gpu.autotune("run", path, "--json")
    assert (json.loads(done.stdout), done.stderr) == (None, expected)


def test_csv_quoting(no_gpu, script, tmp_path):
    text = r"""tuner.csv("out.csv", { { a = 'say "hi", twice', b = "two\nlines", c = { y = 2, x = 1 } },
                                      { a = "=1+1", b = -1.5 } })"""
    no_gpu.autotune("run", script(text), cwd=tmp_path)
    with open(tmp_path / "out.csv", newline="") as file:
        rows = list(csv.reader(file))
    assert rows == [["a", "b", "c"], ['say "hi", twice', "two\nlines", "x=1,y=2"], ["'=1+1", "-1.5", ""]]


@pytest.mark.parametrize("sql", ["DELETE FROM run", "DROP TABLE run", "PRAGMA user_version = 9", "ATTACH 'b.db' AS b"])
def test_a_query_only_reads(no_gpu, script, tmp_path, sql):
    assert "may only read" in refusal(no_gpu, "run", script(f'tuner.query("{sql}")'), cwd=tmp_path)
    assert count(no_gpu, "run") == 0 and not (tmp_path / "b.db").exists()


@pytest.mark.parametrize(
    ("text", "code", "expected"),
    [
        ("error('my own')", 2, "my own"),
        ("local = 1", 2, "expected"),
        ("tuner.tune()", 2, "takes a table with a shape"),
        ("return tuner.tune(job { shape = 'row=1' })", 2, 'did you mean "rows"'),
        ("tuner.tune(job { trails = 3 })", 2, 'no option "trails"'),
        ("tuner.tune(job { trials = '3' })", 2, '"trials" must be a number'),
        ("tuner.tune(job { seed = 1.5 })", 2, '"seed" must be a whole number'),
        ("tuner.tune(job {})", 1, "needs a GPU"),
        ("tuner.measure(job { variant = { 64, 0 } })", 2, "names for keys"),
        ("tuner.measure(job { variant = { threads = print } })", 2, "plain data"),
        ("tuner.sweep(job { vary = { threads = {} } })", 2, "list of values"),
        ("tuner.sweep(job { changes = { threads = 64 } })", 2, "list of tables"),
        ("tuner.sweep(job { changes = { 64 } })", 2, "each change"),
        ("tuner.sweep(job { changes = { { slack = 0 } }, vary = { slack = { 0 } } })", 2, "both changes and vary"),
        ("tuner.inspect({ { 1, 2 }, { 3 } })", 2, "same length"),
        ("tuner.inspect({ 1.5 })", 2, "whole numbers"),
        ("tuner.read('missing.npy')", 2, "missing.npy"),
        ("tuner.describe(5)", 2, "must be a string"),
        ("tuner.print()", 2, "list of rows"),
        ("tuner.csv('no/such/folder.csv', {})", 2, "cannot write the CSV"),
    ],
)
def test_an_error_names_the_scripts_line(no_gpu, script, text, code, expected):
    message = refusal(no_gpu, "run", script(text), code=code)
    assert "mine.lua:2: " in message and expected in message


def test_a_script_can_catch_an_error(no_gpu, script):
    assert no_gpu.json("run", script("return { (pcall(tuner.tune, job {})), 'went on' }")) == [False, "went on"]


def test_an_unknown_script(no_gpu):
    assert 'did you mean "splits"' in refusal(no_gpu, "run", "split")
    assert "missing.lua" in refusal(no_gpu, "run", "missing.lua")
