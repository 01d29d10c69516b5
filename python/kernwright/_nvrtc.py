"""Offers the folders of NVIDIA's Python packages to the library, which alone decides which NVRTC to use."""

import os
import sys
from pathlib import Path

_VARIABLE = "KERNWRIGHT_NVRTC_PATH"
# Headers and nvdisasm are looked for beside each. They may be in another environment than NVRTC.
_FOLDERS = (
    "nvidia/cu13/lib",
    "nvidia/cuda_nvrtc/lib",
    "nvidia/cu13/include",
    "nvidia/cu13/bin",
    "nvidia/cuda_cccl/include",
)


def offer_packaged_nvrtc() -> None:
    """The offer is in the environment, so that a tuner that this process starts makes the same choice."""
    given = os.environ.get(_VARIABLE, "").split(os.pathsep)
    packaged = [str(Path(entry, folder).absolute()) for folder in _FOLDERS for entry in sys.path]
    folders = dict.fromkeys([*filter(None, given), *filter(os.path.isdir, packaged)])
    if folders:
        os.environ[_VARIABLE] = os.pathsep.join(folders)
