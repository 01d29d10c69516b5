"""What the machine code of stored cubins shows, with no GPU."""

import re
from importlib.metadata import files


def illegal_copies(machine):
    """ptxas can give a cp.async a descriptor in an odd register, which faults. No tuner vets a default variant."""
    (nvdisasm,) = (file.locate() for file in files("nvidia-cuda-nvdisasm") if file.name == "nvdisasm")
    found, cubin = [], machine.db.with_suffix(".cubin")
    for (code,) in machine.sql("SELECT code FROM cubin"):
        cubin.write_bytes(code)
        listing = machine.execute(nvdisasm, "--print-code", "--no-dataflow", cubin).stdout
        assert "EXIT" in listing
        found += re.findall(r"LDGSTS.*desc\[UR\d*[13579]\].*;", listing)
    return found
