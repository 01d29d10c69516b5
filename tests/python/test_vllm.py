"""The vLLM plug-in. Most of these need the real vLLM, and each file of cases gets a process of its own."""

import importlib.util
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from harness import BUILD, ROOT, gpu_capability

HERE = Path(__file__).parent
PRIVATE = {
    "VLLM_NO_USAGE_STATS": 1,
    "HF_HUB_OFFLINE": 1,
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}

needs_vllm = pytest.mark.skipif(not importlib.util.find_spec("vllm"), reason="needs vllm")


@pytest.fixture
def installed(tmp_path):
    """A PYTHONPATH on which the package has the entry point that pyproject.toml gives it."""
    group = '[project.entry-points."vllm.general_plugins"]\n'
    line = (ROOT / "pyproject.toml").read_text().split(group)[1].splitlines()[0].replace('"', "")
    folder = tmp_path / "site/kernwright-0.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text("Name: kernwright\nVersion: 0\n")
    (folder / "entry_points.txt").write_text(f"[vllm.general_plugins]\n{line}\n")
    return f"{BUILD / 'python'}:{folder.parent}"


def run_cases(machine, name, path, only="", **env):
    path = ":".join(filter(None, [path, os.environ.get("PYTHONPATH")]))  # vLLM may be there
    env |= {"KERNWRIGHT_VLLM": 1, "VLLM_PLUGINS": None, "VLLM_CACHE_ROOT": machine.db.parent / "vllm", **PRIVATE}
    if machine.driver == "none":
        env["TRITON_INTERPRET"] = 1
    words = sys.executable, "-m", "pytest", "-q", "-rsP", "--show-capture=stdout", "-k", only, HERE / name
    done = replace(machine, build=BUILD).execute(*words, timeout=1800, PYTHONPATH=path, **env)
    print(done.stdout)
    assert " passed" in done.stdout


@pytest.mark.parametrize("switch", [None, "0", "yes"])
def test_the_entry_point_imports_nothing_until_it_is_on(compiler, installed, switch):
    code = (
        "import sys, importlib.metadata as m; ours = m.entry_points(group='vllm.general_plugins')['kernwright'];"
        "before = set(sys.modules); ours.load()(); print(set(sys.modules) - before)"
    )
    done = compiler.execute(sys.executable, "-c", code, code=None, PYTHONPATH=installed, KERNWRIGHT_VLLM=switch)
    if switch == "yes":
        assert 'KERNWRIGHT_VLLM is "yes"; it must be 1 or 0' in done.stderr
    else:
        assert done.stdout == "{'kernwright_vllm'}\n"


@needs_vllm
def test_switching_on_and_refusals(no_gpu, installed):
    run_cases(no_gpu, "vllm_switch_cases.py", installed)


@needs_vllm
def test_vllms_model_without_a_gpu(no_gpu, stand_in, installed, tmp_path):
    run_cases(no_gpu, "vllm_model_cases.py", installed, KERNEL_CALLS=tmp_path)
    run_cases(stand_in, "vllm_layout_cases.py", f"{installed}:{HERE / 'doubles'}", KERNEL_CALLS=tmp_path)


@needs_vllm
@pytest.mark.parametrize(
    ("cases", "only"),
    [("vllm_model_cases.py", ""), *(("vllm_engine_cases.py", only) for only in ("auto", "glm", "not (auto or glm)"))],
)
def test_on_a_gpu(gpu, installed, cases, only):
    if gpu_capability() != 90:
        pytest.skip("needs a Hopper GPU")
    run_cases(gpu, cases, installed, only, VLLM_WORKER_MULTIPROC_METHOD="spawn")
