"""What a server does to a loaded kernel: ever new sizes, threads, contexts, graphs and copies."""

import copy
import ctypes
import gc
import os
import pickle
import shutil
import sqlite3
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import cupy
import kernwright
import numpy as np
import pytest
from harness import PICK
from pick_support import inputs, pick

driver = ctypes.CDLL("libcuda.so.1")


def call(name, *arguments):
    assert getattr(driver, name)(*arguments) == 0, name


def make(name, *arguments):
    made = ctypes.c_void_p()
    call(name, ctypes.byref(made), *arguments)
    return made


def check_call(kernel, rows, cols=8):
    source, picks, *arrays, visits = inputs(rows, cols)
    assert np.array_equal(kernel(*arrays, 3, visits).get(), 3 * source[picks])


def edited_pick(folder, *replacements):
    for path in PICK.parent.glob("pick.*"):
        shutil.copy(path, folder)
    text = PICK.read_text()
    for old, new in [('name = "pick"', 'name = "edited_pick"'), *replacements]:
        assert old in text
        text = text.replace(old, new)
    (folder / "pick.lua").write_text(text)
    return kernwright.load(folder / "pick.lua")


@pytest.fixture
def asked(monkeypatch):
    """The shapes that the library is asked to resolve."""
    shapes, resolve = [], kernwright._native.resolve
    monkeypatch.setattr(kernwright._native, "resolve", lambda *given: shapes.append(given[2]) or resolve(*given))
    return shapes


@contextmanager
def locked_database():
    with closing(sqlite3.connect(os.environ["KERNWRIGHT_DB"])) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


def test_a_new_size_in_a_loaded_bucket_resolves_nothing(asked):
    kernel = kernwright.load(PICK)
    check_call(kernel, 40)
    with ThreadPoolExecutor(1) as pool, locked_database():
        pool.submit(check_call, kernel, 41).result(timeout=20)  # perhaps with no context, and so another layout
        asked.clear()
        for rows in range(33, 65):
            check_call(kernel, rows)
        source, picks, on_gpu, chosen, visits = inputs(50, 16)
        assert np.array_equal(kernel(on_gpu[:, 8:], chosen, 1, visits).get(), source[picks, 8:])  # other strides
        kernel(on_gpu[:9, :8], chosen, 1, visits)  # another free dimension
    assert asked == []
    for rows in (32, 65, 17, 128):
        check_call(kernel, rows)
    assert len(asked) == 2


def test_resolve_leaves_the_call_ready(asked):
    kernel, (*_, source, picks, visits) = kernwright.load(PICK), inputs(9)
    assert kernel.resolve(source, picks, 3, visits).key == "rows=9..16,cols=8"
    check_call(kernel, 16)
    assert len(asked) == 1


def stored_cubins():
    with closing(sqlite3.connect(os.environ["KERNWRIGHT_DB"])) as db:
        return db.execute("SELECT (SELECT count(*) FROM cubin), (SELECT count(*) FROM run)").fetchone()


@pytest.mark.parametrize(
    ("cols", "prepare"),
    [
        (20, lambda: kernwright.prepare(PICK, "rows=3..40,cols=20")),
        (24, lambda: kernwright.prepare(pick, rows=range(40, 2, -1), cols=24, pages=range(1, 99), bias=None, device=0)),
        (28, lambda: kernwright.prepare(str(PICK), "cols=28", rows=range(3, 41), bias=False)),
    ],
)
def test_after_preparing_no_call_compiles(cols, prepare):
    cubins, runs = stored_cubins()
    with kernwright.tuning():
        prepare()
    prepared = stored_cubins()
    assert prepared[0] > cubins and prepared[1] == runs
    with locked_database():
        for rows in range(3, 41):
            check_call(pick, rows, cols)
    assert stored_cubins() == prepared


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        ({"rows": range(5, 5)}, ValueError, "is empty"),
        ({"row": range(1, 9)}, ValueError, 'did you mean "rows"'),
        ({"rows": range(-3, 9)}, ValueError, "rows"),
        ({"rows": 1, "cols": range(4, 9)}, ValueError, "cols"),
        ({"rows": [1, 5, 9]}, TypeError, r'"rows" is \[1, 5, 9\]; give one value'),
        ({"rows": 1, "device": 99}, kernwright.Error, "no GPU 99"),
    ],
)
def test_a_wrong_range_is_refused(given, error, words):
    with pytest.raises(error, match=words):
        kernwright.prepare(pick, **given)


def test_a_range_is_not_a_dict():
    with pytest.raises(TypeError, match="give text"):
        kernwright.prepare(pick, {"rows": 3})


