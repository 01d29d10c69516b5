"""A recording is read however it was saved, as a table of shapes is."""

import pytest
from picks import refusal

PLAIN = "tile,layout,outcome,time_us\n64,row,ok,41.5\n64,col,ok,38.25\n128,row,compile_error,\n"
REORDERED = "Time_us,tile,OUTCOME,layout\n41.5,64,ok,row\n38.25,64,ok,col\n,128,compile_error,row\n"
SAVED = {
    "semicolons": PLAIN.replace(",", ";").encode(),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ",").encode(),
    "tabs, in UTF-16": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "spaces": PLAIN.replace("error,", "error,-").replace(",", "  ").encode(),
    "markdown": "".join(f"| {line.replace(',', ' | ')} |\n" for line in PLAIN.splitlines()).encode(),
    "reordered": REORDERED.encode(),
    "title and notes": ("Größe and outcome\n\n" + PLAIN + ",,,\n# 1,row,ok,1\n").encode("cp1252"),
    "trailing separators": PLAIN.replace("\n", ",,\r").encode(),
    "numbered rows": "".join(f"{i or ''},{line}\n" for i, line in enumerate(PLAIN.splitlines())).encode(),
    "joined": "\n".join(PLAIN.splitlines()[:2] + REORDERED.splitlines()[:1] + REORDERED.splitlines()[2:]).encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved(no_gpu, tmp_path, way):
    (tmp_path / "space.csv").write_bytes(SAVED[way])
    assert no_gpu.json("replay", tmp_path / "space.csv") == {
        "trials": 3,
        "failed_trials": 1,
        "variants": 3,
        "best_us": 38.25,
        "space_best_us": 38.25,
        "variant": {"tile": 64, "layout": "col"},
    }


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a,outcome,time_us\n1,ok,41,5\n", ":2: the header has 3 cells, but this row has 4"),
        ("a\toutcome\ttime_us\n1\tok\t1,234\n", ':2: time_us is "1,234"'),
        ("p," * 255 + "outcome,time_us\n", "more than the limit of 256 columns"),
    ],
)
def test_what_is_unclear_is_refused(no_gpu, tmp_path, content, expected):
    (tmp_path / "space.csv").write_text(content)
    assert expected in refusal(no_gpu, "replay", tmp_path / "space.csv")
