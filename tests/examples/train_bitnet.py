"""Trains a small BitNet transformer on generated text, with Kernwright's layer and with one in plain PyTorch.

It prints both loss curves, and fails if they are further apart than the plain layer's own seeds. Then it converts the
trained model to 2-bit weights and lets it write. It needs a GPU.
"""

import argparse
import random
import sys

import kernwright
import torch
from torch import nn
from torch.nn import functional

WIDTH, HEADS, LAYERS, CONTEXT, BATCH = 128, 4, 2, 64, 32
ALPHABET = " .0123456789abcdefghijklmnopqrstuvwxyz"
CHECKPOINTS = 6


def generate_text(sentences):
    """Each sentence names its animal twice and does a sum, so the model gains by looking back."""
    luck, parts = random.Random(0), []
    for _ in range(sentences):
        animal = luck.choice(["heron", "otter", "badger", "lynx", "marten", "wren", "newt", "hare"])
        thing = luck.choice(["pebbles", "feathers", "acorns", "berries", "shells"])
        had, found = luck.randrange(2, 10), luck.randrange(2, 10)
        parts.append(f"the {animal} had {had} {thing} and found {found} so the {animal} has {had + found} {thing}. ")
    return encode("".join(parts))


def encode(text):
    return torch.tensor([ALPHABET.index(letter) for letter in text], device="cuda")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention_norm, self.mlp_norm = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        q, k, v = self.qkv(self.attention_norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.mlp_norm(x))))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.letters, self.places = nn.Embedding(len(ALPHABET), WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm, self.head = nn.RMSNorm(WIDTH), nn.Linear(WIDTH, len(ALPHABET))

    @torch.autocast("cuda", torch.bfloat16)
    def forward(self, text):
        return self.head(self.norm(self.blocks(self.letters(text) + self.places.weight[: text.shape[1]])))


class PlainBitLinear(nn.Linear):
    def quantize(self, values, factor, least, most):
        scaled = values * factor
        result = (scaled + (scaled.round() - scaled).detach()).clamp(least, most) / factor
        return result if self.ste == "round" else values + (result - values).detach()

    def forward(self, x):
        x, w = x.float(), self.weight
        x = self.quantize(x, 127 / x.abs().amax(-1, keepdim=True).clamp(min=1e-5), -128, 127)
        return functional.linear(x, self.quantize(w, 1 / w.abs().mean().clamp(min=1e-5), -1, 1), self.bias)


def with_our_layers(model, ste):
    return kernwright.nn.to_bit_linear(model, ste=ste, skip=["head"])


def with_plain_layers(model, ste):
    for module in model.blocks.modules():
        if isinstance(module, nn.Linear):
            module.__class__, module.ste = PlainBitLinear, ste
    return model


def loss_on(model, text):
    rows = text[
        torch.randint(len(text) - CONTEXT, (BATCH, 1), device="cuda") + torch.arange(CONTEXT + 1, device="cuda")
    ]
    return functional.cross_entropy(model(rows[:, :-1]).float().flatten(0, 1), rows[:, 1:].flatten())


def train(swap_layers, text, seed, options):
    """Returns the model, and its mean loss between each checkpoint and the one before."""
    torch.manual_seed(seed)
    model = swap_layers(Transformer().cuda(), options.ste)
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=3e-3, fused=True), []
    for _ in range(options.steps):
        loss = loss_on(model, text)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return model, torch.stack([part.mean() for part in torch.stack(losses).tensor_split(CHECKPOINTS)])


@torch.no_grad()
def write(model, prompt):
    text = encode(prompt)[None]
    while text.shape[1] < CONTEXT:
        text = torch.cat([text, model(text)[:, -1:].argmax(-1)], 1)
    return "".join(ALPHABET[letter] for letter in text[0].tolist())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--ste", default="round", choices=["round", "whole"])
    options = parser.parse_args()
    if options.steps < CHECKPOINTS or options.seeds < 2:
        parser.error(f"it takes at least {CHECKPOINTS} steps and 2 seeds")

    text = generate_text(4000)
    runs = [train(with_our_layers, text, seed, options) for seed in range(options.seeds)]
    ours = torch.stack([curve for _, curve in runs]).mean(0)
    plain = torch.stack([train(with_plain_layers, text, seed, options)[1] for seed in range(options.seeds)])
    spread = plain.amax(0) - plain.amin(0)

    print(" steps    ours   plain  spread")
    for i, row in enumerate(zip(ours, plain.mean(0), spread), 1):
        print(f"{i * options.steps // CHECKPOINTS:6}", *(f"{value:7.4f}" for value in row))
    print("from 2-bit weights:", write(kernwright.nn.to_ternary(runs[0][0]), "the otter had 3 acorns"))
    return 0 if ((ours - plain.mean(0)).abs() <= spread).all() else "the curves are further apart than the seeds"


if __name__ == "__main__":
    sys.exit(main())
