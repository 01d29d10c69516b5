"""The autotune command that ships inside the package."""

import os
import sys
from pathlib import Path

from ._nvrtc import offer_packaged_nvrtc

AUTOTUNE = Path(__file__).parent / "bin" / "autotune"


def main() -> None:
    offer_packaged_nvrtc()
    os.execv(AUTOTUNE, ["autotune", *sys.argv[1:]])
