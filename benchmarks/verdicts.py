"""Judge `diff-const --allow-converted` on real conversions, of which the runtimes say whether they are broken.

    python benchmarks/verdicts.py build FOLDER --batch first
    python benchmarks/verdicts.py judge FOLDER [-k TEXT]

Building needs the `verdicts` extra and Linux, and goes on where it stopped. To build an architecture again, remove its
folder. Judging needs only mltool, and ends with status 1 unless the goals hold.

Building the batch `gguf` also needs llama.cpp, in two folders that the environment names:

    LLAMA_CPP_SOURCES   has convert_hf_to_gguf.py: a checkout, or vendor/llama.cpp in llama-cpp-python's sources
    LLAMA_CPP_PROGRAMS  has llama-quantize and llama-imatrix, with libllama.so beside them or in ../lib
"""

import argparse
import os
from pathlib import Path

from verdict_cases.batches import BATCHES
from verdict_cases.building import build
from verdict_cases.manifest import MANIFEST, read_cases


def judge(folder: Path, text: str, jobs: int) -> bool:
    """Print the report, and say whether the goals hold."""
    # Imported here, since building does not need mltool.
    from verdict_cases.judging import judge_cases, select
    from verdict_cases.report import print_report

    if not (folder / MANIFEST).exists():
        raise SystemExit(f"{folder} has no {MANIFEST}; run `build` first")
    cases = select(read_cases(folder / MANIFEST), text)
    if not cases:
        raise SystemExit(f"no case has {text!r} in its id")
    skipped = [case for case in cases if case.truth == "skipped"]
    return print_report(folder, judge_cases(folder, cases, jobs), skipped)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    steps = parser.add_subparsers(dest="step", required=True)
    building = steps.add_parser("build", help=f"write the models and {MANIFEST}")
    building.add_argument("folder", type=Path)
    building.add_argument("--batch", choices=BATCHES, required=True)
    building.add_argument("-k", dest="text", default="", help="only architectures with this text in their name")
    judging = steps.add_parser("judge", help="run mltool on them, and report")
    judging.add_argument("folder", type=Path)
    judging.add_argument("-k", dest="text", default="", help="only cases with this text in their id")
    judging.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes; one for each core by default")
    options = parser.parse_args()

    folder = options.folder.resolve()
    if options.step == "build":
        build(folder, [each for each in BATCHES[options.batch] if options.text in each.name])
    elif not judge(folder, options.text, options.jobs):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
