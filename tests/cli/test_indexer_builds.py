"""What the indexer's plans promise, and that its options compile. It needs no GPU."""

import itertools
import operator

import pytest
from disassembly import illegal_copies

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "min": min, "max": max}
OPERATORS["cdiv"] = lambda a, b: -(-a // b)
ROWS = (0, 1, 63, 64, 65, 409, 410, 512, 513, 8192, 1 << 17)


def evaluate(tree, values):
    if isinstance(tree, list):
        return OPERATORS[tree[0]](evaluate(tree[1], values), evaluate(tree[2], values))
    return values.get(tree, tree)


def plan_of(machine, kernel, shape):
    return machine.json("emit", kernel, "--shape", shape, "--arch", "sm_90a")["plan"]


@pytest.mark.parametrize(
    ("kernel", "shape", "unit"),
    [
        ("indexer", "rows=1,width=1", 64),
        ("indexer_paged", "rows=1,width=1,heads=16,page_size=256,requests=true", 256),
        ("indexer_unpaged", "rows=1,max_length=1,values=true", 1),
    ],
)
def test_any_batch_takes_one_way_within_256_mib(compiler, kernel, shape, unit):
    plan = plan_of(compiler, kernel, shape)
    for rows, length in itertools.product(ROWS, (0, 2048, 2304, 32768, 163840, 1 << 20)):
        values = {"rows": rows, "width": length // unit, "max_length": length, "k": 2048}
        sizes = [evaluate(region, values) for region in plan["workspace"]]
        assert sum(-(-size // 256) * 256 for size in sizes) <= 256 << 20
        launched = [launch["function"] for launch in plan["launches"] if evaluate(launch["grid"][0], values)]
        if rows == 0 or length <= (0 if "values" in shape else 2048):
            assert (sum(sizes), launched) == (0, ["indexer_select"] if rows else [])
        elif rows <= 512 and 4 * rows * length <= 256 << 20:
            assert (sum(sizes), launched) == (4 * rows * length, ["indexer_score", "indexer_select"])
        else:
            assert launched == ["indexer_count", "indexer_list", "indexer_stream"]


def test_a_table_that_holds_too_many_positions_is_refused(compiler):
    done = compiler.autotune("emit", "indexer_paged", "--shape", "rows=1,width=4097,page_size=256", code=None)
    assert done.returncode != 0 and "more than 1048576 positions" in done.stderr


@pytest.mark.parametrize(
    ("kernel", "shape", "arch"),
    [
        ("indexer_paged", "rows=8,width=512,requests=true", "sm_90a"),
        ("indexer_unpaged", "rows=8,max_length=3000,heads=16,positions=true,values=true", "sm_120"),
        ("store_indexer_keys", "tokens=8,page_size=48,dtype=f16", "sm_80"),
        ("quantize_indexer_queries", "tokens=8,weights=true", "sm_80"),
    ],
)
def test_the_options_compile(compiler, kernel, shape, arch):
    assert "warning" not in compiler.autotune("build", kernel, "--shape", shape, "--arch", arch).stderr
    assert compiler.sql("SELECT arch FROM cubin") == [(arch,)]
    assert not illegal_copies(compiler)
