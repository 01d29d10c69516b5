"""Which schedule sparse attention starts from."""

import pytest

PLAIN, FP8, PACKED = "sparse_attention", "sparse_attention_fp8", "sparse_attention_packed"


def emit(machine, kernel, shape, *words):
    return machine.json("emit", kernel, "--shape", f"{shape},lengths=true", *words)


@pytest.mark.parametrize(
    ("kernel", "shape", "schedule"),
    [
        (PLAIN, "tokens=8,heads=16", "fixed"),
        (PLAIN, "tokens=150,heads=16,topk=32768", "fixed"),
        (PLAIN, "tokens=150,heads=16", "balanced"),
        (PLAIN, "tokens=101,heads=128,topk=1024", "balanced"),
        (FP8, "tokens=150,heads=8", "fixed"),
        (FP8, "tokens=101,heads=128,topk=1024", "balanced"),
        (PACKED, "tokens=150,heads=64,topk=1024", "balanced"),
        (PLAIN, "tokens=603,heads=16,topk=512", "united"),
        (PLAIN, "tokens=603,heads=5,topk=512", "united"),
        (FP8, "tokens=603,heads=8,topk=512", "united"),
        (PACKED, "tokens=603,heads=32,topk=512,slot_bytes=528", "united"),
        (PACKED, "tokens=603,heads=16,batch_invariant=true", "fixed"),
    ],
)
def test_the_default_schedule(compiler, kernel, shape, schedule):
    assert emit(compiler, kernel, shape)["variant"]["schedule"] == schedule


@pytest.mark.parametrize(("tokens", "schedule"), [(64, "fixed"), (96, "balanced"), (132, "fixed"), (160, "balanced")])
def test_rows_without_lengths_are_balanced_only_where_they_divide_badly(compiler, tokens, schedule):
    variant = compiler.json("emit", PLAIN, "--shape", f"tokens={tokens},heads=128")["variant"]
    assert (variant["schedule"], variant["relay"]) == (schedule, schedule == "balanced")


def test_asking_for_splits_asks_for_the_fixed_schedule(compiler):
    variant = emit(compiler, PLAIN, "tokens=150,heads=16", "--set", "splits=3")["variant"]
    assert (variant["schedule"], variant["splits"]) == ("fixed", 3)


def test_a_gpu_without_wgmma_balances_but_does_not_unite(compiler):
    schedules = [emit(compiler, PLAIN, f"tokens={n}", "--arch", "sm_80")["variant"]["schedule"] for n in (150, 4096)]
    assert schedules == ["balanced", "fixed"]


@pytest.mark.parametrize("kernel", [PLAIN, FP8])
def test_share_is_accepted_as_it_was_released(compiler, kernel):
    assert emit(compiler, kernel, "tokens=64,heads=128", "--set", "share=true,producers=2")["variant"]["share"]


@pytest.mark.parametrize(
    ("shape", "wanted"),
    [
        ("tokens=4,heads=48,topk=128", {"family": "mma", "merge": "cluster", "splits": 8}),
        ("tokens=6,heads=24,topk=512", {"family": "mma", "merge": "kernel"}),
        ("tokens=4,heads=48", {"family": "wgmma", "splits": 16, "overlap": "late"}),
        ("tokens=200,heads=96", {"family": "wgmma", "schedule": "balanced"}),
        ("tokens=2,heads=24,topk=512", {"family": "mma", "splits": 16}),
        ("tokens=40,heads=48,topk=512", {"family": "wgmma", "splits": 2, "merge": "cluster"}),
        ("tokens=147,heads=48,topk=512", {"family": "wgmma", "schedule": "balanced"}),
        ("tokens=30,heads=96,topk=4096", {"family": "wgmma", "splits": 2, "stages": 5}),
        ("tokens=1500,heads=12,topk=512", {"schedule": "united", "relay": True, "stages": 4}),
        ("tokens=8000,heads=12", {"schedule": "united", "relay": False, "stages": 5}),
        ("tokens=400,heads=96", {"family": "wgmma", "evict": "normal"}),
    ],
)
def test_defaults_where_no_winner_is_shipped(compiler, shape, wanted):
    assert wanted.items() <= compiler.json("emit", PLAIN, "--shape", shape)["variant"].items()
