"""Bulk copies are native, and are fenced from the loads of the bytes that they replace."""

import pytest
from disassembly import imported_syscalls, listings, unfenced_bulk_copies

BULK = "family=mma,copy=bulk,swizzle=padded,tile=32,merge=kernel"
REFILLS = {
    "mma": ("sparse_attention", f"{BULK},splits=8,stages=2"),
    "mma-fp8": ("sparse_attention_fp8", f"{BULK},splits=8,stages=2"),
    "mma-fp8-one-stage": ("sparse_attention_fp8", f"{BULK},splits=8,stages=1"),
    "wgmma-fp8": ("sparse_attention_fp8", "family=wgmma,fetch=bulk,splits=1"),
    "wgmma-fp8-next-item": ("sparse_attention_fp8", "family=wgmma,fetch=bulk,splits=64,merge=kernel"),
    "mma-fp8-balanced": ("sparse_attention_fp8", "family=mma,copy=bulk,schedule=balanced"),
    "wgmma-fp8-united": ("sparse_attention_fp8", "family=wgmma,fetch=bulk,schedule=united"),
    "wgmma-fp8-relay": ("sparse_attention_fp8", "family=wgmma,fetch=bulk,schedule=balanced,relay=true"),
}


def build(machine, kernel, settings, arch):
    machine.autotune("build", kernel, "--shape", "tokens=8,heads=16", "--set", settings, "--arch", arch)


@pytest.mark.parametrize(("kernel", "settings"), REFILLS.values(), ids=REFILLS)
def test_a_fence_lies_between_reading_a_stage_and_refilling_it(compiler, kernel, settings):
    build(compiler, kernel, settings, "sm_90a")
    (listing,) = listings(compiler)
    assert not unfenced_bulk_copies(listing)


def test_sliced_fences_too(compiler):
    build(compiler, "sparse_attention_fp8", "family=sliced,splits=4,occupants=3", "sm_90a")
    (listing,) = listings(compiler)
    assert not unfenced_bulk_copies(listing, r"F2FP\.F16\.E4M3")  # its other wide loads are of the keys' addresses


def test_a_stage_that_is_filled_once_pays_for_no_fence(compiler):
    build(compiler, "sparse_attention", f"{BULK},splits=32,stages=2", "sm_90a")
    (listing,) = listings(compiler)
    assert "UBLKCP" in listing and "MEMBAR" not in listing


@pytest.mark.parametrize(("kernel", "arch"), [("sparse_attention", "sm_121a"), ("sparse_attention_fp8", "sm_120")])
def test_a_bulk_copy_is_an_instruction_and_not_a_call(compiler, kernel, arch):
    build(compiler, kernel, f"{BULK},splits=8,stages=1", arch)
    (listing,) = listings(compiler)
    assert not imported_syscalls(compiler)
    assert not unfenced_bulk_copies(listing)
