"""BitNet b1.58 at the layer sizes of BitNet-b1.58-2B-4T: quantizers, a training step, ternary inference."""

from functools import partial

import floors
import reference_bitnet as reference
import torch
from case import Workload, each, expect_close
from timing import sets_for
from torch.nn.functional import linear
from training import step


def randn(*shape):
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def quantize(name, rows, columns):
    oracle = getattr(reference, name)

    def check(result, tensor):
        codes, scale = oracle(tensor)
        off = (result[0].int() - codes.int()).abs()  # a last-bit difference in the scale can move a value across a tie
        assert off.max() <= 1 and off.float().mean() <= 5e-4, "codes differ"
        assert torch.allclose(result[1].reshape(scale.shape), scale, rtol=1e-5), "scales differ"

    yield Workload(
        [(randn(rows, columns),) for _ in range(sets_for(rows * columns * 2))],
        lambda kw, tensor: getattr(kw.ops, name)(tensor),
        check,
        {"eager": [oracle], "compiled": [compiled(oracle)], "floor": each(floors.stream, floors.SETTINGS)},
    )


def train(tokens, outputs, inputs):
    oracle = partial(reference.bit_linear, ste="round")

    def check(result, *tensors):
        for name, got, want in zip(("y", "dx", "dw"), result, step(oracle, *tensors)):
            expect_close(name, got, want, 2e-2)

    layers = {"eager": oracle, "compiled": compiled(lambda x, w: oracle(x, w)), "unquantized": linear}
    yield Workload(
        [(randn(tokens, inputs), randn(outputs, inputs) * 0.02, randn(tokens, outputs)) for _ in range(4)],
        lambda kw, *tensors: step(partial(kw.ops.bit_linear, ste="round"), *tensors),
        check,
        {name: [partial(step, layer)] for name, layer in layers.items()},
    )


def infer(tokens, outputs, inputs):
    def make():
        codes, scale = reference.quantize_weights(randn(outputs, inputs))
        return randn(tokens, inputs), reference.pack_ternary(codes), scale, codes.bfloat16()

    def check(result, x, packed, scale, dense):
        expect_close("y", result, reference.ternary_linear(x, dense, scale), 5e-3)

    yield Workload(
        [make() for _ in range(sets_for(outputs * inputs // 4))],
        lambda kw, x, packed, scale, dense: kw.ops.ternary_linear(x, packed, scale),
        check,
        {
            "unquantized": [lambda x, packed, scale, dense: linear(x, dense)],
            "floor": each(lambda x, packed, scale, dense, **s: floors.stream(packed, **s), floors.SETTINGS),
        },
    )


CASES = {
    "bitnet/weights-6912x2560": partial(quantize, "quantize_weights", 6912, 2560),
    "bitnet/activations-4096x2560": partial(quantize, "quantize_activations", 4096, 2560),
    **{f"bitnet/train-{t}x6912x2560": partial(train, t, 6912, 2560) for t in (512, 4096)},
    **{
        f"bitnet/infer-{t}x{n}x{k}": partial(infer, t, n, k)
        for t, n, k in ((1, 2560, 2560), (1, 13824, 2560), (1, 2560, 6912), (16, 13824, 2560))
    },
}
