"""kernwright.load on CuPy arrays. test_python.py runs this file in a process of its own."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import cupy
import kernwright
import numpy as np
import pytest
from harness import PICK
from pick_support import ON_STAND_IN, inputs, pick


def runs():
    with closing(sqlite3.connect(os.environ["KERNWRIGHT_DB"])) as db:
        return db.execute("SELECT shape, profile, inputs FROM run ORDER BY id").fetchall()


def test_importing_needs_no_framework():
    code = "import sys, kernwright; print({'torch', 'cupy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(("rows", "cols"), [(20, 8), (1, 8), (300, 12), (0, 8)])
def test_the_shape_comes_from_the_arrays(rows, cols):
    source, picks, *arrays, visits = inputs(rows, cols)
    for scale in (3, 0.5):
        assert np.array_equal(pick(*arrays, scale, visits).get(), scale * source[picks])
    assert (visits.get() == 2).all()


def test_defaults_options_views_and_outputs():
    source, picks, on_gpu, chosen, visits = inputs()
    assert np.array_equal(pick(on_gpu, chosen, visits=visits, bias=None).get(), 2 * source[picks])
    assert np.array_equal(pick(on_gpu, chosen, 1, visits, bias=on_gpu[1]).get(), source[picks] + source[1])
    assert np.array_equal(pick(on_gpu[:, 4:], chosen, 1, visits).get(), source[picks, 4:])
    out = cupy.empty((20, 8), "float32")
    assert pick(on_gpu, chosen, 5, visits, out=out) is out
    assert np.array_equal(out.get(), 5 * source[picks])
    assert pick.resolve(on_gpu, chosen, 1, visits, bug="nan").key == "rows=17..32,cols=8,bug=nan"
    assert (visits.get() == 4).all()


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda a: {"source": cupy.asarray(np.zeros((16, 8)))}, TypeError, '"source" is f64; it must be f32'),
        (lambda a: {"source": a["source"][0]}, ValueError, '"source" has 1 axes; it needs 2'),
        (lambda a: {"source": a["source"][:, ::2]}, ValueError, '"source" has stride 2 on axis 1'),
        (lambda a: {"source": a["source"][:, 1:5]}, ValueError, '"source" is not 16-byte aligned'),
        (lambda a: {"source": a["source"][:0]}, ValueError, "pages=0 is outside its limits"),
        (lambda a: {"source": None}, TypeError, '"source" must be an array'),
        (lambda a: {"picks": np.zeros(20, np.int32)}, ValueError, '"picks" is not on a GPU'),
        (lambda a: {"picks": [1, 2]}, TypeError, '"picks" must be a dense array'),
        (lambda a: {"visits": a["visits"][:4]}, ValueError, '"visits" has rows=4, but "picks" has 20'),
        (lambda a: {"rows": 3}, ValueError, '"picks" has rows=20, but the call has 3'),
        (lambda a: {"scale": "big"}, TypeError, '"scale" must be a number'),
        (lambda a: {"bug": "nope"}, ValueError, "bug=nope is not allowed"),
        (lambda a: {"bug": "nan,cols=4"}, ValueError, "bug=nan,cols=4 is not allowed"),
        (lambda a: {"cols": "8"}, TypeError, "\"cols\" takes no text, such as '8'"),
        (lambda a: {"scael": 1}, TypeError, 'no argument or dimension "scael"'),
    ],
)
def test_a_wrong_argument_is_named_before_any_launch(change, error, words):
    *_, source, picks, visits = inputs()
    arguments = {"source": source, "picks": picks, "visits": visits}
    with pytest.raises(error, match=words):
        pick(**arguments | change(arguments))
    assert not visits.get().any()


def test_a_wrong_count_is_refused():
    *_, source, picks, visits = inputs()
    with pytest.raises(TypeError, match='needs "visits"'):
        pick(source, picks)
    with pytest.raises(TypeError, match="takes 4 positional arguments, not 5"):
        pick(source, picks, 1, visits, visits)
    with pytest.raises(TypeError, match='"picks" is given twice'):
        pick(source, picks, 1, visits, picks=picks)
    with pytest.raises(kernwright.Error, match='did you mean "sparse_attention"'):
        kernwright.load("sparse_atention")


@pytest.mark.skipif(not ON_STAND_IN, reason="needs two GPUs")
def test_arrays_must_share_a_device():
    *_, source, picks, visits = inputs()
    picks.device = 1
    with pytest.raises(ValueError, match='"picks" is on GPU 1, but "source" is on GPU 0'):
        pick(source, picks, 1, visits)


def test_only_tuning_tunes_and_on_the_calls_own_indices():
    source, picks, *arrays, visits = inputs(40, 4)
    before = runs()
    pick(*arrays, 1, visits)
    assert runs() == before and pick.resolve(*arrays, 1, visits).origin == "compiled"

    with kernwright.tuning():
        thread = threading.Thread(target=pick, args=(*arrays, 1, visits))  # as a backward pass would be
        thread.start()
        thread.join()
        assert np.array_equal(pick(*arrays, 1, visits).get(), source[picks])
    ((shape, profile, named_inputs),) = runs()[len(before) :]
    assert (shape, profile) == ("rows=40,cols=4,pages=16", "default") and named_inputs.startswith("spread+")
    assert (visits.get() == 3).all(), "the tuner must not touch the caller's memory"

    kernwright.use_profile("it's mine")
    try:
        assert pick.resolve(*arrays, 1, visits).profile == "default"
        with kernwright.tuning():
            tuned = pick.resolve(*arrays, 1, visits)
        assert (tuned.origin, tuned.profile) == ("winner", "it's mine")

        kernwright.use_profile("spread")  # the script's own name for its default
        with kernwright.tuning():
            assert pick.resolve(arrays[0], cupy.asarray(0 * picks), 1, visits).profile == "default"
        assert len(runs()) == len(before) + 2
    finally:
        kernwright.use_profile("default")
    for name in ("", "\x7f"):
        with pytest.raises(ValueError, match="1 to 63 bytes"):
            kernwright.use_profile(name)


def test_tuning_writes_where_the_process_reads(tmp_path):
    code = f"""
