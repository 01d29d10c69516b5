"""Every operator and layer on tensors that have no memory. These need PyTorch, and no GPU."""

import copy
import os
import pickle
import subprocess
import sys
import warnings

import kernwright
import pytest
import torch
from harness import PICK, RMS_NORM
from kernwright import flash_mla, ops
from kernwright._array import describe
from kernwright.nn import BitLinear, TernaryLinear
from torch import bfloat16, float8_e4m3fn, float32, int8, int32, uint8
from torch._subclasses import FakeTensorMode

# An operator's arguments for t tokens, and its results. A tuple is a tensor's type and then its extents.
CALLS = {
    "sparse_attention": lambda t: (
        [(bfloat16, t, 16, 512), (bfloat16, t, 16, 64), (bfloat16, 9, 64, 512), (bfloat16, 9, 64, 64),
         (int32, t, 32), 0.1],
        [(bfloat16, t, 16, 512), (float32, t, 16)],
    ),
    "sparse_attention_fp8": lambda t: (
        [(bfloat16, t, 16, 576), (float8_e4m3fn, 9, 64, 656), (torch.int64, t, 1, 32), 0.1],
        [(bfloat16, t, 16, 512), (float32, t, 16)],
    ),
    "store_fp8_cache": lambda t: ([(bfloat16, t, 512), (bfloat16, t, 64), (uint8, 9, 64, 656), (int32, t)], []),
    "topk": lambda t: ([(float32, t, 300), 8], [(float32, t, 8), (int32, t, 8)]),
    "topk_indices": lambda t: ([(float32, 2, t, 300), 8, (int32, 2, t), (torch.int64, 2, t)], [(int32, 2, t, 8)]),
    "store_indexer_keys": lambda t: ([(bfloat16, t, 128), (uint8, 9, 32, 1, 132), (torch.int64, t)], []),
    "quantize_indexer_queries": lambda t: (
        [(bfloat16, t, 32, 128), (bfloat16, t, 32), 0.1],
        [(float8_e4m3fn, t, 32, 128), (float32, t, 32)],
    ),
    "indexer": lambda t: (
        [(float8_e4m3fn, t, 64, 128), (uint8, 9, 64 * 132), (float32, t, 64), (int32, t), (int32, t, 4), 8],
        [(int32, t, 8)],
    ),
    "indexer_unpaged": lambda t: (
        [(float8_e4m3fn, t, 16, 128), (float8_e4m3fn, 9 * t, 128), (float32, 9 * t), (float32, t, 16), (int32, t),
         (int32, t), 8],
        [(int32, t, 8)],
    ),
    "quantize_weights": lambda t: ([(bfloat16, t + 1, 32)], [(int8, t + 1, 32), (float32,)]),
    "quantize_activations": lambda t: ([(bfloat16, 2, t, 32)], [(int8, 2, t, 32), (float32, 2, t)]),
    "ternary_linear": lambda t: ([(bfloat16, 2, t, 32), (uint8, 3, 32), (float32,)], [(bfloat16, 2, t, 12)]),
    "bit_linear": lambda t: ([(bfloat16, 2, t, 32), (float32, 12, 32)], [(bfloat16, 2, t, 12)]),
}  # fmt: skip


def check(name, function, tokens, device="meta"):
    described, wanted = CALLS[name](tokens)
    arguments = [torch.empty(a[1:], dtype=a[0], device=device) if isinstance(a, tuple) else a for a in described]
    result = function(*arguments)
    results = [] if result is None else [result] if isinstance(result, torch.Tensor) else result
    assert [(tensor.dtype, *tensor.shape) for tensor in results] == wanted
    assert all(tensor.device.type == device and tensor.is_contiguous() for tensor in results)


@pytest.mark.parametrize("name", CALLS)
def test_meta_and_fake_tensors(name):
    for tokens in (0, 1, 5):
        check(name, getattr(ops, name), tokens)
    with FakeTensorMode(), warnings.catch_warnings():
        warnings.simplefilter("error")  # such as for asking a fake tensor's address
        check(name, getattr(ops, name), 5, "cpu" if name != "bit_linear" else "meta")


