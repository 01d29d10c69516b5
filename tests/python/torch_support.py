"""What the files of PyTorch cases share."""

import shutil
import tempfile
from pathlib import Path

import kernwright
import pytest
import torch
from harness import ROOT


def needs_memory(gigabytes):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < gigabytes << 30:
        pytest.skip(f"needs {gigabytes} GiB of GPU memory")


def load_variant(name, variant, edit=("", "")):
    """A built-in kernel whose default variant is this one, written as Lua. `edit` is a replacement in its Lua."""
    folder = Path(shutil.copytree(ROOT / "scripts/kernels", Path(tempfile.mkdtemp(), "kernels")))
    script = folder / f"{name}.lua"
    edited = next(
        file for file in (script, *folder.glob(f"common/{name.split('_')[0]}*")) if edit[0] in file.read_text()
    )
    edited.write_text(edited.read_text().replace(*edit))
    # Under a name of its own, it has no shipped winner to prefer.
    default = f"spec.name, spec.default = '{name}_variant', function() return {{ {variant} }} end"
    script.write_text(
        f"local declare = kernel function kernel(spec) {default} return declare(spec) end {script.read_text()}"
    )
    return kernwright.load(script)


def same_on_two_streams(call, jobs):
    """Whether calls that overlap give the bits that each gives alone."""
    alone = [call(*job) for job in jobs]
    torch.cuda.synchronize()
    together = []
    for stream, job in [(torch.cuda.Stream(), job) for job in jobs] * 50:
        with torch.cuda.stream(stream):
            together.append(call(*job))
    torch.cuda.synchronize()
    return all(map(torch.equal, together, alone * 50))
