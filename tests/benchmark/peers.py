"""Other projects' kernels, to time beside ours. They are optional, and never part of this repository.

KERNWRIGHT_PEERS names a folder of the archives that pack_peers.py makes. Each function gives {name: settings}, without
the peers that are not there.

A peer's schedule is made once and not timed, as an engine shares it among a step's layers. Nor is padding of heads,
or joining the two parts of a query or a cache.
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
from torch.nn.functional import pad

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


def _operators(archive, library):
    if not (site := unpack(archive)):
        return None
    torch.ops.load_library(site / f"{library}.abi3.so")
    return getattr(torch.ops, library)


def flashmla():
    """Its operators, or None."""
    return _operators("flashmla", "_flashmla_C")


def _on_own_inputs(function, sets, own_sets):
    """Given one of the product's sets, which ends in its indices, it calls `function` on the set made for the peer."""
    own = {inputs[-1].data_ptr(): theirs for inputs, theirs in zip(sets, own_sets)}
    return lambda *inputs, **setting: function(*own[inputs[-1].data_ptr()], **setting)


def _flash_attention_3(theirs, sets, counts, scale):
    """Each index is a page of one slot, in a table that may not hold -1."""
    (tokens, heads, _), topk = sets[0][0].shape, sets[0][2].shape[1]
    starts = torch.arange(tokens + 1, **I32)

    def attend(q, kv, table, *, splits, plan):
        flat = kv.view(-1, 1, 1, 576)
        tensors = q[..., 512:], flat[..., 512:], flat[..., :512], None, None, q[..., :512], None
        lengths = starts, None, None, None, counts, 1, topk
        options = scale, True, -1, -1, 0.0, True, plan, splits, None, 0, None, 1, 0, None
        return theirs.fwd(*tensors, *lengths, table, *[None] * 8, *options)

    def planned(splits):
        sizes = tokens, 1, topk, heads, 1, 64, 512, torch.bfloat16
        options = 1, 0, True, -1, -1, False, splits, None, 0
        return theirs.get_scheduler_metadata(*sizes, counts, starts, *[None] * 4, *options)

    run = _on_own_inputs(attend, sets, [(q, kv, indices.clamp(min=0)) for q, kv, indices in sets])
    fill = max(1, 132 // (tokens * -(-heads // 64)))
    splits = sorted({1, min(fill, 32), min(2 * fill, 32)}) if tokens <= 512 else ()
    return [partial(run, splits=0, plan=None), *(partial(run, splits=n, plan=planned(n)) for n in splits)]


def attention(sets, scale):
    """For sets of (q, a 576-wide bfloat16 cache, indices). Valid indices come first, equally many in every set."""
    counts, found = (sets[0][2] >= 0).sum(1).int(), {}
    if mla := flashmla():

        def attend(q, kv, indices, *, lengths):
            return mla.sparse_prefill_fwd(q, kv.view(-1, 1, 576), indices[:, None], scale, 512, None, lengths, None)

        found["FlashMLA"] = [partial(_on_own_inputs(attend, sets, sets), lengths=each) for each in (None, counts)]
    if fa3 := _operators("fa3", "_vllm_fa3_C"):
        found["FA3"] = _flash_attention_3(fa3, sets, counts, scale)
    return found


def quantized_attention(sets, cache, scale, sink=None, extra_cache=None):
    """FlashMLA's decode, for sets of (q, indices, and any into `extra_cache`). It needs 64 or 128 heads."""
    if not (mla := flashmla()):
        return {}
    tokens, heads = len(sets[0][0]), sets[0][0].shape[-2]
    padding = max(0, 64 - heads)
    sink = None if sink is None else pad(sink, (0, padding))

    def decode(q, *lists, steps, plan):
        q = q.view(-1, steps, *q.shape[-2:])
        near, far, *_ = *(indices.view(-1, steps, indices.shape[-1]) for indices in lists), None
        out, lse, *plan[:] = mla.sparse_decode_fwd(
            q, cache, near, None, sink, *plan, extra_cache, far, None, 512, scale
        )
        return out[:, :, :heads], lse[:, :heads]

    run = _on_own_inputs(decode, sets, [(pad(q, (0, 0, 0, padding)), *lists) for q, *lists in sets])
    return {"FlashMLA": [partial(run, steps=n, plan=[None, None]) for n in {1, 2, 4, tokens} if tokens % n == 0]}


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
