"""Forks while another thread is inside the double of NVRTC, and compiles in the child: CALLER LIBRARY KERNEL."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

from resolver import Runtime

caller, library, kernel = sys.argv[1:]
if caller == "python":
    import kernwright
    import kernwright._runtime

    def resolve(shape):
        try:
            return kernwright._runtime.resolve(kernel, shape, 0)
        except kernwright.Error as error:
            return str(error)
else:
    runtime = Runtime(library)

    def resolve(shape):
        return runtime.resolve(kernel, shape)


threading.Thread(target=resolve, args=["rows=4"]).start()
while not Path(os.environ["NVRTC_DOUBLE_BUSY"]).exists():
    time.sleep(0.005)
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
signal.alarm(20)
print(resolve("rows=4"), flush=True)  # the very key that the lost thread was compiling
os._exit(0)
