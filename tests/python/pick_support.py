"""What the files of CuPy cases share. Without a GPU, `cupy` is the double."""

import cupy
import kernwright
import numpy as np
from harness import PICK

ON_STAND_IN = "doubles" in cupy.__file__
pick = kernwright.load(PICK)


def inputs(rows=20, cols=8):
    source = np.arange(16 * cols, dtype=np.float32).reshape(16, cols)
    picks = (np.arange(rows, dtype=np.int32) * 5) % 16
    return source, picks, cupy.asarray(source), cupy.asarray(picks), cupy.asarray(np.zeros(rows, np.int32))
