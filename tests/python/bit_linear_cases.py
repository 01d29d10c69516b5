"""BitNet's training layer. test_python.py runs this file in a process of its own, on a GPU."""

import copy
import math
from functools import partial

import pytest
import torch
from benchmark import reference_bitnet as reference
from benchmark.case import expect_close
from benchmark.training import launches, peak_bytes, step
from bitnet_inputs import FLOATS, assert_repeats, assert_same, misaligned, needs_memory, randn
from kernwright.nn import BitLinear, to_bit_linear
from kernwright.ops import bit_linear
from torch import nn

BOUNDS = {torch.bfloat16: 2e-2, torch.float16: 2e-3, torch.float32: 1e-5}
both_modes = pytest.mark.parametrize("ste", ["round", "whole"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def inputs(tokens=40, outputs=96, width=256, dtype=torch.float32):
    return (
        randn(tokens, width, dtype=dtype),
        0.02 * randn(outputs, width, dtype=dtype),
        randn(tokens, outputs, dtype=dtype),
    )


def check(tensors, ste, bound):
    ours, plain = (step(partial(layer, ste=ste), *tensors) for layer in (bit_linear, reference.bit_linear))
    for name, got, want in zip(("y", "dx", "dw"), ours, plain):
        assert got.dtype == want.dtype
        expect_close(name, got, want, bound)


@both_modes
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(40, 96, 256), (7, 33, 333), (300, 1100, 1008)])
def test_gradients_match_autograd(shape, dtype, ste):
    check(inputs(*shape, dtype), ste, BOUNDS[dtype])


@pytest.mark.parametrize(("missing", "name"), [("clamp", "dw"), ("w scale", "dw"), ("x scale", "dx")])
def test_the_float32_bound_would_notice_a_missing_term(missing, name):
    def faulty(x, w):
        x_factor, w_factor = 127 / x.abs().amax(-1, keepdim=True), 1 / w.abs().mean()
        x_factor = x_factor.detach() if missing == "x scale" else x_factor
        w_factor = w_factor.detach() if missing == "w scale" else w_factor
        xs, ws = x * x_factor, w * w_factor
        xs, ws = xs + (xs.round() - xs).detach(), ws + (ws.round() - ws).detach()
        ws = ws + (ws.clamp(-1, 1) - ws).detach() if missing == "clamp" else ws.clamp(-1, 1)
        return (xs / x_factor) @ (ws / w_factor).T

    tensors, which = inputs(), ("y", "dx", "dw").index(name)
    with pytest.raises(AssertionError, match="worst row error"):
        expect_close(name, step(faulty, *tensors)[which], step(bit_linear, *tensors)[which], 10 * BOUNDS[torch.float32])


HARD = {
    "a row of zeros": lambda x, w: x[3].zero_(),
    "weights of zero": lambda x, w: w.zero_(),
    "pruned weights": lambda x, w: w.mul_(torch.rand_like(w) < 0.9),
    "scales at their floor": lambda x, w: (x[::2].mul_(1e-6), w.mul_(2e-4)),
    "ties for the top": lambda x, w: x.clamp_(-1.5, 1.5),
    "halves": lambda x, w: (
        x.mul_(20).floor_().add_(0.5)[:, 0].fill_(127),
        w.sign_().mul_(torch.arange(256, device="cuda") % 2 + 0.5),
    ),
}


@both_modes
@pytest.mark.parametrize("name", HARD)
def test_hard_inputs(name, ste):
    x, w, grad = inputs()
    HARD[name](x, w)
    check((x, w, grad), ste, 1e-5)


@both_modes
@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("position", [0, 1, 2])
def test_a_loss_scaler_sees_what_is_not_finite(position, value, ste):
    tensors = inputs(dtype=torch.float16)
    tensors[position][3, 5] = value
    ours, plain = (step(partial(layer, ste=ste), *tensors) for layer in (bit_linear, reference.bit_linear))
    assert not all(result.isfinite().all() for result in ours[1:])
    assert_same([result.isfinite() for result in ours], [result.isfinite() for result in plain])


@both_modes
def test_each_gradient_alone(ste):
    x, w, grad = inputs()
    _, dx, dw = step(partial(bit_linear, ste=ste), x, w, grad)
    for tensor, want in ((x, dx), (w, dw)):
        tensor.requires_grad_()
        assert_same(torch.autograd.grad(bit_linear(x, w, ste), tensor, grad)[0], want)
        tensor.requires_grad_(False)
    bias = randn(96).requires_grad_()
    bit_linear(x, w, ste, bias=bias).backward(grad)
    assert_same(bias.grad, grad.sum(0).bfloat16())


