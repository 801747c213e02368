"""What torch wrote, and pickles of numpy's arrays."""

import json
import pickle
import re
import zipfile

import numpy as np

from tests.commands import FIXTURES


def without_checksums(content):
    """torch may write them as 0. Otherwise no mutation of a pickle would get past its checksum."""
    return re.sub(rb"(?s)(PK\x01\x02.{12}).{4}", lambda found: found[1] + bytes(4), content)


def write(folder):
    for path in (FIXTURES / "pytorch").glob("*.p*"):
        (folder / path.name).write_bytes(without_checksums(path.read_bytes()))
    with (
        zipfile.ZipFile(FIXTURES / "pytorch" / "views.pt") as stored,
        zipfile.ZipFile(folder / "deflated.pt", "w", zipfile.ZIP_DEFLATED) as deflated,
    ):
        for name in stored.namelist():
            deflated.writestr(name, stored.read(name))
    weights = {"fc.weight": np.arange(300, dtype=">f4").reshape(20, 15).T, "fc.bias": np.arange(3.0)}
    saved = {"model": weights, "ema": {name: value + 1 for name, value in weights.items()}}
    saved |= {"names": np.array(["a", "bc"]), "losses": [np.float16(1), 2.5], (1, 2): {b"x", 3}}
    for protocol in (2, 5):
        (folder / f"arrays_{protocol}.pdparams").write_bytes(pickle.dumps(saved, protocol))
    index = {"metadata": {"total_size": 36}, "weight_map": {"0.weight": "script.pt", "base": "views.pt"}}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index))
