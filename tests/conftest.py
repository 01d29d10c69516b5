"""tests/run makes three builds: a plain one, and below it one for ASan with UBSan and one for TSan."""

import pytest
from harness import BUILD, Machine, gpu_capability


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and gpu_capability() is None:
        pytest.skip("needs a GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in item.fixturenames:
            item.add_marker(pytest.mark.gpu)
    # An idle worker takes tests from the end of another's queue. At the front, these stay together and build one wheel.
    items.sort(key=lambda item: item.path.name != "test_wheel.py")


@pytest.fixture
def no_gpu(tmp_path):
    return Machine(BUILD / "asan", "none", tmp_path / "test.db")


@pytest.fixture
def compiler(tmp_path):
    """No GPU, and the plain build: for tests of large templates, which NVRTC compiles far more slowly under ASan."""
    return Machine(BUILD, "none", tmp_path / "test.db")


@pytest.fixture
def stand_in(tmp_path):
    return Machine(BUILD / "asan", "stand_in", tmp_path / "test.db")


@pytest.fixture
def gpu(tmp_path):
    return Machine(BUILD, "gpu", tmp_path / "test.db")


@pytest.fixture(params=["stand_in", pytest.param("gpu", marks=pytest.mark.gpu)])
def either(request):
    """For a test that must hold on the stand-in driver and on a real GPU."""
    return request.getfixturevalue(request.param)
