"""What the machine code of stored cubins shows, with no GPU."""

import re
from importlib.metadata import files


def listings(machine):
    (nvdisasm,) = (file.locate() for file in files("nvidia-cuda-nvdisasm") if file.name == "nvdisasm")
    cubin = machine.db.with_suffix(".cubin")
    for (code,) in machine.sql("SELECT code FROM cubin"):
        cubin.write_bytes(code)
        listing = machine.execute(nvdisasm, "--print-code", "--no-dataflow", cubin).stdout
        assert "EXIT" in listing
        yield listing


def illegal_copies(machine):
    """ptxas can give a cp.async a descriptor in an odd register, which faults. No tuner vets a default variant."""
    return [copy for listing in listings(machine) for copy in re.findall(r"LDGSTS.*desc\[UR\d*[13579]\].*;", listing)]


def imported_syscalls(machine):
    """Instructions that the GPU lacks become calls into the driver, which reserves memory for them in each context."""
    cubins = machine.sql("SELECT code FROM cubin")
    return {name for (code,) in cubins for name in re.findall(rb"__cuda_syscall\w*", code)}


def unfenced_bulk_copies(listing, reads=r"\bLDSM|\bLDS\.128"):
    """The bulk copies that some path reaches from a load of a tile, with no proxy fence on the way."""
    lines = re.findall(r"^(\.L_x_\d+):|\*/\s+([^/\s].*?) ?;", listing, re.M)
    places = {label: at for at, (label, _) in enumerate(lines) if label}
    waiting = [at for at, (_, text) in enumerate(lines) if re.search(reads, text)]
    assert waiting and "UBLKCP" in listing
    reached = set()
    while waiting:
        at = waiting.pop()
        if at in reached or at == len(lines) or "FENCE.VIEW.ASYNC" in lines[at][1]:
            continue
        reached.add(at)
        if branch := re.search(r"\bBRA\b.*`\((\.L_x_\d+)\)", lines[at][1]):
            waiting.append(places[branch[1]])
        if not re.match(r"EXIT$|BRA `", lines[at][1]):
            waiting.append(at + 1)
    return [lines[at][1] for at in sorted(reached) if "UBLKCP" in lines[at][1]]