@pytest.mark.parametrize("name", CALLS)
def test_one_graph_serves_every_size(name):
    graphs = []

    def run(*arguments):
        return getattr(kernwright.ops, name)(*arguments)

    torch.compiler.reset()
    compiled = torch.compile(run, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    for tokens in (5, 7, 300):
        check(name, compiled, tokens)
    assert len(graphs) == 2  # the first has constant sizes


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_a_k_that_follows_the_length_needs_one_graph(backend):
    def run(scores):
        k = min(2048, scores.shape[-1])
        return *kernwright.ops.topk(scores, k), kernwright.ops.topk_indices(scores, k)

    torch.compiler.reset()
    compiled = torch.compile(run, fullgraph=True, dynamic=True, backend=backend)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for length in (7, 2, 100, 512, 2047, 2048):
            assert [part.shape for part in compiled(torch.empty(3, 5, length, device="meta"))] == 3 * [(3, 5, length)]


@pytest.mark.parametrize("with_scores", [False, True])
def test_one_indexer_graph_serves_every_k(with_scores):
    def run(q, cache, table, seen):
        weights, rows = q.new_empty(q.shape[:2], dtype=float32), table.new_empty(len(q))
        k = min(2048, len(seen))
        return ops.indexer(q, cache, weights, rows, table, k, requests=rows, with_scores=with_scores)

    graphs = []
    torch.compiler.reset()
    compiled = torch.compile(run, fullgraph=True, dynamic=True, backend=lambda graph, _: graphs.append(graph) or graph)
    q, cache = torch.empty(5, 32, 128, dtype=float8_e4m3fn, device="meta"), torch.empty(9, 96, 132, device="meta")
    for length in (7, 2, 512, 2047, 2048):
        result = compiled(q, cache.to(uint8), torch.empty(3, 40, dtype=int32, device="meta"), torch.empty(length))
        assert [part.shape for part in (result if with_scores else [result])] == [(5, length)] * (1 + with_scores)
    assert len(graphs) == 1


def meta(*shape, dtype=bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta")


def decode(q, cache, indices, **more):
    metadata, _ = flash_mla.get_mla_metadata()
    more = {"is_fp8_kvcache": True, "indices": indices, **more}
    return flash_mla.flash_mla_with_kvcache(q, cache, None, None, 512, metadata, **more)


def test_flashmlas_calls_compile_for_any_batch_and_width():
    def both(q, cache, kv, indices, out):
        decoded = decode(q, cache, indices, extra_k_cache=cache[..., :288], extra_indices_in_kvcache=indices, out=out)
        return *decoded, *flash_mla.flash_mla_sparse_fwd(q[:, 0], kv, indices[:, :1], 0.1)

    graphs = []
    compiled = torch.compile(both, fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    for batch, width in ((4, 100), (5, 9), (70, 2000)):
        caches, out = (meta(9, 53, 1, 528, dtype=uint8), meta(77, 1, 512)), meta(batch, 3, 6, 512)
        results = compiled(meta(batch, 3, 6, 512), *caches, meta(batch, 3, width, dtype=int32), out)
        assert results[0] is out
        assert [result.shape for result in results[1:]] == [(batch, 6, 3), (batch, 6, 512), (batch, 6), (batch, 6)]
    assert len(graphs) == 2


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"indices": None}, "no dense attention"),
        ({"causal": True}, '"causal" must be False'),
        ({"is_fp8_kvcache": False}, '"k_cache" is torch.uint8'),
        ({"cache": meta(9, 64, 2, 584, dtype=uint8)}, '"k_cache" has 2 heads'),
        ({"cache": meta(9, 64, 1, 352, dtype=uint8)}, "slot_bytes=352 is not allowed"),
        ({"q": meta(2, 3, 6, 576)}, '"q_pe" has the shape'),
        ({"q": meta(6, 6, 512)}, '"q" has 3 axes'),
        ({"topk_length": meta(6, dtype=int32)}, r'"lengths" has the shape \(6,\); it needs \(2,\)'),
        ({"extra_topk_length": meta(2, dtype=int32)}, 'needs both "extra_k_cache" and "extra_indices_in_kvcache"'),
        ({"out": meta(2, 3, 6, 512, dtype=float32)}, '"out" is f32'),
    ],
)
def test_flashmlas_calls_name_a_wrong_argument(changes, words):
    sound = {"q": meta(2, 3, 6, 512), "cache": meta(9, 64, 1, 584, dtype=uint8), "indices": meta(2, 3, 40, dtype=int32)}
    with pytest.raises((NotImplementedError, TypeError, ValueError), match=words):
        decode(**sound | changes)


def test_attention_returns_the_out_that_it_is_given():
    def call(q, cache, indices, out):
        return ops.sparse_attention_fp8(q[..., :512], cache, indices, 0.1, q_pe=q[..., 512:], out=out[:, :6])

    inputs = meta(5, 6, 576), meta(9, 53, 656, dtype=uint8), meta(5, 40, dtype=int32), meta(5, 8, 512)
    for run in (call, torch.compile(call, fullgraph=True, backend="aot_eager")):
        out, lse = run(*inputs)
        assert (out.stride(), lse.shape) == ((8 * 512, 512, 1), (5, 6))


