"""A script may compare a result exactly, as a set, or with its own check."""

import pytest
from picks import DEFAULT, SHAPE, copy_pick, edit, refusal, tune

CHECK = '{ launch("pick_check", { grid = s.rows, block = 32, args = { "out", %s, s.rows * s.cols, %s } }) }'
OWN = CHECK % ('expected("out")', "faults()")


def comparing(folder, result):
    script = copy_pick(folder)
    edit(script, "repeatable = true,", f"repeatable = true, compare = function(s) return {result} end,")
    return script


@pytest.mark.parametrize(
    ("how", "bug", "words"),
    [
        ('"exact"', "none", None),
        ('"exact"', "swapped", "192 of 192 elements fail (their bits differ)"),
        ('"exact"', "minus_zero", "out[1, 0] is -0, and the reference has 0"),
        ('"set"', "swapped", None),
        ('"set"', "repeated", "and the row has 2 of those, not 1; 2 of 192 elements fail"),
        ('"set"', "partial", "the reference's out[23, 7] is"),
        (OWN, "minus_zero", None),
        (OWN, "repeated", "out[23, 7] fails the script's own check; 1 of 192 elements do"),
    ],
    ids=range(8),
)
def test_each_comparison_passes_and_refuses_what_it_should(either, tmp_path, how, bug, words):
    result = tune(either, comparing(tmp_path, f"{{ out = {how} }}"), shape=f"rows=24,bug={bug}")
    if words:
        assert result["variant"] == DEFAULT and words in result["first_failure"]
    else:
        assert result["outcomes"]["ok"] == 2 and result["outcomes"]["wrong"] == 0


def test_the_comparison_may_depend_on_the_shape(stand_in, tmp_path):
    script = comparing(tmp_path, '{ out = s.cols == 8 and "set" or "exact" }')
    assert tune(stand_in, script, shape="rows=24,bug=swapped")["outcomes"]["wrong"] == 0
    assert tune(stand_in, script, shape="rows=24,cols=4,bug=swapped")["outcomes"]["wrong"] == 1


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ('"exact"', "a comparison under each output's name"),
        ('{ source = "exact" }', '"source", which is not an output'),
        ('{ out = "close" }', '"exact", "set", or a list of launches'),
        ("{ out = {} }", "a list of 1 to 8 launches"),
        ("{ out = %s }" % (CHECK % ('expected("picks")', "faults()")), '"picks", which is not an output'),
        ("{ out = %s }" % (CHECK % ('expected("out")', "wide(0)")), "could never fail"),
    ],
    ids=range(6),
)
def test_a_bad_comparison_is_refused_with_its_line(stand_in, tmp_path, result, words):
    message = refusal(stand_in, comparing(tmp_path, result), *SHAPE)
    assert words in message and "pick.lua:" in message


def test_a_variant_cannot_see_the_reference(no_gpu, tmp_path):
    script = copy_pick(tmp_path)
    edit(script, 'local finish = { picked, "scale"', 'local finish = { expected("out"), "scale"')
    assert "for the launches of compare() alone" in refusal(no_gpu, "emit", script, *SHAPE)