def test_new_sizes_take_no_memory():
    source = inputs(1, 4)[2]
    rows = cupy.asarray(np.zeros(1024, np.int32))
    pick(source, rows, 1, rows)
    tracemalloc.start()
    for count in range(513, 1024):
        pick(source, rows[:count], 1, rows[:count])
    gc.collect()
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 4096


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda a: {"visits": a["visits"][:19]}, '"visits" has rows=19, but the call has 20'),
        (lambda a: {"out": a["out"][:19]}, '"out" has rows=19'),
        (lambda a: {"rows": 19}, '"picks" has rows=20, but the call has 19'),
        (lambda a: {"rows": 20.0}, '"rows" must be a whole number'),
        (lambda a: {"rows": 2**70}, '"picks" has rows=20'),
        (lambda a: {"source": a["source"][:0]}, "pages=0 is outside its limits"),
        (lambda a: {"source": inputs(1, 16)[2][:, ::2]}, '"source" has stride 2 on axis 1'),
    ],
)
def test_a_known_layout_is_still_checked(change, words):
    *_, source, picks, visits = inputs()
    arguments = {"source": source, "picks": picks, "visits": visits, "out": cupy.empty((20, 8), "float32"), "rows": 20}
    pick(**arguments)
    with pytest.raises(ValueError, match=words):
        pick(**arguments | change(arguments))
    assert (visits.get() == 1).all()


def test_extents_that_are_expressions_follow_the_size(tmp_path):
    kernel = edited_pick(
        tmp_path,
        ('output("out", f32, { rows, cols })', 'output("out", f32, { rows + 1, cols })'),
        ('inout("visits", i32, { rows })', 'inout("visits", i32, { cdiv(rows, 4) * 4 })'),
    )
    for rows, padded in [(17, 20), (20, 20), (31, 32)]:
        source, picks, *arrays, _ = inputs(rows)
        out = kernel(*arrays, 1, inputs(padded)[-1]).get()
        assert out.shape == (rows + 1, 8) and np.array_equal(out[:rows], source[picks])
    with pytest.raises(ValueError, match=r'"visits" has the shape \(28,\); it needs \(32,\)'):
        kernel(*arrays, 1, inputs(28)[-1])


def test_threads_share_buckets_while_the_profile_changes():
    def work(seed):
        for rows in np.random.default_rng(seed).integers(9, 65, 40):
            check_call(pick, int(rows))
            kernwright.use_profile("first" if rows % 16 == 0 else "default")

    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        kernwright.use_profile("default")


def test_a_call_runs_in_the_current_context():
    source, picks, *arrays, visits = inputs()
    pick(*arrays, 1, visits)
    for _ in range(2):  # the second may get the address of the first
        context = make("cuCtxCreate_v2", 0, 0)
        stream = make("cuStreamCreate", 0)
        with cupy.cuda.ExternalStream(stream.value):  # which no other context can launch on
            out = pick(*arrays, 1, visits)
        assert make("cuCtxGetCurrent").value == context.value
        call("cuStreamSynchronize", stream)
        call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))
        assert np.array_equal(out.get(), source[picks])
    check_call(pick, 20)


def test_a_captured_workspace_lives_as_long_as_its_graph(monkeypatch):
    source, picks, *arrays, visits = inputs()
    call("cuCtxPushCurrent_v2", make("cuDevicePrimaryCtxRetain", 0))
    made, empty = [], cupy.empty

    def watched_empty(*given):
        array = empty(*given)
        made.append(weakref.ref(array))
        return array

    monkeypatch.setattr(cupy, "empty", watched_empty)
    stream, graph = make("cuStreamCreate", 0), ctypes.c_void_p()
    with cupy.cuda.ExternalStream(stream.value):
        pick(*arrays, 1, visits)
        assert made[-1]() is None, "outside a capture it is freed at once"
        call("cuStreamBeginCapture_v2", stream, 2)
        out = pick(*arrays, 5, visits)
        call("cuStreamEndCapture", stream, ctypes.byref(graph))
    workspace = made[-1]
    executable = make("cuGraphInstantiateWithFlags", graph, ctypes.c_ulonglong(0))
    call("cuGraphDestroy", graph)
    check_call(pick, 20)
    assert workspace() is not None
    call("cuGraphLaunch", executable, stream)
    call("cuStreamSynchronize", stream)
    assert np.array_equal(out.get(), 5 * source[picks])

    call("cuGraphExecDestroy", executable)
    deadline = time.monotonic() + 20  # the driver lets go on a thread of its own
    while workspace() is not None and time.monotonic() < deadline:
        check_call(pick, 20)
    assert workspace() is None
    call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda held: pickle.loads(pickle.dumps(held))])
def test_a_kernel_that_has_run_can_be_copied(duplicate):
    *_, source, picks, visits = inputs()
    check_call(pick, 20)
    resolution = pick.resolve(source, picks, 1, visits)
    check_call(duplicate(pick), 20)
    held = duplicate({"kernel": pick, "resolution": resolution})
    check_call(held["kernel"], 21)
    assert held["resolution"] == resolution
