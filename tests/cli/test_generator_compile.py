"""Real NVRTC compiles of sparse_attention. They need no GPU."""

import random
import re
import struct

import pytest

KERNEL = "sparse_attention"
ARCHS = ["sm_80", "sm_89", "sm_90a", "sm_100", "sm_120"]
HEADS = [1, 128, 7, 16, 17, 33, 64, 100, 127, 8]
TOPK = [2048, 1, 17, 333, 2047, 4099, 64]


def pairs(values):
    return ",".join(f"{name}={str(value).lower()}" for name, value in values.items())


def instructions(cubin):
    """The executable sections alone: the rest of the file can differ when the code does not."""
    assert cubin.startswith(b"\x7fELF")
    table, entry_bytes, count = struct.unpack_from("<Q10xHH", cubin, 0x28)
    sections = (struct.unpack_from("<8xQ8xQQ", cubin, table + i * entry_bytes) for i in range(count))
    code = b"".join(cubin[offset : offset + size] for flags, offset, size in sections if flags & 4)
    assert len(code) > 1000
    return code


def build(machine, shape, settings, arch="sm_90a"):
    """The stored instructions, or None when the script declines."""
    done = machine.autotune("build", KERNEL, "--shape", shape, "--set", pairs(settings), "--arch", arch, code=None)
    if done.returncode != 0:
        assert " declines " in done.stderr, f"{shape} {pairs(settings)} {arch}: {done.stderr}"
        return None
    [(code,)] = machine.sql("SELECT code FROM build JOIN cubin ON id = cubin_id")
    return instructions(code)


@pytest.mark.parametrize("seed", range(20))
def test_a_sampled_variant_compiles(compiler, seed):
    rng, described = random.Random(seed), compiler.json("list", KERNEL)
    shape = {"tokens": rng.choice([1, 8, 300]), "heads": HEADS[(seed + seed // 10) % 10], "topk": TOPK[seed % 7]}
    for dim in described["dimensions"]:
        if dim["kind"] == "choice":  # each value in turn, in an order of the dimension's own
            turns = random.Random(dim["name"]).sample(range(20), 20)
            shape[dim["name"]] = dim["values"][turns[seed] % len(dim["values"])]
    for _ in range(200):
        variant = {p["name"]: rng.choice(p["values"]) for p in described["parameters"]}
        variant["family"] = "wgmma" if seed % 10 == 2 else "mma"
        if build(compiler, pairs(shape), variant, ARCHS[seed % 5]):
            return
    pytest.fail(f"every sampled variant declines {shape}")


def test_each_value_of_the_main_parameters_changes_the_code(compiler):
    shape = "tokens=8,heads=16,topk=2048"
    space = {p["name"]: p["values"] for p in compiler.json("list", KERNEL)["parameters"]} | {"splits": [1, 8, 128]}
    base = compiler.json("emit", KERNEL, "--shape", shape, "--set", "splits=8", "--arch", "sm_90a")["variant"]
    seen = {build(compiler, shape, base): "the default"}
    for name in ("splits", "stages", "mask", "swizzle"):
        for value in (value for value in space[name] if value != base[name]):
            code = build(compiler, shape, base | {name: value}) or build(compiler, shape, {"splits": 8, name: value})
            assert code, f"{name}={value} always declines"
            assert code not in seen, f"{name}={value} compiles to the same code as {seen[code]}"
            seen[code] = f"{name}={value}"


def test_emitted_source_compiles_by_itself(compiler, tmp_path):
    source = compiler.autotune("emit", KERNEL, "--shape", "8x16x2048").stdout
    zeros = "0," * len(compiler.json("emit", KERNEL, "--shape", "8x16x2048")["plan"]["launches"][0]["params"])
    assert not re.search(r"^\s*(#\s*include|//%)|\$\{", source, re.MULTILINE)
    (tmp_path / "emitted.cu").write_text(source)
    (tmp_path / "emitted.lua").write_text(
        f'local function plan() return {{ launch("{KERNEL}", {{ grid = 1, block = 32, args = {{ {zeros} }} }}) }} end\n'
        'return kernel({ name = "emitted", template = "emitted.cu", shape = { dim.fixed("n") },\n'
        '  args = { output("y", f32, { 1 }) }, plan = plan, reference = plan })\n'
    )
    [built] = compiler.json("build", tmp_path / "emitted.lua", "--shape", "1", "--arch", "sm_90a")
    assert built["launches"][0]["registers"] > 32
