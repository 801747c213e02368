"""What coremltools wrote. A package's manifest, model and weights are mutated one at a time."""

import shutil

from tests.commands import FIXTURES


def write(folder):
    for path in (FIXTURES / "coreml").glob("*.mlmodel"):
        shutil.copy(path, folder)
    for path in (FIXTURES / "coreml").glob("*.mlpackage"):
        shutil.copytree(path, folder / path.name)
