"""Tables of shapes, ranges, shards, and the runtime's log of misses."""

import json
import random

import pytest
from harness import PICK
from picks import copy_pick, count, refusal

ROWS = [["rows", "cols", "bias"], ["3", "2048", "true"], ["100", "8", "false"], ["1000", "16", "false"]]
KEYS = ["rows=3..4,cols=2048,bias=true", "rows=65..128,cols=8", "rows=513..1024,cols=16"]
PLAIN = "".join(",".join(row) + "\n" for row in ROWS)


def table(machine, content, name="shapes.csv"):
    path = machine.db.parent / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def keys(machine, *words, script=PICK):
    return [entry["key"] for entry in machine.json("show", script, *words)]


def saved_somehow(rng):
    separator = rng.choice([",", ";", "\t", " ", "   ", ", ", " ; ", "|"])
    case, quote = rng.choice([str.lower, str.upper, str.title]), rng.choice(["", '"'])
    order, tail = rng.sample(range(3), 3), rng.choice(["", ".0", ".00"])
    lines = rng.choice([[], ["Shapes by rows and cols, café"], ["sep=;", ""], ["# rows, cols", 'A 12" title']])
    for row in ROWS:
        cells = [quote + case(row[i]) + tail * row[i].isdigit() + quote for i in order]
        lines.append(separator.join(cells) + rng.choice(["", "", " ", " # a note, with rows"]))
        lines += rng.choice([[], [], [""], ["# 7,7,true"], [separator * 2], ["  "]])
    end = rng.choice(["\n", "\r\n", "\r"])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
    return (end.join(lines) + rng.choice(["", end])).encode(encoding)


def test_however_it_was_saved(no_gpu):
    rng = random.Random(9)
    for _ in range(40):
        content = saved_somehow(rng)
        done = no_gpu.autotune("--json", "show", PICK, "--shapes", table(no_gpu, content), code=None)
        assert done.stderr == "" and [entry["key"] for entry in json.loads(done.stdout)] == KEYS, content


@pytest.mark.parametrize(
    "content",
    [
        "# rows cols bias\n3.000000e+00 2.048000e+03 true\n1.000e+02 8 false\n1.0000e3 16 false\n",
        "rows;cols;bias\n3,0;2 048;TRUE\n100;8;\n1\u00a0000;16;\n",
        "Größe\nrows;cols;bias\n3;2\u00a0048;true\n100;8;\u00a0\n1\u00a0000;16; # é\n".encode("cp1252"),
        "```\n| rows | cols | bias |\n| --- | --- | --- |\n| 3 | 2048 | true |\n| 100 | 8 | |\n| 1000 | 16 | |\n```\n",
        "rows,cols,bias\n3,2048,true\n4,2048,true\n\ufeffcols,rows\n8,100\n8,65..128\n16,1000\n",
    ],
)
def test_other_spellings(no_gpu, content):
    assert keys(no_gpu, "--shapes", table(no_gpu, content)) == KEYS


def test_an_unknown_column_is_named(no_gpu):
    done = no_gpu.autotune("show", PICK, "--shapes", table(no_gpu, 'Title\nrows,col,,note\n3,16,x,"a, ""b""\nc"\n9\n'))
    assert 'line 2, column 2: ignored: pick has no dimension "col"; did you mean "cols"?' in done.stderr
    assert '"note"' in done.stderr and "line 3, column 3: ignored: it has no name" in done.stderr
    assert "rows=3..4,cols=8" in done.stdout and "rows=9..16,cols=8" in done.stdout


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("rows,cols\n1,8\n\n# note\n2,eight\n", "line 5, column 2: cols=eight is not a whole number"),
        ("rows,cols\nmany,8\n", "line 2, column 1: rows=many"),
        ("rows,cols\n2.5,8\n", "line 2, column 1: rows=2.5 is not a whole number"),
        ("rows,cols\n1,5000\n", "line 2, column 2: cols=5000 is outside its limits"),
        ("rows;cols\n1.000;8\n", 'line 2, column 1: "1.000" is ambiguous'),
        ('rows,cols\n"2,048",8\n', 'line 2, column 1: "2,048" is ambiguous'),
        ("rows,cols\n2,048,8\n", 'line 2, column 3: "8" is past the header'),
        ("rows,cols\n1.31E+05,8\n", 'line 2, column 1: "1.31E+05" may have been rounded'),
        ("rows,cols\n1,8\n#DIV/0!,8\n", "line 3, column 1: rows=#DIV/0!"),
        ("rows cols\n1 8\n2 #N/A\n", "line 3, column 2: cols=#N/A"),
        ("rows,cols\n1,8\n####,8\n", "line 3, column 1: rows=####"),
        ("rows,cols\n,8\n", "line 2, column 1: the cell is empty"),
        ("rows,cols\n0,8\n", "line 2, column 1: rows=0 leaves nothing"),
        ("note rows cols\n1 8\n", "line 2, column 3: the row ends"),
        ("rows,cols,ROWS\n1,8,2\n", 'line 1, column 3: "rows" is column 1 too'),
        ("cols\n8\n", 'line 1: the header needs a column "rows"'),
        ("1,8\nrows,cols\n2,8\n", "line 1: this row is above the header"),
        ('rows,cols\n1,8\n2,"8\n', ":3: a quoted cell is never closed (column 2)"),
        ("1,8\n2,8\n", "has no header"),
        ("", "has no header"),
        ("rows,cols\n", "has no rows"),
        (b"rows,cols\n1\x96256,8\n", "line 2, column 1: rows=1\ufffd256"),
        ("rows" + ",note" * 256 + "\n3" + "," * 256, ":1: the row has 257 cells, more than the limit of 256 columns"),
        ("Title\n" + "note;" * 5000 + "rows\n", ":2: the row has 5001 cells, more than the limit of 256 columns"),
        ("rows\n3" + "," * 256, ":2: the row has 257 cells, more than the limit of 256 columns"),
        (b"PK\x03\x04\x14\0\0\0", "is not text"),
        (b"\xff\xfer\0o", "as UTF-16LE"),
    ],
)
def test_a_bad_table_is_refused_before_any_work(no_gpu, content, expected):
    assert expected in refusal(no_gpu, PICK, "--shapes", table(no_gpu, content))
    assert not no_gpu.db.exists()


