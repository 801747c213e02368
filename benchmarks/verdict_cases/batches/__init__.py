"""The batches, which have no architecture in common. A new architecture is a row.

Each of `first` to `fresh` was chosen by what people convert, without running mltool on it. So a batch's first result is
the one that tells how mltool does on a new model; after that, mltool was tuned on it. `gguf`, `keras_files`, `openvino`
and `coreml` stand apart: they take architectures, some of which the others have too, through the tools of one format.
"""

from verdict_cases.batches.coreml import CORE_ML
from verdict_cases.batches.eighth import EIGHTH
from verdict_cases.batches.fifth import FIFTH
from verdict_cases.batches.first import FIRST
from verdict_cases.batches.fourth import FOURTH
from verdict_cases.batches.fresh import FRESH
from verdict_cases.batches.gguf import GGUF
from verdict_cases.batches.keras_files import KERAS_FILES
from verdict_cases.batches.openvino import OPENVINO
from verdict_cases.batches.second import SECOND
from verdict_cases.batches.seventh import SEVENTH
from verdict_cases.batches.sixth import SIXTH
from verdict_cases.batches.third import THIRD

BATCHES = {
    "first": FIRST,
    "second": SECOND,
    "third": THIRD,
    "fourth": FOURTH,
    "fifth": FIFTH,
    "sixth": SIXTH,
    "seventh": SEVENTH,
    "eighth": EIGHTH,
    "fresh": FRESH,
    "gguf": GGUF,
    "keras_files": KERAS_FILES,
    "openvino": OPENVINO,
    "coreml": CORE_ML,
}
