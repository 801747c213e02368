"""Keras's own files, a config on its own, and HDF5 that is stored in the ways that Keras does not use."""

import shutil
import zipfile

import h5py
import numpy as np

from tests.commands import FIXTURES


def write(folder):
    shutil.copytree(FIXTURES / "keras", folder, dirs_exist_ok=True)
    # In an archive, a checksum would refuse nearly every mutation of the config.
    for name in ("tangled", "tangled_keras2"):
        with zipfile.ZipFile(folder / f"{name}.keras") as archive:
            archive.extractall(folder / name, ["config.json", "model.weights.h5"])
    for name, version in (("old", "earliest"), ("new", "latest")):
        with h5py.File(folder / f"{name}.weights.h5", "w", libver=version) as file:
            dense = file.create_group("layers/dense/vars")
            dense.attrs["name"] = "hidden"
            dense.create_dataset("0", data=np.arange(12, dtype="i1").reshape(4, 3), chunks=(2, 2), compression="gzip")
            dense.create_dataset("1", data=np.ones(3, ">f4"))
            dense.create_dataset("2", data=np.ones(3, "f4"), compression="lzf", shuffle=True, fletcher32=True)
            file["vars/0"] = [b"ab", b"c"]
