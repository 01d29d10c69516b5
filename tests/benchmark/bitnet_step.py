"""What one training step of a BitNet layer launches and allocates, beside eager and compiled PyTorch."""

import argparse
from functools import partial

import kernwright
import reference_bitnet as reference
import torch
from training import launches, peak_bytes, step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokens", type=int, nargs="*", default=[512, 4096])
    parser.add_argument("--ste", default="round", choices=["round", "whole"])
    parser.add_argument("--list", action="store_true", help="name each of our launches")
    options = parser.parse_args()
    ours, plain = (partial(module.bit_linear, ste=options.ste) for module in (kernwright.ops, reference))
    layers = {
        "ours": ours,
        "ours, compiled": torch.compile(lambda x, w: ours(x, w), dynamic=False, fullgraph=True),
        "eager": plain,
        "compiled": torch.compile(lambda x, w: plain(x, w), dynamic=False),
        "unquantized": torch.nn.functional.linear,
    }
    print(torch.cuda.get_device_name())
    for tokens in options.tokens:
        shapes = (tokens, 2560), (6912, 2560), (tokens, 6912)
        x, w, grad = (torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes)
        for name, layer in layers.items():
            call = partial(step, layer, x, w * 0.02, grad)
            call()
            peak, events = peak_bytes(call), launches(call)
            print(f"{tokens:5} tokens  {name:15} {len(events):3} launches  {peak / 1e6:6.1f} MB at most", flush=True)
            for event in events if options.list and name == "ours" else ():
                print(f"    {event.name[:70]}")


if __name__ == "__main__":
    main()
