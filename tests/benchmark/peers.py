"""Other projects' kernels, to time beside ours. They are optional, and never part of this repository.

KERNWRIGHT_PEERS names a folder of archives. Each function gives {name: settings}, without the peers that are not there.

    deepgemm.tar.xz  the package deep_gemm, from vLLM 0.35's wheel. It compiles its kernels with nvcc
    flashmla.tar.xz  _flashmla_C.abi3.so, from vLLM 0.35's wheel
    vllm.tar.xz      _C_stable_libtorch.abi3.so, from vLLM 0.35's wheel
    sglang.tar.xz    sglang_topk.so, which is SGLang 1.0's topk_v2.cuh compiled in its exact mode, and tvm_ffi

A peer's schedule is made once and not timed, as an engine shares it among a step's layers. Nor is padding of heads.
"""

import ctypes
import os
import shutil
import sys
import tarfile
import tempfile
from functools import cache, partial
from pathlib import Path

import torch

I32 = {"device": "cuda", "dtype": torch.int32}
_SITE = tempfile.TemporaryDirectory()


@cache
def unpack(name):
    """The folder that holds the peer's files and is on Python's path, or None."""
    folder = os.environ.get("KERNWRIGHT_PEERS")
    if not folder or not (archive := Path(folder, f"{name}.tar.xz")).is_file():
        return None
    with tarfile.open(archive) as files:
        files.extractall(_SITE.name, filter="data")
    sys.path.insert(0, _SITE.name)
    return Path(_SITE.name)


def flashmla():
    """Its operators, or None."""
    if not (site := unpack("flashmla")):
        return None
    torch.ops.load_library(site / "_flashmla_C.abi3.so")
    return torch.ops._flashmla_C


def two_caches(sets, window, pooled, sink, scale):
    """FlashMLA's decode, for sets of (q, the window's indices, the pooled cache's). It needs 64 or 128 heads."""
    if not (theirs := flashmla()):
        return {}
    tokens, _, heads, _ = sets[0][0].shape
    padding = max(0, 64 - heads)
    padded = {q.data_ptr(): torch.nn.functional.pad(q, (0, 0, 0, padding)) for q, *_ in sets}
    sink = torch.nn.functional.pad(sink, (0, padding))

    def decode(q, near, far, *, steps, plan):
        q, near, far = (tensor.view(-1, steps, *tensor.shape[2:]) for tensor in (padded[q.data_ptr()], near, far))
        out, lse, *plan[:] = theirs.sparse_decode_fwd(q, window, near, None, sink, *plan, pooled, far, None, 512, scale)
        return out[:, :, :heads], lse[:, :heads]

    return {"FlashMLA": [partial(decode, steps=steps, plan=[None, None]) for steps in {1, 2, 4, tokens}]}


def _sglang_writers(site, lengths):
    ctypes.CDLL(str(site / "tvm_ffi/lib/libtvm_ffi.so"), ctypes.RTLD_GLOBAL)
    sglang, rows = __import__("tvm_ffi").load_module(str(site / "sglang_topk.so")), len(lengths)
    if rows > 1024:
        zeros = torch.zeros(rows, **I32)
        return [lambda scores, out: sglang.transform_ragged(scores, lengths, None, zeros, out)]
    plan = torch.zeros(rows + 1, 2, **I32)
    sglang.plan(lengths, plan, -1)
    return [lambda scores, out: sglang.transform_paged(scores, lengths, None, out, 64, plan, None)]


def _vllm_writers(site, lengths, k):
    torch.ops.load_library(site / "_C_stable_libtorch.abi3.so")
    vllm, rows, longest = torch.ops._C, len(lengths), int(lengths.max())
    if rows > 1024:
        zeros = torch.zeros(rows, **I32)
        return [lambda s, out: vllm.top_k_per_row_prefill(s, zeros, lengths, out, rows, s.stride(0), 1, k)]

    def with_workspace(function):
        space = torch.zeros(1 << 20, device="cuda", dtype=torch.uint8)
        return lambda scores, out: function(scores, lengths, out, space, k, longest)

    functions = [vllm.persistent_topk, vllm.cooperative_topk] if rows <= 64 else [vllm.persistent_topk]
    return [with_workspace(function) for function in functions]


def selection(lengths, k):
    """Functions of the scores that give positions, unsorted, and no values. Both peers are exact."""

    def into_new(write):
        def run(scores):
            out = torch.empty(len(lengths), k, **I32)
            write(scores, out)
            return out

        return run

    writers = {}
    if site := unpack("sglang"):
        writers["SGLang"] = _sglang_writers(site, lengths)
    if site := unpack("vllm"):
        writers["vLLM"] = _vllm_writers(site, lengths, k)
    return {name: [into_new(write) for write in settings] for name, settings in writers.items()}


def indexer(lengths, steps, k):
    """DeepGEMM's scores and then a top-k, for sets of (q, cache, weights, table), with `steps` queries for a request.

    They give positions, not slots. For a prompt, the copy out of the paged cache is timed.
    """
    if not unpack("deepgemm"):
        return {}
    os.environ.setdefault("CUDA_HOME", str(Path(shutil.which("nvcc")).resolve().parents[1]))
    deepgemm = __import__("deep_gemm")
    deepgemm.set_pdl(True)
    if steps > 8:
        zeros, longest = torch.zeros_like(lengths), -(-int(lengths.max()) // 64) * 64

        def scores(q, keys, weights, table):
            pages, words = table[0, : longest // 64], keys.view(len(keys), -1).view(torch.float32)
            codes = words[:, :2048].index_select(0, pages).view(torch.float8_e4m3fn).view(-1, 128)
            flat = codes, words[:, 2048:].index_select(0, pages).view(-1)
            return deepgemm.fp8_fp4_mqa_logits((q, None), flat, weights, zeros, lengths, longest)
    else:
        native = steps if steps in (2, 4) else 1
        ends = lengths.view(-1, native)
        plan = deepgemm.get_paged_mqa_logits_metadata(ends, 64, 66 if native == 4 else 132)

        def scores(q, keys, weights, table):
            table = table if native == steps else table.repeat_interleave(steps, 0)
            grouped = q.unflatten(0, (-1, native)), None
            return deepgemm.fp8_fp4_paged_mqa_logits(grouped, keys, weights, ends, table, plan, 64 * table.shape[1])

    return {
        f"DeepGEMM+{name}": [lambda *inputs, select=select: select(scores(*inputs)) for select in settings]
        for name, settings in selection(lengths, k).items()
    }
