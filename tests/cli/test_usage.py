"""The command line: help, bad usage, exit codes, and where the database is."""

import pytest
from harness import PICK
from picks import SHAPE, refusal

COMMANDS = ["list", "emit", "build", "show", "sweep", "explain", "run", "inspect", "replay"]
COMMANDS += ["report", "merge", "export", "prune"]


def test_help_names_every_command(no_gpu):
    text = no_gpu.autotune("--help").stdout
    assert text.startswith("usage: autotune [KERNEL] --shape S")
    assert all(f"\n  {name} " in text for name in COMMANDS)
    assert no_gpu.json("-h") == text
    assert no_gpu.autotune("--version").stdout.startswith("autotune 0.")


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_its_own_help(no_gpu, name):
    text = no_gpu.autotune(name, "--help").stdout
    assert text.startswith(f"usage: autotune {name} ")
    assert "--json" in text and "--db FILE" in text
    assert ("--vary" in text) == (name == "sweep")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], "tuning needs --shape"),
        (["shwo"], 'did you mean "show"'),
        (["sparse_atention", "--shape", "tokens=1"], 'did you mean "sparse_attention"'),
        (["--shpe", "tokens=1"], 'did you mean "--shape"'),
        (["--shape"], "--shape needs a value"),
        (["--shape", "tokens=8,head=16"], 'did you mean "heads"'),
        (["--shape", "tokens=8,heads=129"], "heads"),
        (["--shape", "tokens=8,tokens=9"], "twice"),
        (["--shape", "tokens=0"], "tokens=0 leaves nothing to measure"),
        ([PICK, "--shape", "rows=8,", "cols=4"], "in quotes"),
        ([PICK, *SHAPE, "--force=yes"], "--force takes no value"),
        ([PICK, *SHAPE, "--seed", "1", "--seed", "2"], "--seed is given twice"),
        ([PICK, *SHAPE, "--trials", "0"], "from 1 to 100000"),
        ([PICK, *SHAPE, "--budget", "soon"], "such as 30s"),
        ([PICK, *SHAPE, "--timeout", "-1s"], "above zero"),
        ([PICK, *SHAPE, "--jobs", "0"], "--jobs"),
        ([PICK, *SHAPE, "--strategy", "randon"], "auto, model, random, exhaustive"),
        ([PICK, *SHAPE, "--timing", "worm"], 'did you mean "warm"'),
        ([PICK, *SHAPE, "--profile", ""], "a profile's name"),
        ([PICK, *SHAPE, "--input", "picks"], "NAME=FILE"),
        (["missing.lua", *SHAPE], "missing.lua"),
        (["emit", PICK, *SHAPE, "--set", "thread=64"], 'did you mean "threads"'),
        (["emit", PICK, *SHAPE, "--set", "slack=7"], "slack"),
        (["emit", PICK, *SHAPE, "--force"], 'no option "--force"'),
        (["build", PICK, *SHAPE, "--arch", "hopper"], "hopper"),
        (["sweep", PICK, *SHAPE], "sweep needs --vary"),
        (["run"], "run needs a script"),
        (["inspect"], "inspect needs a .npy"),
        (["replay", "missing.csv"], "missing.csv"),
        (["--shapes", "missing.csv"], "missing.csv"),
        (["--shape", "tokens=9..3"], "runs backwards"),
        (["--shape", "tokens=8,heads=1..16"], "only a bucketed dimension takes a range"),
        (["--shape", "tokens=1.."], "nor a range"),
        (["emit", "--shape", "tokens=1..256"], "is not one bucket"),
        ([PICK, *SHAPE, "--shard", "5/4"], "write I/N"),
        ([PICK, *SHAPE, "--shard", "0/0"], "write I/N"),
        ([PICK, *SHAPE, "--devices", "0,0"], "GPU 0 twice"),
        ([PICK, *SHAPE, "--devices", "0,"], "write all, or a list"),
        ([PICK, *SHAPE, "--devices", "all", "--device", "1"], "not both"),
        (["merge"], "merge needs a database"),
        (["merge", "missing.db"], "no database at missing.db"),
        (["prune", "some.db"], "name the database with --db"),
        (["report"], "report needs -o"),
    ],
)
def test_bad_usage_is_refused_before_a_database_is_made(no_gpu, words, expected):
    assert expected in refusal(no_gpu, *words)
    assert not no_gpu.db.exists()


def test_an_error_leaves_standard_output_empty(no_gpu):
    done = no_gpu.autotune("shwo", code=2)
    assert done.stdout == "" and done.stderr.startswith("autotune: ")


def test_a_result_that_cannot_be_written_fails(no_gpu):
    done = no_gpu.execute("sh", "-c", '"$0" list --json > /dev/full', no_gpu.build / "bin/autotune", code=1)
    assert "cannot write the result" in done.stderr


def test_the_database_is_the_option_then_the_variable_then_the_cache_folder(no_gpu, tmp_path):
    def database(*words, **env):
        return no_gpu.autotune("show", *words, cwd=tmp_path, **env).stdout.split(" in ")[1].strip()

    assert database("--db", "own.db") == f"{tmp_path}/own.db"
    assert database() == str(no_gpu.db)
    assert database(KERNWRIGHT_DB="", XDG_CACHE_HOME=tmp_path) == f"{tmp_path}/kernwright/kernwright.db"
    at_home = database(KERNWRIGHT_DB="", XDG_CACHE_HOME="", HOME=tmp_path)
    assert at_home == f"{tmp_path}/.cache/kernwright/kernwright.db"
    assert list(tmp_path.iterdir()) == []

    no_gpu.autotune("build", PICK, *SHAPE, KERNWRIGHT_DB="", XDG_CACHE_HOME=tmp_path / "new")
    assert (tmp_path / "new/kernwright/kernwright.db").exists()


def test_a_foreign_database_fails_and_is_left_alone(no_gpu):
    no_gpu.db.write_text("notes\n" * 100)
    assert "not a Kernwright database" in refusal(no_gpu, PICK, *SHAPE, code=1)
    assert no_gpu.db.read_text() == "notes\n" * 100


def test_a_missing_device_fails(stand_in):
    assert "there is no GPU 2" in refusal(stand_in, PICK, *SHAPE, "--device", "2", code=1)