@pytest.mark.parametrize("ste", ["round", "whole"])
def test_the_layers_train_and_infer(ste):
    layer, x = BitLinear(32, 10, device="meta", ste=ste), torch.empty(2, 3, 32, device="meta", requires_grad=True)
    for run in (layer, torch.compile(layer, fullgraph=True, backend="aot_eager")):
        gradients = torch.autograd.grad(run(x).sum(), (x, layer.weight, layer.bias))
        assert [gradient.shape for gradient in gradients] == [x.shape, (10, 32), (10,)]
    assert TernaryLinear(32, 10, device="meta")(x.detach()).shape == (2, 3, 10)


def test_a_users_operator_compiles_with_its_backward():
    seen = []

    def backward(saved, grad):
        seen.append((saved.eps, saved.y.ndim))
        return {"x": grad * saved.gain}

    norm = kernwright.load(RMS_NORM).operator(backward=backward, variant="threads=64")
    x, gain = torch.empty(8, 5, device="meta", requires_grad=True), torch.empty(8, device="meta", requires_grad=True)
    compiled = torch.compile(lambda x: norm(x.T, gain, eps=0.5), fullgraph=True, dynamic=True, backend="aot_eager")
    for y in (compiled(x), norm(x.T, gain)):
        dx, dgain = torch.autograd.grad(y.sum(), (x, gain), allow_unused=True)
        assert (y.shape, dx.shape, dgain) == ((5, 8), (8, 5), None)
    assert seen == [(0.5, 2), (1e-6, 2)] and copy.deepcopy(norm) is norm


def test_a_users_operator_follows_the_signature():
    kernel = kernwright.load(PICK)
    first, second = kernel.operator(), kernel.operator(bug="nan")
    source, picks = torch.empty(16, 8, device="meta"), torch.empty(20, dtype=int32, device="meta")
    visits = torch.empty_like(picks)
    assert first(source, picks, 2, visits).shape == second(source, picks, 1.5, visits, bias=source[0]).shape == (20, 8)
    assert visits._version == 2
    with pytest.raises(TypeError, match='changes "visits" in place'):
        kernel.operator(backward=dict)
    with pytest.raises(TypeError, match='no dimension "colls"'):
        kernel.operator(colls=8)


def test_a_users_operator_takes_any_name_and_pytorchs_types(tmp_path):
    (tmp_path / "words.cu").write_text("")
    (tmp_path / "words.lua").write_text("""local n, kind = dim.bucket("n"), dim.choice("kind", { f16, bf16 })
        local args = { input("in", f32, { n }), inout("self", f32, { n }), output("y", kind, { n }) }
        return kernel({ name = "words", template = "words.cu", shape = { n, kind }, args = args, plan = error })""")
    kernel, x = kernwright.load(tmp_path / "words.lua"), torch.empty(4, device="meta")
    words = kernel.operator(None, kind=bfloat16)
    compiled = torch.compile(lambda a, b: words(a, self_arg=b), fullgraph=True, backend="aot_eager")
    assert compiled(x, x.clone()).dtype == words(in_arg=x, self_arg=x.clone()).dtype == bfloat16
    with pytest.raises(TypeError, match="backward must be a function"):
        kernel.operator(backward=True)


def test_an_operator_is_copied_by_name():
    for name in ops.__all__:
        operator = getattr(ops, name)
        assert copy.deepcopy(operator) is operator and pickle.loads(pickle.dumps(operator)) is operator


@pytest.mark.parametrize(("dtype", "name"), [(float8_e4m3fn, "e4m3"), (torch.float8_e5m2, "e5m2"), (uint8, "u8")])
def test_float8_is_read_whatever_pytorchs_dlpack_knows(dtype, name):
    array = describe("q", torch.empty(4, 6, dtype=dtype).T)
    assert (array.dtype, array.extents) == (name, (6, 4))


def test_a_float8_query_is_refused_only_for_its_device():
    with pytest.raises(ValueError, match='"q" is not on a GPU'):
        check("indexer", ops.indexer, 5, "cpu")


def test_an_exported_program_loads_after_importing_the_package_alone(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, scores):
            return ops.topk(scores, 3)

    torch.export.save(torch.export.export(Model(), (torch.empty(2, 9),)), tmp_path / "model.pt2")
    code = "import sys, torch, kernwright; print(torch.export.load(sys.argv[1]).graph)"
    words = [sys.executable, "-c", code, os.fspath(tmp_path / "model.pt2")]
    assert "kernwright.topk" in subprocess.check_output(words, text=True)