def test_views_and_leading_axes():
    x, w, grad = inputs()
    y, dx, dw = step(bit_linear, x, w, grad)
    assert_same(step(bit_linear, misaligned(x), misaligned(w), misaligned(grad)), (y, dx, dw))
    assert_same(step(bit_linear, *(t.T.contiguous().T for t in (x, w, grad))), (y, dx, dw))
    assert_same(
        step(bit_linear, x.view(4, 10, -1), w, grad.view(4, 10, -1)), (y.view(4, 10, -1), dx.view(4, 10, -1), dw)
    )
    check((x[0], w, grad[0]), "round", 1e-5)
    check((x, w, grad[:1, :1].expand(40, 96)), "round", 1e-5)


def test_one_node_that_keeps_no_float_copy():
    x, w = randn(4, 10, 256).requires_grad_(), randn(96, 256).requires_grad_()
    y = bit_linear(x, w)
    assert [type(node).__name__ for node, _ in y.grad_fn.next_functions] == ["AccumulateGrad"] * 2
    kept_x, kept_w, *others = y.grad_fn.saved_tensors
    assert kept_x.data_ptr() == x.data_ptr() and kept_w.data_ptr() == w.data_ptr()
    assert sum(tensor.nbytes for tensor in others) == w.numel() // 4 + 4
    y.relu_().sum().backward()  # the result is no view, so this is allowed
    assert x.grad.any()


def test_backward_may_run_twice_but_not_after_a_change_or_to_second_order():
    x, w, grad = inputs()
    y = bit_linear(x.requires_grad_(), w.requires_grad_())
    first = torch.autograd.grad(y, (x, w), grad, create_graph=True)
    assert_same(torch.autograd.grad(y, (x, w), grad, retain_graph=True), first)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        first[0].sum().backward()
    w.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward(grad)


def test_no_tokens():
    x, w, grad = inputs(tokens=0)
    y, dx, dw = step(bit_linear, x, w, grad)
    assert y.shape == (0, 96) and dx.shape == (0, 256)
    assert_same(dw, torch.zeros_like(w))
    assert not launches(partial(bit_linear, x, w))


def test_the_same_bits_every_time():
    assert_repeats(partial(step, bit_linear), partial(inputs, 300, 1100, 1008, torch.bfloat16))


def test_a_step_takes_at_most_10_launches_and_less_memory_than_pytorch():
    tensors, plain = inputs(512, 6912, 2560, torch.bfloat16), partial(reference.bit_linear, ste="round")
    calls = [partial(step, layer, *tensors) for layer in (bit_linear, plain, torch.compile(lambda x, w: plain(x, w)))]
    for call in calls:
        call()
    assert 3 < len(launches(calls[0])) <= 10
    assert peak_bytes(calls[0]) < min(map(peak_bytes, calls[1:]))


def test_more_than_65535_tokens_and_2_to_the_31_elements():
    needs_memory(24)
    x, w, grad = inputs(1000, 64, 2048, torch.bfloat16)
    y, dx, dw = step(bit_linear, x.repeat(1100, 1), w, grad.repeat(1100, 1))
    for name, got, want in zip(("y", "dx", "dw"), (y[-1000:], dx[-1000:], dw / 1100), step(bit_linear, x, w, grad)):
        expect_close(name, got, want, 2e-2)


def test_more_than_2_to_the_31_weights():
    needs_memory(24)
    x, w, grad = inputs(16, 1000, 2048, torch.bfloat16)
    y, dx, dw = step(bit_linear, x, w.repeat(1100, 1), grad.repeat(1, 1100))
    for name, got, want in zip(("y", "dx", "dw"), (y[:, -1000:], dx / 1100, dw[-1000:]), step(bit_linear, x, w, grad)):
        expect_close(name, got, want, 2e-2)


def results_of(layer, x, grad):
    x = x.detach().requires_grad_()
    y = layer(x)
    return (y.detach(), *torch.autograd.grad(y, (x, *layer.parameters()), grad))


