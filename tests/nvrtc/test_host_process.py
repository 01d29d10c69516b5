"""A compile leaves the process that asked for it as it was."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest
from harness import BUILD, PICK, ROOT
from installs import install

KEEPS_THE_LOCALE = """
import locale, sys, threading
import kernwright, kernwright._runtime as runtime

def compile_and_report():
    try:
        runtime.resolve(sys.argv[1], "rows=4", 0)
    except kernwright.Error as error:
        print(str(error)[:12], locale.nl_langinfo(locale.CODESET))

compile_and_report()
threading.Thread(target=compile_and_report).start()
"""


def test_every_thread_keeps_its_locale(stand_in, tmp_path):
    options = {"KERNWRIGHT_NVRTC": install(tmp_path, (12, 4)), "PYTHONPATH": BUILD / "python", "LC_ALL": "C.UTF-8"}
    done = replace(stand_in, build=BUILD).execute(sys.executable, "-c", KEEPS_THE_LOCALE, PICK, **options)
    assert done.stdout.splitlines() == ["double 12.4: UTF-8"] * 2


@pytest.mark.parametrize("caller", ["python", "library"])
def test_a_child_that_was_forked_during_a_compile_can_compile(stand_in, tmp_path, caller):
    done = replace(stand_in, build=BUILD).execute(
        *(
            sys.executable,
            Path(__file__).with_name("fork_while_compiling.py"),
            caller,
            BUILD / "lib/libkernwright.so",
            PICK,
        ),
        KERNWRIGHT_NVRTC=install(tmp_path, (12, 8)),
        NVRTC_DOUBLE_BUSY=tmp_path / "busy",
        PYTHONPATH=f"{BUILD}/python:{ROOT}/tests",
        timeout=60,
    )
    assert done.stdout.startswith("double 12.8:")
