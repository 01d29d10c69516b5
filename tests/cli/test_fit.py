"""A variant that the device cannot launch fails when it is loaded, with the reason."""

import json
import math
import sys
from dataclasses import replace

import pytest
from harness import BUILD, ROOT
from picks import DEFAULT, SHAPE, copy_pick, edit, trials, tune, winners

# What the variant with 128 threads asks for, a device that lacks it, and the reason.
CLUSTER = ("grid = 13 * grid, cluster = v.threads == 128 and 13 or 1", {"STAND_IN_CLUSTER": 12}, "a cluster of 13 ")
THREADS = ("grid = grid", {"STAND_IN_THREADS": 96}, "a block has 128 threads")
MEMORY = ("grid = grid, smem_bytes = 1000 * v.threads", {"STAND_IN_SMEM": 99 << 10}, "needs 128000 bytes")


def demanding_pick(folder, options):
    script = copy_pick(folder)
    edit(script, '"pick_gather", { grid = grid', f'"pick_gather", {{ {options}')
    return script


@pytest.mark.parametrize(
    ("options", "device", "reason"), [CLUSTER, THREADS, MEMORY], ids=["cluster", "threads", "smem"]
)
def test_loading_says_what_the_device_lacks(stand_in, tmp_path, options, device, reason):
    stand_in.autotune("build", demanding_pick(tmp_path, options), *SHAPE, "--set", "threads=128")
    words = (sys.executable, ROOT / "tests/resolver.py", BUILD / "lib/libkernwright_rt.so", "pick", "rows=24")
    plain = replace(stand_in, build=BUILD)
    assert json.loads(plain.execute(*words).stdout) == [2]
    (message,) = json.loads(plain.execute(*words, **device).stdout)
    assert "pick_gather does not fit this GPU" in str(message) and reason in message


def test_the_tuner_records_it_as_declined(stand_in, tmp_path):
    options, device, reason = CLUSTER
    tune(stand_in, demanding_pick(tmp_path, options), **device)
    ((outcome, message),) = [trial[1:] for trial in trials(stand_in) if trial[0]["threads"] == 128]
    assert outcome == "declined" and reason in message
    assert winners(stand_in) == [DEFAULT]


@pytest.mark.parametrize("arch", ["sm_90", "sm_100a", "sm_120a"])  # none of which has shipped winners
@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        ("sparse_attention", "tokens=1,heads=16"),
        ("sparse_attention", "tokens=64,heads=16"),
        ("sparse_attention_fp8", "tokens=10,heads=16"),
        ("topk", "rows=1,cols=1048576,k=2048"),
        ("indexer", "rows=1,width=2048"),
    ],
)
def test_a_default_variant_asks_only_for_clusters_that_every_gpu_fits(compiler, kernel, shape, arch):
    launches = compiler.json("emit", kernel, "--shape", shape, "--arch", arch)["plan"]["launches"]
    assert max(math.prod(launch["cluster"]) for launch in launches) <= 8
