"""The cmocka programs of tests/unit, which need no driver."""

import pytest
from harness import ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "tests/unit").glob("test_*.c")))
def test_unit(no_gpu, name):
    assert "PASSED" in no_gpu.execute(no_gpu.build / "bin" / name).stderr
