"""The indexer's kernels under the tuner's own checks."""

import pytest

SHAPES = [
    ("indexer_paged", "rows=50,width=99,k=300,table_rows=11,pages=999,heads=32,page_size=32,requests=true,values=true"),
    (
        "indexer_paged",
        "rows=600,width=20,k=99,table_rows=7,pages=600,heads=16,page_size=96,requests=true,positions=true",
    ),
    ("indexer_unpaged", "rows=30,max_length=3001,k=200,key_count=20000,positions=true,values=true,scores=true"),
]


@pytest.mark.parametrize(("kernel", "shape"), SHAPES)
def test_no_variant_fails_the_tuners_checks(gpu, kernel, shape):
    (result,) = gpu.json(kernel, "--shape", shape, "--trials", 3)
    assert {name for name, count in result["outcomes"].items() if count} == {"ok"}, result["first_failure"]
