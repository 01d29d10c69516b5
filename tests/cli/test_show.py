"""autotune show."""

from dataclasses import replace

from harness import PICK
from picks import DEFAULT, FASTEST, KEY, SHAPE, copy_pick, edit, tune


def resolve(machine, script, *words, shape="rows=24", **env):
    (entry,) = machine.json("show", script, "--shape", shape, *words, **env)
    return entry


def test_an_empty_database(no_gpu):
    assert no_gpu.json("show") == []
    entry = resolve(no_gpu, PICK)
    assert (entry["origin"], entry["tuned"], entry["variant"]) == ("compiled", False, DEFAULT)
    assert not no_gpu.db.exists()


def test_a_build_is_marked_untimed(no_gpu):
    no_gpu.autotune("build", PICK, *SHAPE, "--set", "threads=256", "--arch", "sm_80")
    (entry,) = no_gpu.json("show")
    assert (entry["kind"], entry["kernel"], entry["key"], entry["variant"]["threads"]) == ("build", "pick", KEY, 256)
    assert "untimed build" in no_gpu.autotune("show").stdout
    assert resolve(no_gpu, "pick")["why"] == "not tuned: it is an untimed build for sm_80"
    assert resolve(no_gpu, PICK, "--arch", "sm_90a")["origin"] == "compiled"
    assert no_gpu.json("show", "--arch", "sm_90a") == no_gpu.json("show", "sparse_attention") == []


def test_each_origin_of_a_winner(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tuned = tune(stand_in, script)

    own = resolve(stand_in, script, shape="rows=17")
    assert (own["origin"], own["tuned"], own["variant"]) == ("winner", True, FASTEST)
    assert own["median_us"] == tuned["median_us"]
    assert resolve(stand_in, script, "--profile", "other")["profile"] == "default"
    assert [len(stand_in.json("show", script, "--profile", name)) for name in ("spread", "first")] == [1, 0]

    borrowed = resolve(stand_in, script, shape="rows=60")
    assert (borrowed["origin"], borrowed["tuned"], borrowed["from_key"]) == ("neighbour", False, KEY)
    assert resolve(stand_in, script, shape="rows=24,cols=16")["origin"] == "compiled"
    for elsewhere in resolve(stand_in, script, "--device", "1"), resolve(replace(stand_in, driver="none"), script):
        assert (elsewhere["origin"], elsewhere["tuned"], elsewhere["variant"]) == ("untimed", False, FASTEST)

    edit(script, "+ v.slack,", "+ v.slack + 1,")
    assert "winner, stale" in stand_in.autotune("show", script).stdout
    hinted = resolve(stand_in, script)
    assert (hinted["origin"], hinted["variant"]) == ("compiled", FASTEST)