def test_damaged_tables_never_crash(no_gpu):
    rng = random.Random(3)
    for _ in range(30):
        content = bytearray(saved_somehow(rng))
        for _ in range(rng.randint(1, 4)):
            content[rng.randrange(len(content))] = rng.choice(b'\0\n"#,.;e 9\xff')
        assert no_gpu.autotune("show", PICK, "--shapes", table(no_gpu, bytes(content)), code=None).returncode in (0, 2)


def test_limits(no_gpu):
    many = "rows,cols\n" + "".join(f"1..2000000000,{cols}\n" for cols in range(1, 4000))
    assert "more keys than the limit of 100000" in refusal(no_gpu, "build", PICK, "--shapes", table(no_gpu, many))
    assert "larger than the limit" in refusal(no_gpu, "build", PICK, "--shapes", "/dev/zero")


def test_the_widest_table_may_have_long_names(no_gpu):
    header = "".join(f"{'note' * 30}{i}," for i in range(255)) + "rows\n"
    assert keys(no_gpu, "--shapes", table(no_gpu, header + "," * 255 + "3\n")) == ["rows=3..4,cols=8"]


def test_a_range_covers_each_bucket(no_gpu):
    wanted = [f"rows={bucket},cols=8" for bucket in ("3..4", "5..8", "9..16", "17..32")]
    assert keys(no_gpu, "--shape", "rows=4..17") == keys(no_gpu, "--shape", "3..32x8", "--shape", "rows=7") == wanted


def test_a_repeated_key_is_tuned_once_at_its_first_shape(stand_in, tmp_path):
    words = ("--shapes", table(stand_in, "rows\n20\n24\n"), "--shape", "rows=30..40", "--force")
    assert len(stand_in.json(copy_pick(tmp_path), *words)) == 2
    assert stand_in.sql("SELECT shape FROM run") == [("rows=20,cols=8,pages=64",), ("rows=40,cols=8,pages=64",)]


def test_build_reads_a_table(no_gpu):
    assert [build["key"] for build in no_gpu.json("build", PICK, "--shapes", table(no_gpu, PLAIN))] == KEYS
    assert count(no_gpu, "build") == 3


def share(machine, *words, shape="rows=1..4096", **env):
    return [build["key"] for build in machine.json("build", PICK, "--shape", shape, *words, **env)]


def test_shards_are_stable_and_cover_each_key_once(no_gpu):
    shares = [share(no_gpu, "--shard", f"{i}/3") for i in range(3)]
    assert all(shares) and sorted(key for part in shares for key in part) == sorted(share(no_gpu))
    assert share(no_gpu, "--shard", "3/3") == shares[0]
    assert share(no_gpu, "--shard", "1/3", shape="rows=17..4096") == [
        key for key in shares[1] if key in share(no_gpu, shape="rows=17..4096")
    ]

    def task(*words, shape="rows=1..4096", **variables):
        return share(no_gpu, *words, shape=shape, **{f"SLURM_ARRAY_TASK_{n}": v for n, v in variables.items()})

    assert task(ID=2, COUNT=3) == task(ID=2, COUNT=3, MIN=1, MAX=3, STEP=1) == shares[2]
    assert task(ID=10, COUNT=3, MIN=0, MAX=20, STEP=10) == shares[1]
    assert task("--shard", "0/3", ID=2, COUNT=3) == shares[0]
    assert [len(task(shape="rows=8", ID=i, COUNT=2)) for i in range(2)] == [1, 1]
    uneven = {"SLURM_ARRAY_TASK_ID": 5, "SLURM_ARRAY_TASK_COUNT": 2, "SLURM_ARRAY_TASK_MAX": 5}
    assert "give --shard" in refusal(no_gpu, "build", PICK, "--shape", "rows=1..8", **uneven)
