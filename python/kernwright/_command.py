"""The autotune command that ships inside the package."""

import os
import sys
from pathlib import Path

AUTOTUNE = Path(__file__).parent / "bin" / "autotune"


def adopt_packaged_nvrtc() -> None:
    """Points this process and its children at the NVRTC among NVIDIA's Python packages, unless the user chose one."""
    for library in ("nvidia/cu13/lib/libnvrtc.so.13", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"):
        for folder in sys.path:
            if (path := Path(folder, library).absolute()).is_file():
                os.environ.setdefault("KERNWRIGHT_NVRTC", str(path))
                return


def main() -> None:
    adopt_packaged_nvrtc()
    os.execv(AUTOTUNE, ["autotune", *sys.argv[1:]])
