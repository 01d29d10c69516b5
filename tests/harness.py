"""Where the builds are, and how a test runs a program on no GPU, on the stand-in driver, or on a real GPU."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("KERNWRIGHT_BUILD", ROOT / "build"))
NVRTC_CACHE = Path(os.environ.get("NVRTC_CACHE", BUILD / "nvrtc_cache")).absolute()
LIBRARY_PLACES = {"KERNWRIGHT_NVRTC", "KERNWRIGHT_NVRTC_PATH", "LD_LIBRARY_PATH", "CUDA_HOME"}
PICK = ROOT / "tests/kernels/pick.lua"
RMS_NORM = ROOT / "tests/kernels/rms_norm.lua"


@cache
def gpu_capability():
    """Such as 90, or None with no GPU."""
    probe = (
        "import ctypes as c; cu = c.CDLL('libcuda.so.1'); a, b = c.c_int(), c.c_int(); assert cu.cuInit(0) == 0;"
        "assert cu.cuDeviceComputeCapability(c.byref(a), c.byref(b), 0) == 0; print(10 * a.value + b.value)"
    )
    done = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=False)
    return int(done.stdout) if done.returncode == 0 else None


def compute_sanitizer(tool):
    """The words that run a program under it, and fail on any finding."""
    program = shutil.which("compute-sanitizer", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
    if not program:
        pytest.skip("needs compute-sanitizer")
    return [program, "--tool", tool, "--error-exitcode", 9]


def contest_counts():
    """The file of real workloads that the benchmark takes, if the user has named one."""
    named = os.environ.get("KERNWRIGHT_CONTEST_COUNTS")
    return Path(named) if named else None


def cmake_setting(name):
    return re.search(rf"^{name}:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M)[1]


def copy_checkout(machine, copy):
    """Makes a repository of its own with the working tree's files."""
    for name in machine.execute("git", "ls-files", "--cached", "--others", "--exclude-standard").stdout.splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    commit = "git init -q && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm test"
    machine.execute("bash", "-c", commit, cwd=copy)
    return copy


@dataclass
class Machine:
    """A build, a driver ("none", "stand_in" or "gpu") and a database of the test's own."""

    build: Path
    driver: str
    db: Path

    def environment(self, **extra):
        """None unsets a variable.

        Without a real GPU, NVRTC's results come from tests/nvrtc_cache. A test that says where libraries are gets the
        product's own choice of NVRTC instead, and one that needs a compile to really happen passes NVRTC_CACHE=None.
        """
        unwanted = ("KERNWRIGHT_BUDGET", "KERNWRIGHT_GRAPH", "KERNWRIGHT_MISSES", "SLURM_", "SBATCH_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
        env["KERNWRIGHT_DB"] = str(self.db)
        env["LSAN_OPTIONS"] = f"suppressions={ROOT}/tests/support/leaks.txt:print_suppressions=0"
        env["ASAN_OPTIONS"] = "exitcode=99:handle_segv=0:intercept_tls_get_addr=0"  # LSan misreads NVRTC's TLS
        if self.driver == "none":
            env["CUDA_VISIBLE_DEVICES"] = ""
        if self.driver == "stand_in":
            env.pop("CUDA_VISIBLE_DEVICES", None)
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, [str(self.build / "stand_in"), env.get("LD_LIBRARY_PATH")]))
        if self.driver != "gpu" and not extra.keys() & LIBRARY_PLACES:
            NVRTC_CACHE.mkdir(parents=True, exist_ok=True)
            env["NVRTC_CACHE"] = NVRTC_CACHE
            env.setdefault("KERNWRIGHT_NVRTC", self.build / "stand_in/libnvrtc_cache.so")
        return {name: str(value) for name, value in (env | extra).items() if value is not None}

    def execute(self, *words, code=0, cwd=ROOT, timeout=600, **env):
        """Runs any program. Keywords in capitals are environment variables; code=None accepts any exit code."""
        done = subprocess.run(
            [str(word) for word in words],
            env=self.environment(**env),
            cwd=cwd,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )
        report = f"exit code {done.returncode}\n{done.stdout[-6000:]}\n{done.stderr[-6000:]}"
        assert not re.search(r"[a-z]Sanitizer|runtime error:", done.stderr), report  # the worker's reports too
        assert code is None or done.returncode == code, report
        return done

    def autotune(self, *words, **options):
        return self.execute(self.build / "bin/autotune", *words, **options)

    def json(self, *words, **options):
        return json.loads(self.autotune("--json", *words, **options).stdout)

    def sql(self, statement, *parameters):
        with closing(sqlite3.connect(self.db)) as db, db:
            return db.execute(statement, parameters).fetchall()