@both_modes
@pytest.mark.parametrize(("dtype", "x_dtype"), [(torch.bfloat16, torch.float32), (torch.float16, torch.float16)])
def test_autocast_quantizes_the_float32_weights(dtype, x_dtype, ste):
    layer, x, grad = (
        BitLinear(256, 96, device="cuda", ste=ste),
        randn(40, 256, dtype=x_dtype),
        randn(40, 96, dtype=dtype),
    )
    with torch.autocast("cuda", dtype):
        y, dx, dw, db = results_of(layer, x, grad)
        plain = step(partial(reference.bit_linear, ste=ste), x, layer.weight, grad)
    assert [t.dtype for t in (y, dx, dw, db)] == [dtype, x_dtype, torch.float32, torch.float32]
    for name, got, want in zip(("y", "dx", "dw"), (y, dx, dw), (plain[0] + layer.bias, *plain[1:])):
        expect_close(name, got, want, BOUNDS[dtype])
    expect_close("db", db, grad.double().sum(0), 1e-6)


def test_autocast_in_backward_alone_changes_nothing():
    x, w, grad = inputs()
    y = bit_linear(x.requires_grad_(), w.requires_grad_())
    with torch.autocast("cuda", torch.bfloat16):
        gradients = torch.autograd.grad(y, (x, w), grad)
    assert_same(gradients, step(bit_linear, x, w, grad)[1:])


@both_modes
@pytest.mark.parametrize("autocast", [False, True])
def test_compile_has_no_graph_break(autocast, ste):
    torch.compiler.reset()
    layer = BitLinear(256, 96, device="cuda", ste=ste)
    compiled = torch.compile(layer, fullgraph=True)
    for batch in (4, 5, 6):
        x, grad = randn(batch, 10, 256, dtype=torch.float32), randn(batch, 10, 96)
        with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
            ours, eager = results_of(compiled, x, grad), results_of(layer, x, grad)
        assert_same(ours[:3], eager[:3])
        expect_close("db", ours[3], eager[3], 1e-6)


def test_the_layer_has_the_state_of_a_linear():
    for bias in (True, False):
        plain, ours = nn.Linear(256, 96, bias), BitLinear(256, 96, bias)
        ours.load_state_dict(plain.state_dict())
        assert_same(copy.deepcopy(ours).state_dict(), plain.state_dict())


def test_swapping_keeps_parameters_and_skips_what_it_is_told_to():
    inner = nn.ModuleDict({"up": nn.Linear(4, 4), "lm_head": nn.Linear(4, 4), "head": nn.Linear(4, 4)})
    model = nn.ModuleDict({"body": inner, "tail": nn.Sequential(nn.Linear(4, 4)), "mixer": nn.MultiheadAttention(4, 1)})
    parameters = list(model.parameters())
    with pytest.raises(ValueError, match="\"skip\" names 'haed'"):
        to_bit_linear(model, skip=["haed"])
    assert to_bit_linear(model, ste="whole", skip=["head", "tail"]) is model
    swapped = {name: module.ste for name, module in model.named_modules() if isinstance(module, BitLinear)}
    assert swapped == {"body.up": "whole", "body.lm_head": "whole"}
    assert all(a is b for a, b in zip(model.parameters(), parameters))


def test_a_swapped_encoder_quantizes_in_inference_too():
    block = nn.TransformerEncoderLayer(256, 4, 96, dropout=0, batch_first=True, device="cuda")
    model, x = nn.TransformerEncoder(block, 1), randn(4, 10, 256, dtype=torch.float32)
    padding = (torch.arange(10, device="cuda") > 7).expand(4, 10)
    trained = to_bit_linear(model)(x, src_key_padding_mask=padding)
    with torch.no_grad():
        expect_close("y", model.eval()(x, src_key_padding_mask=padding), trained, 5e-3)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("x", lambda t: t.double(), '"x" is f64; it must be bf16 or f16 or f32'),
        ("x", lambda t: t.cpu(), '"x" is not on a GPU'),
        ("x", lambda t: t[:, :128], r'"x" has the shape \(40, 128\), but "w" has 256 columns'),
        ("x", lambda t: t.tolist(), '"x" must be a tensor'),
        ("w", lambda t: t.char(), '"w" is i8'),
        ("w", lambda t: t.to("meta"), '"w" is on meta'),
        ("w", lambda t: t[None], '"w" has the shape'),
        ("bias", lambda t: t[:95], '"bias" has the shape'),
        ("ste", lambda _: "all", '"ste" is \'all\'; it must be "round" or "whole"'),
    ],
)
def test_a_wrong_argument_is_named(name, change, words):
    x, w, _ = inputs()
    arguments = {"x": x, "w": w, "bias": randn(96), "ste": "round"}
    with pytest.raises((TypeError, ValueError), match=words):
        bit_linear(**arguments | {name: change(arguments[name])})
