"""Resolution through the two libraries themselves: the log of misses, borrowing, and an exported database."""

import json
import shutil
import sys
from dataclasses import replace

import pytest
from harness import BUILD, ROOT
from picks import KEY, copy_pick, edit, refusal, tune

WINNER, NEIGHBOUR, COMPILED = 1, 4, 8


@pytest.fixture
def machine(stand_in):
    return replace(stand_in, build=BUILD)  # Python cannot load the sanitized libraries


def origins(machine, library, kernel, *shapes, **env):
    """Each shape's origin, or its error."""
    program = (sys.executable, ROOT / "tests/resolver.py", BUILD / f"lib/lib{library}.so")
    return json.loads(machine.execute(*program, kernel, *shapes, **env).stdout)


def test_the_next_tuning_run_covers_what_was_missed(machine, tmp_path):
    script, folder = copy_pick(tmp_path), tmp_path / "new/misses"
    tune(machine, script)
    shapes = ("rows=20", "rows=100,pages=9", "rows=101", "rows=0", "rows=5,cols=16,bias=true")
    for _ in range(2):
        found = origins(machine, "kernwright_rt", "pick", *shapes, KERNWRIGHT_MISSES=folder)
        assert found[:4] == [WINNER, NEIGHBOUR, NEIGHBOUR, NEIGHBOUR] and "has no winner" in found[4]
    assert (folder / "pick.csv").read_text().splitlines() == [
        "rows,cols,pages,bug,bias",
        "100,8,9,none,false",
        "1,8,64,none,false",
        "5,16,64,none,true",
    ]
    assert len(machine.json(script, "--shapes", folder / "pick.csv")) == 3
    assert origins(machine, "kernwright_rt", "pick", *shapes, KERNWRIGHT_MISSES=tmp_path / "later") == [WINNER] * 5
    assert list((tmp_path / "later").iterdir()) == []


def test_one_command_tunes_a_folder_of_misses(machine, tmp_path):
    folder, scripts = tmp_path / "misses", {name: copy_pick(tmp_path / name) for name in ("noted", "stored")}
    for name, script in scripts.items():
        edit(script, '"pick"', f'"{name}"')
    assert "cannot read the folder" in refusal(machine, "misses", folder)
    tune(machine, scripts["stored"])
    calls = [("kernwright", scripts["noted"], "rows=3", "rows=9"), ("kernwright_rt", "stored", "rows=100")]
    for call in calls:
        assert WINNER not in origins(machine, *call, KERNWRIGHT_MISSES=folder)
    (folder / "begun.csv").touch()
    (folder / "a_stranger.csv").write_text("rows\n1\n")

    message = refusal(machine, "misses", folder, "--trials", 2)
    assert "2 of 4 tables" in message and "a_stranger is not built in" in message
    assert origins(machine, *calls[0]) == [WINNER] * 2
    (folder / "a_stranger.csv").unlink()
    results = machine.json("misses", folder, scripts["stored"])
    assert [(result["kernel"], result["from_database"]) for result in results] == [("noted", True)] * 2 + [
        ("stored", False)
    ]
    assert origins(machine, *calls[1]) == [WINNER]


def test_a_built_in_kernels_misses_need_no_script(compiler, tmp_path):
    assert compiler.json("misses", tmp_path) == []
    (tmp_path / "store_fp8_cache.0123abcd.csv").write_text("tokens\n5\n")
    assert [built["key"] for built in compiler.json("misses", tmp_path)] == ["tokens=0..128"]


def test_another_header_gets_another_table(machine, tmp_path):
    (tmp_path / "pick.csv").write_text("rows\n7\n")
    assert origins(machine, "kernwright", copy_pick(tmp_path), "rows=3", KERNWRIGHT_MISSES=tmp_path) == [COMPILED]
    (other,) = tmp_path.glob("pick.*.csv")
    assert other.read_text().endswith("\n3,8,64,none,false\n") and (tmp_path / "pick.csv").read_text() == "rows\n7\n"
    assert "cannot log misses" in origins(machine, "kernwright", "pick", KERNWRIGHT_MISSES=other)


def test_a_script_may_refuse_to_borrow(machine, tmp_path):
    script = copy_pick(tmp_path)
    edit(script, "repeatable = true,", "repeatable = true, borrow = false,")
    tune(machine, script)
    assert origins(machine, "kernwright", script, "rows=24", "rows=60") == [WINNER, COMPILED]
    assert origins(machine, "kernwright_rt", "pick", "rows=100") == [NEIGHBOUR]
    assert machine.json("show", script, "--shape", "rows=60")[0]["origin"] == "compiled"
    for name in (
        "ternary_linear",
        "bit_linear_forward",
        "bit_linear_operands",
        "bit_linear_gradients",
        "topk",
        "indexer",
    ):
        assert machine.json("list", name)["borrow"] is False


def test_an_export_is_all_that_the_small_library_needs(machine, tmp_path):
    script = copy_pick(tmp_path)
    tune(machine, script, shape="rows=200")
    edit(script, "+ v.slack,", "+ v.slack + 1,")
    tune(machine, script)
    deployed = replace(machine, db=tmp_path / "deployed.db")
    for _ in range(2):
        counts = machine.json("export", "-o", deployed.db)
    assert [counts[name] for name in ("winners", "cubins", "trials")] == [1, 1, 0]
    assert deployed.db.stat().st_mode & 0o222 == 0 and counts["bytes"] < machine.db.stat().st_size
    assert origins(deployed, "kernwright_rt", "pick", "rows=24", "rows=200") == [WINNER, NEIGHBOUR]

    shutil.copy(machine.db, tmp_path / "other.db")
    for name in ("other.db", "test.db"):
        assert "was left alone" in refusal(machine, "export", "-o", tmp_path / name)


def test_tuning_again_mends_a_damaged_signature(machine, tmp_path):
    script = copy_pick(tmp_path)
    tune(machine, script)
    machine.sql("UPDATE revision SET signature = replace(signature, 'f32', 'i32')")
    assert "signature of pick" in origins(machine, "kernwright_rt", "pick", "rows=24")[0]
    assert f"signature of pick {KEY} is damaged" in refusal(machine, "export", "-o", tmp_path / "out.db", code=1)
    assert list(tmp_path.glob("out.*")) == []
    assert tune(machine, script)["from_database"]
    assert origins(machine, "kernwright_rt", "pick", "rows=24") == [WINNER]
