"""Inference from packed weights. test_python.py runs this file in a process of its own, on a GPU."""

import copy
import math

import kernwright
import pytest
import torch
from benchmark import reference_bitnet as reference
from benchmark.case import expect_close
from bitnet_inputs import FLOATS, assert_repeats, assert_same, misaligned, needs_memory, randn
from kernwright.nn import BitLinear, TernaryLinear, to_bit_linear, to_ternary
from kernwright.ops import ternary_linear

BOUNDS = {torch.bfloat16: 4e-3, torch.float16: 5e-4, torch.float32: 3e-7}  # one rounding


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def weights(outputs=96, inputs=256):
    codes, scale = reference.quantize_weights(0.02 * randn(outputs, inputs))
    return codes, reference.pack_ternary(codes), scale


@pytest.mark.parametrize("tokens", [1, 2, 3, 8, 15, 17, 64, 65, 1000])
def test_any_token_count(tokens):
    x, (codes, packed, scale) = randn(tokens, 2560), weights(1024, 2560)
    expect_close("y", ternary_linear(x, packed, scale), reference.ternary_linear(x, codes, scale), 4e-3)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("tokens", "outputs", "inputs"), [(1, 4, 1), (5, 36, 333), (70, 100, 72), (130, 268, 208)])
def test_uneven_sizes_with_a_bias(tokens, outputs, inputs, dtype):
    x, bias, (codes, packed, scale) = randn(tokens, inputs, dtype=dtype), randn(outputs), weights(outputs, inputs)
    y = ternary_linear(x, packed, scale, bias)
    assert y.dtype == dtype
    expect_close("y", y, reference.ternary_linear(x, codes, scale) + bias, BOUNDS[dtype])


def test_a_token_has_the_same_bits_in_any_batch():
    x, (_, packed, scale) = randn(1000, 2560), weights(1024, 2560)
    y = ternary_linear(x, packed, scale)
    for tokens in (1, 15, 17, 64):
        assert_same(ternary_linear(x[-tokens:], packed, scale), y[-tokens:])


@pytest.mark.parametrize("tokens", [1, 100])
def test_the_largest_sums_fit(tokens):
    codes = torch.ones(8, 65536, device="cuda", dtype=torch.int8)
    codes[1] = -1
    x, scale = torch.full((tokens, 65536), -127.0, device="cuda"), torch.ones((), device="cuda")
    y = ternary_linear(x, reference.pack_ternary(codes), scale)
    expect_close("y", y, reference.ternary_linear(x, codes, scale), 3e-7)


@pytest.mark.parametrize("tokens", [4, 100])
def test_zeros_and_what_is_not_finite_stay_in_their_rows(tokens):
    x, (codes, packed, scale) = randn(tokens, 256), weights()
    x[0], x[1, 255], x[2, 0] = 0, math.nan, -math.inf
    y = ternary_linear(x, packed, scale)
    assert not y[0].any() and y[1:3].isnan().all()
    expect_close("y", y[3:], reference.ternary_linear(x[3:], codes, scale), 4e-3)
    assert ternary_linear(x, packed, scale * math.nan).isnan().all()


def test_leading_axes_views_and_no_tokens():
    x, (_, packed, scale) = randn(2, 2, 256), weights()
    y = ternary_linear(x, packed, scale)
    assert_same(ternary_linear(x.transpose(0, 1), packed, scale[None]), y.transpose(0, 1))
    assert_same(ternary_linear(misaligned(x), packed, scale), y)
    assert_same(ternary_linear(x[1, 1], packed, scale), y[1, 1])
    assert ternary_linear(x[:, :0], packed, scale).shape == (2, 0, 96)


@pytest.mark.parametrize("tokens", [1, 17, 1000])
def test_the_same_bits_every_time(tokens):
    assert_repeats(ternary_linear, lambda: (randn(tokens, 2560), *weights(1024, 2560)[1:]))


def test_more_than_65535_tokens_and_2_to_the_31_elements():
    needs_memory(16)
    part, (codes, packed, scale) = randn(1000, 2048), weights(2048, 2048)
    y = ternary_linear(part.repeat(1100, 1), packed, scale)
    expect_close("y", y[-1000:], reference.ternary_linear(part, codes, scale), 4e-3)


@pytest.mark.parametrize("tokens", [1, 100])
def test_weights_past_2_gib(tokens):
    needs_memory(8)
    x, (codes, packed, scale) = randn(tokens, 8192), weights(400, 8192)
    y = ternary_linear(x, packed.repeat(2700, 1), scale)
    expect_close("y", y.view(tokens, 4, -1)[..., -100:].flatten(1), reference.ternary_linear(x, codes, scale), 4e-3)


def test_a_winner_for_one_token_is_not_lent_to_many():
    kernel, (_, packed, scale) = kernwright.load("ternary_linear"), weights(64, 128)
    with kernwright.tuning():
        assert kernel.resolve(randn(1, 128), packed, scale, outputs=64).origin == "winner"
    assert kernel.resolve(randn(4096, 128), packed, scale, outputs=64).origin != "neighbour"


