"""Tunes a fused add, RMSNorm and FP8 quantization against PyTorch, and then uses it under torch.compile."""

from pathlib import Path

import kernwright
import torch


def reference(x, residual, gain, eps=1e-6):
    residual += x
    normed = torch.nn.functional.rms_norm(residual.float(), gain.shape, gain.float(), eps)
    scales = normed.abs().amax(-1).clamp(min=1e-12) / 448
    return (normed / scales[:, None]).to(torch.float8_e4m3fn), scales


torch.manual_seed(0)
x, residual = torch.randn(2, 256, 7168, device="cuda", dtype=torch.bfloat16)
gain = torch.randn(7168, device="cuda", dtype=torch.bfloat16)

kernel = kernwright.load(Path(__file__).with_suffix(".lua"))
print(kernel.tune(x, residual, gain, reference=reference, baseline=reference))


def layer(add_norm, x, residual):
    codes, scales = add_norm(2 * x, residual, gain)
    return codes.float() * scales[:, None]


fused_residual = residual.clone()
fused = torch.compile(layer, fullgraph=True)(kernel.operator(), x, fused_residual)
plain = layer(reference, x, residual)
is_right = torch.equal(fused_residual, residual) and (fused - plain).norm() < 1e-3 * plain.norm()
print("right" if is_right else "wrong")
