"""Made-up databases of any size, written straight from docs/database.md, for the tests and the benchmark."""

import ctypes
import json
import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path

TABLES = ("revision", "shape_key", "device", "cubin", "build", "run", "trial", "winner")


class _Bits(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


@cache
def _xxh3():
    function = ctypes.CDLL("libxxhash.so.0").XXH3_128bits
    function.restype, function.argtypes = _Bits, (ctypes.c_char_p, ctypes.c_size_t)
    return function


def digest(data):
    bits = _xxh3()(data, len(data))
    return f"{bits.high:016x}{bits.low:016x}"


def fold(start, *parts):
    """As kw_hash_add."""
    for part in parts:
        start = digest(start.encode().ljust(33, b"\0") + digest(part).encode() + b"\0")
    return start


def compact(value):
    return json.dumps(value, separators=(",", ":"), sort_keys=True, ensure_ascii=False)


class Database:
    """Adds rows by their natural identities. Use it in a `with` block."""

    def __init__(self, path):
        self.db = sqlite3.connect(path)
        if not self.db.execute("SELECT * FROM sqlite_schema").fetchall():
            self.db.executescript(
                "PRAGMA synchronous = OFF;" + (Path(__file__).parent / "data/format_1.sql").read_text()
            )
            self.db.executescript("".join(f"DELETE FROM {table};" for table in TABLES))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.db.commit()
        self.db.close()

    def _intern(self, table, identity, **rest):
        row = identity | rest
        marks = ", ".join("?" * len(row))
        self.db.execute(f"INSERT OR IGNORE INTO {table} ({', '.join(row)}) VALUES ({marks})", [*row.values()])
        condition = " AND ".join(f"{name} = ?" for name in identity)
        return self.db.execute(f"SELECT id FROM {table} WHERE {condition}", [*identity.values()]).fetchone()[0]

    def revision(self, kernel="made_up", name="r1", stored_at=1, parameters=None):
        rows = {"name": "rows", "kind": "bucket", "min": 1, "max": 1 << 30}
        signature = {"name": kernel, "dimensions": [rows], "arguments": [], "parameters": parameters or []}
        signature["checksum"] = fold("", kernel.encode(), name.encode(), compact(signature).encode())
        identity = {"kernel": kernel, "hash": name}
        return self._intern("revision", identity, signature=compact(signature), stored_at=stored_at)

    def key(self, revision, key, family=""):
        return self._intern("shape_key", {"revision_id": revision, "key": key}, family=family)

    def cubin(self, name, code=b"code", plan="{}", damaged=False):
        name = digest(name.encode())
        rest = {"arch": "sm_90a", "checksum": fold(name, b"sm_90a", plan.encode(), code), "resources": "{}"}
        return self._intern("cubin", {"hash": name}, **rest, plan=plan, code=b"" if damaged else code)

    def run(self, uid, key, device="GPU", sm_count=4, **given):
        device = self._intern("device", {"name": device, "sm_count": sm_count}, arch="sm_90a")
        row = {"profile": "default", "timing": "cold", "shape": "rows=1", "inputs": "random", "purpose": "tune"}
        row |= {"settings": "{}", "bytes": 1e6, "flops": 0, "started_at": 1, "finished_at": 2}
        return self._intern("run", {"uid": uid}, key_id=key, device_id=device, **row | given)

    def trials(self, run, trials, stage="search", first=1, at=1):
        """Each is (variant, time), or (variant, (outcome, message))."""
        self.db.executemany(
            "INSERT INTO trial VALUES (?, ?, ?, ?, NULL, ?, ?, 0, ?, ?)",
            (
                (
                    run,
                    number,
                    stage,
                    compact(variant),
                    *((r[0], None, r[1]) if type(r) is tuple else ("ok", r, None)),
                    at,
                )
                for number, (variant, r) in enumerate(trials, first)
            ),
        )

    def winner(self, run, variant, ns, cubin=None, at=1):
        self.db.execute(
            "INSERT OR REPLACE INTO winner SELECT key_id, device_id, profile, ?, ?, id, ?, 0, ? FROM run WHERE id = ?",
            (compact(variant), cubin or self.cubin(compact(variant)), ns, at, run),
        )

    def build(self, key, variant, at=1):
        row = (key, compact(variant), self.cubin(compact(variant)), at)
        self.db.execute("INSERT OR REPLACE INTO build VALUES (?, 'sm_90a', ?, ?, ?)", row)


def contents(path):
    """Every table's rows, with each id replaced by the row that it stands for. The file must be sound."""
    parents = {"revision_id": "revision", "key_id": "shape_key", "device_id": "device", "cubin_id": "cubin"}
    parents["run_id"] = "run"
    by_id, found = {}, {}
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []
        db.row_factory = sqlite3.Row
        for table in TABLES + ("refutation",) * (db.execute("PRAGMA user_version").fetchone()[0] > 1):
            found[table] = []
            for stored in map(dict, db.execute(f"SELECT * FROM {table}")):
                row = {name: by_id[parents[name], v] if name in parents else v for name, v in stored.items()}
                by_id[table, row.pop("id", None)] = row
                found[table].append(row)
            found[table].sort(key=repr)
    return found
