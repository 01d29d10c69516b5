"""Reads a list of keys, such as cache/shipped/keys.txt, whose comments give the format."""

import json
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
LIST = ROOT / "cache/shipped/keys.txt"

Name = tuple[str, str, str]  # a kernel, a profile and a key


class CommandError(Exception):
    pass


@dataclass(frozen=True)
class Key:
    name: Name
    source: str  # the kernel's name, or its script's path
    revision: str
    shape: str  # at which to tune it


def ask(autotune: Path, *words: object) -> Any:
    done = subprocess.run([autotune, "--json", *map(str, words)], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise CommandError(done.stderr.strip())
    return json.loads(done.stdout)


def show_untuned(autotune: Path, source: str, *shapes: str) -> Any:
    """What each key resolves to with an empty database."""
    with tempfile.TemporaryDirectory() as folder:
        return ask(autotune, "show", source, f"--db={folder}/empty.db", *(f"--shape={shape}" for shape in shapes))


def parse(shape: str) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in shape.split(","))


def spell(values: Mapping[str, object]) -> str:
    return ",".join(f"{name}={str(value).lower()}" for name, value in values.items())


def _alternatives(shape: str) -> Iterator[dict[str, str]]:
    choices = parse(shape)
    for values in product(*(text.split("|") for text in choices.values())):
        yield dict(zip(choices, values))


def _last_shape(span: dict[str, str], key: str) -> str:
    """The span's last shape under one of its keys."""
    values, buckets = dict(span), parse(key)
    for name, text in span.items():
        if ".." in text:
            values[name] = min((text.split("..")[-1], buckets[name].split("..")[-1]), key=int)
    return spell({name: values.get(text, text) for name, text in values.items()})


def _expand(autotune: Path, source: str, shape: str, profile: str = "default") -> Iterator[list[Key]]:
    for span in _alternatives(shape):
        own = {name: text for name, text in span.items() if text not in span}
        yield [
            Key((row["kernel"], profile, row["key"]), source, row["revision"], _last_shape(span, row["key"]))
            for row in show_untuned(autotune, source, spell(own))
        ]


@cache
def read(autotune: Path, path: Path = LIST) -> list[list[Key]]:
    """The keys in groups, one for each alternative of each line. A key that several name belongs to the first."""
    groups = []
    seen: set[Name] = set()
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        if len(words) not in (2, 3) or not all("=" in pair for pair in words[1].split(",")):
            raise CommandError(f"{path}:{number}: a line is KERNEL NAME=VALUE,... and perhaps a profile")
        source = str(path.parent / words[0]) if words[0].endswith(".lua") else words[0]
        try:
            for keys in _expand(autotune, source, *words[1:]):
                groups.append([key for key in keys if key.name not in seen])
                seen |= {key.name for key in keys}
        except CommandError as error:
            raise CommandError(f"{path}:{number}: {error}") from None
    return groups
