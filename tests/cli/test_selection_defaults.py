"""How top-k divides its rows when nothing is tuned."""

import pytest


@pytest.mark.parametrize(
    ("shape", "cluster"),
    [
        ("rows=40,cols=5000", 1),
        ("rows=40,cols=20000", 2),
        ("rows=40,cols=50000", 4),
        ("rows=21,cols=100000", 8),
        ("rows=40,cols=50000,lengths=true", 2),
    ],
)
def test_long_rows_are_cut_finer_unless_they_are_ragged(compiler, shape, cluster):
    variant = compiler.json("emit", "topk_indices", "--shape", f"{shape},k=2048", "--arch", "sm_90a")["variant"]
    assert variant["cluster"] == cluster
