"""Parameters that belong to one family of variants."""

import pytest
from picks import SHAPE, copy_pick, edit, refusal, tried, tune

FAMILIES = """
    { "family", { "a", "b" } },
    { "of_a", { 1, 2, 3 }, only = { "family", "a" } },
    { "of_b", { 7, 5 }, only = { "family", "b" } },
"""


@pytest.fixture
def script(tmp_path):
    script = copy_pick(tmp_path, more=FAMILIES)
    default = 'default = function(_, _, given) return { threads = given.family == "b" and 128 or 64, of_b = 5 } end,'
    edit(script, "repeatable = true,", f"repeatable = true, {default}")
    return script


@pytest.mark.parametrize("strategy", ["auto", "model", "random", "exhaustive"])
def test_a_search_varies_only_the_parameters_that_apply(stand_in, script, strategy):
    tune(stand_in, script, "--strategy", strategy)
    seen = [(v["threads"], v["family"], v["of_a"], v["of_b"]) for v in tried(stand_in)]
    assert seen[:2] == [(64, "a", 1, 7), (128, "b", 1, 5)]
    each = [("a", 1, 7), ("a", 2, 7), ("a", 3, 7), ("b", 1, 5), ("b", 1, 7)]
    assert sorted(seen) == [(threads, *rest) for threads in (64, 128) for rest in each]


def test_setting_a_familys_parameter_asks_for_that_family(no_gpu, script):
    def variant(settings):
        return no_gpu.json("emit", script, *SHAPE, "--set", settings)["variant"]

    assert variant("of_b=7") == {"threads": 128, "slack": 0, "family": "b", "of_a": 1, "of_b": 7}
    assert variant("of_b=7,family=a")["family"] == "a"


@pytest.mark.parametrize("only", ['{ "family", "c" }', '{ "of_a", 1 }', '{ "of_b", 7 }', '{ "nothing" }', "{}"])
def test_a_bad_condition_is_refused(no_gpu, script, only):
    edit(script, '{ "family", "b" } }', only + " }")
    assert '"only" of of_b must be { name, value }' in refusal(no_gpu, "list", script)
