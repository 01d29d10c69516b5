"""Shipped winners, in a build of the command that carries tests/data/shipped.jsonl; and those under cache/."""

import json

import pytest
from harness import PICK, ROOT
from picks import DEFAULT, copy_pick, edit, tried, tune, winners

HERE, ELSEWHERE = {"threads": 256, "slack": 1}, {"threads": 32, "slack": 0}


def shipping(machine, *words, **options):
    return machine.execute(machine.build / "bin/autotune_shipping", *words, **options).stdout


def shown(machine, shape, *words, script=PICK):
    return json.loads(shipping(machine, "--json", "show", script, "--shape", shape, *words))[0]


def test_the_model_then_the_architecture(stand_in):
    entry = shown(stand_in, "rows=20,cols=12")
    assert (entry["variant"], entry["origin"], entry["tuned"]) == (HERE, "compiled", False)
    assert "shipped winner for Stand-in GPU under an older revision, not measured here" in entry["why"]
    assert not entry["shipped"]["adapted"] and "median_us" not in entry
    assert shown(stand_in, "rows=20,cols=12", "--profile", "first")["variant"] == {"threads": 128, "slack": 1}
    assert shown(stand_in, "rows=20,cols=12", "--device", "1")["variant"] == ELSEWHERE
    for other in shown(stand_in, "rows=20,cols=12", "--arch", "sm_80"), shown(stand_in, "rows=80,cols=12"):
        assert other["variant"] == DEFAULT and "shipped" not in other


def test_a_near_buckets_shipped_winner_comes_before_the_default(stand_in):
    entry = shown(stand_in, "rows=40,cols=12")
    assert (entry["variant"], entry["origin"], entry["from_key"]) == (HERE, "compiled", "rows=17..32,cols=12")
    assert "shipped winner of the near bucket rows=17..32,cols=12" in entry["why"]


def test_a_shipped_winner_comes_before_a_stored_neighbour(stand_in, tmp_path):
    script = copy_pick(tmp_path, threads="64, 32, 128, 256", slack="0, 1")
    tune(stand_in, script, "--trials", "1", shape="rows=40,cols=12")
    assert shown(stand_in, "rows=20,cols=12", script=script)["variant"] == HERE


def test_a_hint_gives_way_to_the_scripts_rules(no_gpu, tmp_path):
    lost_values, declined = shown(no_gpu, "rows=20,cols=13"), shown(no_gpu, "rows=20,cols=14")
    assert (lost_values["variant"], declined["variant"]) == ({"threads": 256, "slack": 0}, HERE)
    assert lost_values["shipped"]["adapted"] and "the nearest that the script allows" in declined["why"]
    assert "shipped" not in shown(no_gpu, "rows=20,cols=15")

    script = copy_pick(tmp_path, slack="0, 1", more='{ "fresh", { 1, 2 } },')
    edit(script, "repeatable = true,", "repeatable = true, default = function() return { fresh = 2 } end,")
    assert shown(no_gpu, "rows=20,cols=12", script=script)["variant"] == ELSEWHERE | {"fresh": 2}


def test_with_no_gpu_it_is_what_gets_compiled(no_gpu):
    text = shipping(no_gpu, PICK, "--shape", "rows=20,cols=12")
    assert "threads=32,slack=0\n  the shipped winner for Another GPU" in text and "nothing was checked" in text
    for words, variant in ([], ELSEWHERE), (["--set", "slack=0"], DEFAULT):
        (built,) = json.loads(shipping(no_gpu, "--json", "build", PICK, "--shape", "rows=20,cols=12", *words))
        assert built["variant"] == variant and ("shipped" in built) == (not words)


def test_the_search_starts_from_them(stand_in, tmp_path):
    script, own = copy_pick(tmp_path, threads="64, 32, 128, 256", slack="0, 1"), ("--shape", "rows=20,cols=12")
    shipping(stand_in, script, "--shape", "rows=80,cols=12", "--trials", "3")
    assert tried(stand_in) == [DEFAULT, HERE, {"threads": 128, "slack": 1}]
    stand_in.sql("DELETE FROM winner")

    shipping(stand_in, script, *own, "--budget", "1ms", STAND_IN_FASTEST=256)
    assert (tried(stand_in), winners(stand_in)) == ([], [HERE])
    assert "shipped" not in shown(stand_in, "rows=20,cols=12", script=script)
    stand_in.sql("DELETE FROM winner")

    edit(script, "repeatable = true,", 'prune = function(_, v) return v.threads == 256 and "too many" end,')
    shipping(stand_in, script, *own, "--trials", "1")
    assert tried(stand_in) == [HERE]


def test_export_writes_the_same_format_and_needs_no_code(stand_in, tmp_path):
    winner = tune(stand_in, copy_pick(tmp_path))
    stand_in.sql("UPDATE cubin SET code = x''")
    text = stand_in.autotune("export").stdout
    line, example = json.loads(text), json.loads((ROOT / "tests/data/shipped.jsonl").read_text().splitlines()[0])
    assert list(line) == list(example) and [line] == stand_in.json("export", "pick")
    assert all(line[name] == winner[name] for name in ("kernel", "key", "device", "profile", "variant"))
    assert line["median_us"] == pytest.approx(winner["median_us"], abs=1e-3)
    stand_in.autotune("export", "-o", tmp_path / "winners.jsonl")
    assert (tmp_path / "winners.jsonl").read_text() == text
    assert "has no winners of topk" in stand_in.autotune("export", "topk", code=1).stderr


@pytest.mark.parametrize("path", sorted((ROOT / "cache/shipped").glob("*.jsonl")), ids=lambda path: path.name)
def test_each_shipped_winner_is_still_found(no_gpu, path):
    groups = {}
    for line in map(json.loads, path.read_text().splitlines()):
        groups.setdefault((line["kernel"], line["profile"], line["arch"]), []).append(line["key"])
    for (kernel, profile, arch), keys in groups.items():
        shapes = [f"--shape={key}" for key in keys]
        for entry in no_gpu.json("show", kernel, *shapes, "--profile", profile, "--arch", arch):
            assert entry["shipped"]["profile"] == profile, entry
