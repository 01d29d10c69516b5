"""autotune report."""

import re
from html.parser import HTMLParser

import pytest
from picks import KEY, copy_pick, edit, refusal, tune
from stored import Database

TAGS = "html head meta title style body h1 h2 h3 p b i a small code pre wbr table tr th td section div span figure"
TAGS += " figcaption svg path text circle polyline"
NASTY = "<script>alert(1)</script>\"'><img src=x>&amp;%s"


class Page(HTMLParser):
    """Holds only our own tags, balanced, and refers to nothing outside. `rows` has each table row's cells."""

    def __init__(self, machine, *words):
        super().__init__()
        path = machine.db.parent / "page.html"
        self.counts = machine.json("report", "-o", path, *words)
        self.source, self.text, self.rows, self.open, self.ids, self.links = path.read_text(), "", [], [], set(), set()
        self.feed(self.source)
        assert not self.open and self.links <= self.ids and not re.search(r"url\(|@import|\bnan\b|\binf\b", self.source)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        assert tag in TAGS.split() and "src" not in attrs and not any(name.startswith("on") for name in attrs)
        self.ids.add("#" + attrs.get("id", ""))
        self.links.add(attrs.get("href", "#"))
        self.open += [tag] * (tag not in ("meta", "wbr"))
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data
        if "td" in self.open or "th" in self.open:
            self.rows[-1][-1] += data

    def row(self, first):
        (found,) = [[cell.strip() for cell in row[1:]] for row in self.rows if row[0] == first]
        return found


def test_each_figure(no_gpu):
    parameters = [{"name": "family"}, {"name": "splits"}, {"name": "lanes", "only": {"name": "family", "value": "b"}}]

    def variant(family, splits, lanes):
        return {"family": family, "splits": splits, "lanes": lanes}

    with Database(no_gpu.db) as db:
        key = db.key(db.revision(parameters=parameters), "rows=1")
        run = db.run("u", key, floor_ns=800)
        times = [(variant("a", 16, 1), 1500), (variant("a", 2, 1), 1000), (variant("b", 2, 1), 3000)]
        times += [(variant("b", 2, 2), 2000), (variant("a", 4, 1), 10), (variant("a", 8, 1), ("crashed", "it fell"))]
        db.trials(run, times)
        db.trials(run, [(variant("a", 4, 1), ("wrong", "too quick"))], stage="final", first=7)
        db.winner(run, variant("a", 2, 1), 1000)
        db.trials(db.run("warm", key, timing="warm", floor_ns=5), [(variant("a", 16, 1), 20)])
    page = Page(no_gpu)
    assert page.row("rows=1") == ["1.00", "1000", "0.80", "1.25×", "8", "2", "family=a,lanes=1,splits=2"]  # noqa: RUF001
    assert "Best time against splits" in page.text and re.findall(r"(\d+): (\S+) µs", page.source) == [
        ("2", "1.00"),
        ("16", "1.50"),
    ]
    assert "fastest at trial 2 of 6" in page.text
    assert page.row("family") == ["a +0%b +100%"] and page.row("lanes family=b") == ["1 +50%2 +0%"]
    assert ["1", "wrong", "too quick", "family=a,lanes=1,splits=4"] in page.rows and "it fell" in page.text


def test_names_and_messages_stay_text(no_gpu):
    with Database(no_gpu.db) as db:
        key = db.key(db.revision(NASTY, NASTY), NASTY)
        run = db.run("u", key, NASTY, profile=NASTY, shape=NASTY, timing=NASTY)
        trials = [({NASTY: n, "word": NASTY * n}, 10.0 * n) for n in (1, 2)]
        db.trials(run, [*trials, ({NASTY: 3}, (NASTY, NASTY)), ({}, ("wrong", "x" + "é" * 5000))])
        db.winner(run, trials[0][0], 10)
    page = Page(no_gpu)
    assert ["1", NASTY, NASTY, f"{NASTY}=3"] in page.rows and f"Best time against {NASTY}" in page.text
    assert "é…" in page.text


def test_many_keys_all_have_their_winner_and_their_failures(no_gpu):
    with Database(no_gpu.db) as db:
        for n in range(1, 311):
            run = db.run(str(n), db.key(db.revision(), f"rows={n}"))
            db.trials(run, [({"n": i}, 9.0 + i) for i in range(1000 if n == 1 else 2)])
            db.winner(run, {"n": 0}, 9)
        db.trials(
            db.run("last", db.key(db.revision(), "rows=513..1024")), [({}, ("wrong", f"no. {i}")) for i in range(11)]
        )
    page = Page(no_gpu)
    assert (page.counts["keys"], page.counts["winners"], page.counts["plotted"]) == (311, 310, 300)
    assert page.row("rows=513..1024")[0] == "no winner" and ["3", "for other reasons"] in page.rows
    assert page.source.count('class="progress"') == 300 and "Only the first 300" in page.text
    assert Page(no_gpu, "made_up", "--shape", "rows=1000").counts["keys"] == 1
    assert "Nothing here has been timed" in Page(no_gpu, "topk").text


def test_tuning_measures_the_floor(stand_in, tmp_path):
    winner = tune(stand_in, copy_pick(tmp_path))
    ((floor_ns,),) = stand_in.sql("SELECT floor_ns FROM run")
    row = Page(stand_in).row(KEY)
    assert (float(row[0]), float(row[2])) == pytest.approx((winner["median_us"], floor_ns / 1e3), abs=0.006)


def test_a_carried_winner_counts_once(stand_in, tmp_path):
    script = copy_pick(tmp_path)
    tune(stand_in, script)
    first = Page(stand_in).counts
    for _ in range(2):
        edit(script, "-- out[r]", "-- Edited.\n-- out[r]")
        assert tune(stand_in, script)["from_database"]
    assert Page(stand_in).counts == first | {"plotted": 3} and first["winners"] == first["keys"] == 1
    edit(script, "v.threads,", "v.threads, smem_bytes = 16,")
    tune(stand_in, script)
    assert Page(stand_in).counts["winners"] == 2


def test_the_page_never_replaces_a_database(no_gpu, tmp_path):
    with Database(no_gpu.db), Database(tmp_path / "other.db"):
        pass
    for name in ("test.db", "other.db"):
        assert "was left alone" in refusal(no_gpu, "report", "-o", tmp_path / name)
    assert "not a file" in refusal(no_gpu, "report", "-o", tmp_path)
    assert "cannot write" in refusal(no_gpu, "report", "-o", no_gpu.db / "page.html", code=1)