def test_it_is_a_custom_operator():
    _, packed, scale = weights()
    for extra in ((), (randn(94), 94)):
        results = torch.library.opcheck(ternary_linear, (randn(2, 2, 256), packed, scale, *extra))
        assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("position", "change", "words"),
    [
        (0, lambda t: t.double(), '"x" is f64'),
        (0, lambda t: t[:, :128], '"packed" has inputs=256, but "x" has 128'),
        (1, lambda t: t.char(), '"packed" is i8; it must be u8'),
        (1, lambda t: t.cpu(), '"packed" is not on a GPU'),
        (1, lambda t: t[0], '"packed" has 1 axes'),
        (1, lambda t: t.T.contiguous().T, '"packed" has stride'),
        (1, misaligned, '"packed" is not 16-byte aligned'),
        (2, lambda t: t.bfloat16(), '"scale" is bf16; it must be f32'),
        (2, lambda t: t.repeat(96), '"scale" has the shape'),
        (3, lambda t: t[:95], '"bias" has outputs=95'),
    ],
)
def test_a_wrong_argument_is_named(position, change, words):
    arguments = [randn(4, 256), *weights()[1:], randn(96)]
    arguments[position] = change(arguments[position])
    with pytest.raises((TypeError, ValueError), match=words):
        ternary_linear(*arguments)


@pytest.mark.parametrize("outputs", [96, 5])
def test_a_trained_layer_converts_to_the_same_bits(outputs):
    trained, x = BitLinear(256, outputs, device="cuda"), randn(2, 2, 256, dtype=torch.float32)
    converted = to_ternary(trained)
    assert converted.packed.shape == (math.ceil(outputs / 4), 256)
    assert_same(converted(x), trained(x).detach())
    with torch.autocast("cuda", torch.bfloat16):
        assert_same(converted(x), trained(x).detach())

    restored = TernaryLinear(256, outputs, device="cuda")
    assert_same(restored(x), torch.zeros_like(converted(x)))
    restored.load_state_dict(converted.state_dict())
    assert_same(restored(x), converted(x))
    assert_same(copy.deepcopy(restored).bfloat16().scale, converted.scale)


def test_a_model_converts_and_compiles():
    shared = torch.nn.Linear(96, 96, bias=False)
    model = to_bit_linear(torch.nn.Sequential(torch.nn.Linear(256, 96), torch.nn.Sequential(shared), shared).cuda())
    inputs = [randn(tokens, 256, dtype=torch.float32) for tokens in (4, 3, 100)]
    before = [model(x).detach() for x in inputs]
    assert to_ternary(model) is model and isinstance(model[2], TernaryLinear) and model[2] is model[1][0]
    assert not list(model.parameters())
    assert_same(list(map(torch.compile(model, fullgraph=True), inputs)), before)


@pytest.mark.parametrize("is_packed", [True, False])
def test_hugging_face_layers_load(is_packed):
    x, bias, (codes, packed, _) = randn(4, 256, dtype=torch.float32), randn(96), weights()
    weight, weight_scale = packed if is_packed else codes.bfloat16(), torch.tensor([37.25], device="cuda").bfloat16()
    product = reference.ternary_linear(x, codes, 1)
    for linear_class, want in (("bitlinear", product / 37.25 + bias), ("autobitlinear", (product + bias) * 37.25)):
        tensors = (tensor.cpu() for tensor in (weight, weight_scale, bias))
        layer = TernaryLinear.from_hugging_face(*tensors, linear_class=linear_class).cuda()
        expect_close("y", layer(x), want, 3e-7)


@pytest.mark.parametrize("name", ["BitLinear", "AutoBitLinear"])
def test_hugging_faces_own_layers_agree(name):
    theirs = pytest.importorskip("transformers.integrations.bitnet")
    x, (codes, _, _) = randn(4, 256, dtype=torch.float32), weights()
    layer = getattr(theirs, name)(256, 96, True, dtype=torch.float32).cuda().requires_grad_(False)
    layer.weight.copy_(theirs.pack_weights(codes.clone()) if name == "BitLinear" else codes)
    layer.weight_scale.fill_(3.5)
    layer.bias.normal_()
    ours = TernaryLinear.from_hugging_face(**layer.state_dict(), linear_class=name.lower())
    with torch.compiler.set_stance("force_eager"):
        expect_close("y", ours(x), layer(x), 1e-5)


def test_the_loader_never_guesses():
    codes, packed, scale = weights()
    with pytest.raises(TypeError, match="linear_class"):
        TernaryLinear.from_hugging_face(packed, scale)
    with pytest.raises(RuntimeError, match="Unexpected key"):
        TernaryLinear(256, 96, bias=False).load_state_dict({"weight": packed, "weight_scale": scale})
    for arguments, linear_class, words in [
        ((packed, scale), "auto", '"linear_class" is'),
        ((packed | 48, scale), "bitlinear", '"weight" is not packed'),
        ((codes * scale, scale), "autobitlinear", '"weight" has values other than'),
        ((packed[0], scale), "bitlinear", '"weight" has the shape'),
        ((packed, scale.repeat(2)), "bitlinear", '"weight_scale" has the shape'),
        ((packed, scale, randn(24)), "bitlinear", '"bias" has the shape'),
    ]:
        with pytest.raises(ValueError, match=words):
            TernaryLinear.from_hugging_face(*arguments, linear_class=linear_class)


def test_training_packs_as_hugging_face_does():
    w = randn(96, 256)
    codes, scale = kernwright.ops.quantize_weights(w)
    assert_same(kernwright.load("bit_linear_forward")(randn(40, 256), w)[1:], (reference.pack_ternary(codes), scale))


@pytest.mark.parametrize(("given", "cast"), [(torch.bfloat16, torch.float16), (torch.float16, torch.bfloat16)])
def test_a_converted_layer_has_the_same_bits_under_any_autocast(given, cast):
    layer, x = kernwright.nn.BitLinear(256, 64, device="cuda"), torch.randn(5, 256, device="cuda", dtype=given)
    with torch.no_grad(), torch.autocast("cuda", cast):
        assert torch.equal(layer(x), kernwright.nn.to_ternary(layer)(x))