import os, cupy, kernwright, numpy as np
pick = kernwright.load({str(PICK)!r})
os.environ["KERNWRIGHT_DB"] = {str(tmp_path / "later.db")!r}
source, rows = cupy.asarray(np.zeros((4, 4), np.float32)), cupy.asarray(np.zeros(2, np.int32))
with kernwright.tuning():
    print(pick.resolve(source, rows, 1, rows).origin)
"""
    unnamed = os.environ | {"KERNWRIGHT_DB": "", "XDG_CACHE_HOME": str(tmp_path), "KERNWRIGHT_BUDGET": "1s"}
    assert subprocess.check_output([sys.executable, "-c", code], env=unnamed, text=True).strip() == "winner"


@pytest.mark.skipif(not ON_STAND_IN, reason="torch_cases.py does this with a real capture")
def test_a_capture_postpones_tuning():
    *_, source, picks, visits = inputs(3, 16)
    before, stream = runs(), cupy.cuda.get_current_stream()
    with kernwright.tuning():
        stream.capturing = True
        pick(source, picks, 1, visits)
        stream.capturing = False
        assert runs() == before
        pick(source, picks, 1, visits)
    assert len(runs()) == len(before) + 1


def test_an_edited_script_must_be_loaded_again(tmp_path):
    for path in PICK.parent.glob("pick.*"):
        shutil.copy(path, tmp_path)
    source, picks, on_gpu, chosen, visits = inputs()
    old = kernwright.load(tmp_path / "pick.lua")
    (tmp_path / "pick.lua").write_text(PICK.read_text().replace('"scale", f32, 2', '"scale", f32, 7'))
    with pytest.raises(kernwright.Error, match="has changed"):
        old(on_gpu, chosen, visits=visits)
    with pytest.raises(kernwright.Error, match="has changed"):
        old.tune(on_gpu, chosen, visits=visits)
    assert np.array_equal(
        kernwright.load(tmp_path / "pick.lua")(on_gpu, chosen, visits=visits).get(), 7 * source[picks]
    )
