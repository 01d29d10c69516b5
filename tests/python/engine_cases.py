"""What engines and other libraries hand to the operators and layers, on a GPU."""

import subprocess
import sys

import pytest
import torch
from bitnet_inputs import assert_same, randn
from kernwright import ops
from kernwright.nn import TernaryLinear, to_bit_linear, to_ternary
from torch import nn

SCALE = 0.135


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def attention_inputs(tokens):
    q, cache = randn(tokens, 16, 576), randn(8, 64, 576)
    indices = torch.randint(512, (tokens, 128), device="cuda", dtype=torch.int32)
    return (q[..., :512], q[..., 512:], cache[..., :512], cache[..., 512:]), indices


def test_small_arguments_give_the_same_bits_in_any_form_and_in_a_graph():
    parts, indices = attention_inputs(5)
    lengths, sink = torch.tensor([0, 9, 128, 128, 60], device="cuda").int(), randn(16)
    indices[:, :2] = -1
    want = ops.sparse_attention(*parts, indices, SCALE, lengths, sink.float())

    wide, table = indices.long(), lengths.long()[:, None].repeat(1, 3)
    wide[:, 0], wide[:, 1], table[3] = 2**32 + 7, 7 - 2**32, 2**32 + 1
    held = (wide.T.contiguous().T[:, None], SCALE, table[:, 1:2], sink[:, None].repeat(1, 2)[:, 0])
    assert_same(ops.sparse_attention(*parts, *held), want)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = ops.sparse_attention(*parts, *held)
    graph.replay()
    assert_same(replayed, want)


@pytest.mark.parametrize("dtype", [torch.int16, torch.int32, torch.int64])
def test_slots_may_be_a_column(dtype):
    ckv, kpe, slots = randn(5, 512), randn(5, 64), torch.tensor([3, -1, 70, 9, 127], device="cuda")
    want, got = torch.zeros(2, 2, 64, 656, device="cuda", dtype=torch.uint8)
    ops.store_fp8_cache(ckv, kpe, want, slots.int())
    ops.store_fp8_cache(ckv, kpe[:, None], got, slots.to(dtype)[:, None].repeat(1, 2)[:, :1])
    assert want.any() and torch.equal(got, want)


def test_every_size_in_a_bucket_gives_the_rows_of_the_largest():
    parts, indices = attention_inputs(64)
    out, lse = ops.sparse_attention(*parts, indices, SCALE)
    for tokens in range(53, 64):
        some = ops.sparse_attention(parts[0][:tokens], parts[1][:tokens], *parts[2:], indices[:tokens], SCALE)
        assert_same(some, (out[:tokens], lse[:tokens]))


def test_a_misaligned_tensor_from_dlpack_is_copied():
    def shifted(tensor):
        return torch.from_dlpack(tensor.new_empty(tensor.numel() + 4)[4:].view_as(tensor).copy_(tensor))

    def step(x, w, dy):
        y = ops.bit_linear(x.requires_grad_(), w.requires_grad_())
        return y, torch.autograd.grad(y, (x, w), dy), ops.quantize_weights(w.detach())

    tensors = randn(8, 256), randn(64, 256), randn(8, 64)
    moved = list(map(shifted, tensors))
    assert [(tensor.storage_offset(), tensor.data_ptr() % 16) for tensor in moved] == 3 * [(0, 8)]
    assert_same(step(*moved), step(*tensors))


def test_the_first_backward_pass_gives_no_warning():
    code = """
import torch, kernwright
x, w, dy = (torch.randn(64, 64, device="cuda", requires_grad=True) for _ in range(3))
kernwright.ops.bit_linear(x, w).backward(dy.detach())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "context" not in done.stderr


def test_a_dispatched_model_is_quantized():
    accelerate = pytest.importorskip("accelerate")
    model = accelerate.dispatch_model(nn.Sequential(nn.Linear(256, 64)), {"0": 0}, force_hooks=True)
    x = randn(4, 256, dtype=torch.float32)
    want = ops.bit_linear(x, model[0].weight, bias=model[0].bias)
    assert_same(to_bit_linear(model)(x), want)
    assert_same(to_ternary(model)(x.cpu()), want.cpu())


def test_a_checkpoint_loads_in_bfloat16(tmp_path):
    accelerate = pytest.importorskip("accelerate")
    saved = to_ternary(to_bit_linear(nn.Sequential(nn.Linear(256, 64)).cuda()))
    torch.save(saved.state_dict(), tmp_path / "model.bin")
    model, x = nn.Sequential(TernaryLinear(256, 64)), randn(4, 256)
    accelerate.load_checkpoint_in_model(model, str(tmp_path / "model.bin"), {"": 0}, dtype=torch.bfloat16)
    torch.testing.assert_close(model(x), saved(x), rtol=2e-2, atol=2e-3)


def test_t5_gives_the_same_bits_from_packed_weights():
    transformers = pytest.importorskip("transformers")
    config = transformers.T5Config(vocab_size=64, d_model=64, d_kv=16, d_ff=64, num_layers=1, num_heads=4)
    model = to_bit_linear(transformers.T5ForConditionalGeneration(config).cuda().eval())
    words = torch.randint(64, (1, 4), device="cuda")
    with torch.no_grad():
        want = model(words, decoder_input_ids=words).logits
        assert_same(to_ternary(model)(words, decoder_input_ids=words).logits, want)
