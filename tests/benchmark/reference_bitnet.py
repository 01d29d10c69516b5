"""What each BitNet operator means, in plain PyTorch. Slow, and independent of the product."""

import torch

EPS = 1e-5


def quantize_weights(w):
    """Ternary codes and the one scale that turns them back into weights."""
    scale = w.float().abs().mean().clamp(min=EPS)
    return (w.float() * (1 / scale)).round().clamp(-1, 1).to(torch.int8), scale


def quantize_activations(x):
    """Int8 codes and one scale per token."""
    top = x.float().abs().amax(-1, keepdim=True).clamp(min=EPS)
    return (x.float() * (127 / top)).round().clamp(-128, 127).to(torch.int8), top.squeeze(-1) / 127


def pack_ternary(codes):
    """Hugging Face's layout: bit pair i of byte [r, k] holds codes[r + i * N / 4, k] + 1."""
    bands = (codes + 1).to(torch.uint8).chunk(4)
    return bands[0] | bands[1] << 2 | bands[2] << 4 | bands[3] << 6


def bit_linear(x, w, ste):
    """Quantization-aware linear layer. The gradient skips round() alone ("round") or each quantizer ("whole")."""

    def fake_quantize(t, factor, low, high):
        scaled = t * factor
        result = (scaled + (scaled.round() - scaled).detach()).clamp(low, high) / factor
        return result if ste == "round" else t + (result - t).detach()

    xf, wf = x.float(), w.float()
    xq = fake_quantize(xf, 127 / xf.abs().amax(-1, keepdim=True).clamp(min=EPS), -128, 127)
    wq = fake_quantize(wf, 1 / wf.abs().mean().clamp(min=EPS), -1, 1)
    return torch.nn.functional.linear(xq.to(x.dtype), wq.to(x.dtype))


def ternary_linear(x, codes, scale):
    """In float64, from codes that are not packed."""
    x_codes, x_scales = quantize_activations(x)
    return x_codes.double() @ codes.double().T * x_scales[..., None] * scale
