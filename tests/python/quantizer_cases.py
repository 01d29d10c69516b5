"""BitNet's two quantizers. test_python.py runs this file in a process of its own, on a GPU."""

import math

import kernwright
import pytest
import torch
from benchmark import reference_bitnet as reference
from bitnet_inputs import FLOATS, assert_repeats, assert_same, misaligned, needs_memory, randn
from kernwright.ops import quantize_activations, quantize_weights


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def check_weights(w):
    """The scale is close to the exact mean, and the codes are just what that scale gives."""
    codes, scale = quantize_weights(w)
    assert scale.shape == () and scale.dtype == torch.float32
    assert scale.item() == pytest.approx(max(w.double().abs().mean().item(), 1e-5), rel=1e-6)
    assert_same(codes, (w.float() * (1 / scale)).round().clamp(-1, 1).to(torch.int8))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(1, 1), (7, 333), (64, 256), (1100, 1000)])
def test_weights(shape, dtype):
    w = randn(*shape, dtype=dtype)
    for factor in (1, 0.02, 1e-6, 0):
        check_weights(w * factor)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(3, 1), (2, 5, 333), (700, 2560), (2560,), (3, 140_000)])
def test_activations(shape, dtype):
    x = randn(*shape, dtype=dtype)
    for factor in (1, 1000, 1e-6, 0):
        assert_same(quantize_activations(x * factor), reference.quantize_activations(x * factor))


def test_halves_round_to_even():
    x = torch.zeros(2, 333, device="cuda")
    x[0, :255] = torch.arange(-127, 128, device="cuda") + 0.5
    x[0, 254] = 127
    codes, scales = quantize_activations(x)
    assert codes[0, 125:131].tolist() == [-2, 0, 0, 2, 2, 4] and not codes[1].any()
    assert_same((codes, scales), reference.quantize_activations(x))

    codes, scale = quantize_weights(torch.tensor([0.5, -0.5, 1.5, -1.5], device="cuda").repeat(64, 64))
    assert scale == 1 and codes[9, :4].tolist() == [0, 0, 1, -1]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_what_is_not_finite_reaches_the_scale(value, dtype):
    x = randn(7, 333, dtype=dtype)
    x[2, 332] = value
    codes, scales = quantize_activations(x)
    assert scales.isfinite().tolist() == [row != 2 for row in range(7)] and not codes[2].any()
    assert_same(scales, reference.quantize_activations(x)[1])
    codes, scale = quantize_weights(x)
    assert not codes.any()
    assert_same(scale, reference.quantize_weights(x)[1])


def test_views_are_right():
    whole = randn(256, 128)
    for view in (whole[:, ::2].T, misaligned(whole[:128].view(64, 256))):
        check_weights(view)
        assert_same(quantize_activations(view), reference.quantize_activations(view))


def test_no_rows():
    codes, scales = quantize_activations(randn(2, 0, 333))
    assert codes.shape == (2, 0, 333) and scales.shape == (2, 0)
    assert_same(quantize_weights(randn(0, 333)), reference.quantize_weights(randn(0, 333)))


@pytest.mark.parametrize("quantize", [quantize_weights, quantize_activations])
def test_the_same_bits_every_time(quantize):
    assert_repeats(quantize, lambda: (randn(1100, 1000),))


@pytest.mark.parametrize("quantize", [quantize_weights, quantize_activations])
def test_nothing_is_copied(quantize):
    tensor = randn(1100, 1000)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    quantize(tensor)
    assert torch.cuda.max_memory_allocated() - before < 2 * tensor.numel()


def test_tuning_changes_no_bit():
    w = randn(1100, 1000, dtype=torch.float32)
    before = quantize_weights(w)
    with kernwright.tuning():
        assert_same(quantize_weights(w), before)
    assert kernwright.load("quantize_weights").resolve(w).origin == "winner"


def test_more_than_65535_rows_and_2_to_the_31_elements():
    needs_memory(12)
    part = randn(1000, 2048)
    whole = part.repeat(1100, 1)
    codes, scales = quantize_activations(whole)
    assert_same((codes[-1000:], scales[-1000:]), reference.quantize_activations(part))
    whole[-1000:] *= 2
    codes, scale = quantize_weights(whole)
    assert scale.item() == pytest.approx(part.double().abs().mean().item() * 1101 / 1100, rel=1e-5)
    assert_same(codes[-1000:], (2 * part.float() * (1 / scale)).round().clamp(-1, 1).to(torch.int8))


@pytest.mark.parametrize("quantize", [quantize_weights, quantize_activations])
def test_it_is_a_custom_operator(quantize):
    tensor = randn(7, 333)
    assert set(torch.library.opcheck(quantize, (tensor,)).values()) == {"SUCCESS"}
    assert_same(torch.compile(lambda t: quantize(t), fullgraph=True)(tensor), quantize(tensor))


@pytest.mark.parametrize(
    ("quantize", "change", "words"),
    [
        (quantize_weights, lambda t: t.double(), '"w" is f64; it must be bf16 or f16 or f32'),
        (quantize_weights, lambda t: t.cpu(), '"w" is not on a GPU'),
        (quantize_weights, lambda t: t[0], '"w" has 1 axes; it needs 2'),
        (quantize_activations, lambda t: t.int(), '"x" is i32'),
        (quantize_activations, lambda t: t.cpu(), '"x" is not on a GPU'),
        (quantize_activations, lambda t: t[0, 0], '"x" has 0 axes'),
        (quantize_activations, lambda t: t[:, :0], "inputs=0 is outside its limits"),
        (kernwright.load("quantize_activations"), misaligned, '"x" is not 16-byte aligned'),
        (kernwright.load("quantize_weights"), lambda t: t.T.contiguous().T, '"w" has stride'),
    ],
)
def test_a_wrong_argument_is_named(quantize, change, words):
    with pytest.raises((TypeError, ValueError), match=words):
        quantize(change(randn(7, 333)))
