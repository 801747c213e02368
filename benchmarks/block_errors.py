"""How far llama.cpp's quantizer moves real weights. The bounds of compare/elements/block_errors.py come from this.

    python benchmarks/block_errors.py LIBGGML_BASE MODEL.gguf[:IMATRIX.gguf] ...

Each model is unquantized, and its importance matrix is from llama-imatrix. Rows of each matrix are quantized with and
without it. The table has the largest relative L2 errors, and the range of the factor that best fits a tensor.
"""

import argparse
import ctypes
from collections.abc import Iterator

import gguf
import numpy as np

FAST = ("Q8_0", "Q6_K", "Q5_K", "Q5_1", "Q5_0", "Q4_K", "Q4_1", "Q4_0")
FAST += ("IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4", "Q3_K", "Q2_K")
SLOW = ("IQ3_S", "IQ3_XXS", "IQ2_S", "IQ2_XS", "IQ2_XXS", "IQ1_M", "IQ1_S")
ROWS = {**dict.fromkeys(FAST, 384), **dict.fromkeys(SLOW, 16)}
SMALLEST_SCALE = 1e-3  # Below it a block's float16 factor loses digits, which mltool allows for apart.


def matrices(model: str, imatrix: str = "") -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    sums = {tensor.name: tensor.data for tensor in gguf.GGUFReader(imatrix).tensors} if imatrix else {}
    for tensor in gguf.GGUFReader(model).tensors:
        if len(tensor.shape) == 2 and tensor.shape[0] >= 256 and tensor.tensor_type.name != "F32":
            columns = int(tensor.shape[0]) // 256 * 256
            importance = sums.get(f"{tensor.name}.in_sum2")
            values = gguf.dequantize(tensor.data, tensor.tensor_type)[:, :columns]
            yield values, None if importance is None else np.array(importance.reshape(-1)[:columns])


def telling_rows(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Random rows stand for the tensor. Those with the largest outliers are the hardest ones."""
    peaks = np.abs(values).max(axis=1) / np.maximum(values.std(axis=1), 1e-30)
    drawn = np.random.default_rng(0).permutation(len(values))[:count]
    return values[drawn], values[np.argsort(peaks)[-count // 2 :]]


def round_trip(ggml: ctypes.CDLL, name: str, rows: np.ndarray, importance: np.ndarray | None) -> np.ndarray:
    kind, rows = gguf.GGMLQuantizationType[name], np.ascontiguousarray(rows, np.float32)
    blocks = np.empty(gguf.quant_shape_to_byte_shape(rows.shape, kind), np.uint8)
    sizes = map(ctypes.c_int64, (0, *rows.shape))
    ggml.ggml_quantize_chunk(
        int(kind), rows.ctypes, blocks.ctypes, *sizes, None if importance is None else importance.ctypes
    )
    return gguf.dequantize(blocks, kind)


def worst(rows: np.ndarray, found: np.ndarray, run: int) -> float:
    runs, errors = rows.reshape(-1, run), (found - rows).reshape(-1, run)
    counts = np.abs(runs).max(axis=1) > SMALLEST_SCALE
    return float((np.linalg.norm(errors[counts], axis=1) / np.linalg.norm(runs[counts], axis=1)).max(initial=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library")
    parser.add_argument("models", nargs="+")
    arguments = parser.parse_args()
    ggml = ctypes.CDLL(arguments.library)
    found: dict[tuple[str, bool], list[list[float]]] = {}
    for values, importance in (each for pair in arguments.models for each in matrices(*pair.split(":"))):
        samples = {count: telling_rows(values, count) for count in set(ROWS.values())}
        for name, count in ROWS.items():
            kind = gguf.GGMLQuantizationType[name]
            choices = [None] * (not ggml.ggml_quantize_requires_imatrix(int(kind)) & 1)
            for weights in choices + [importance] * (importance is not None):
                rows = np.concatenate(samples[count])
                result = round_trip(ggml, name, rows, weights)
                drawn, its_result = rows[: len(samples[count][0])], result[: len(samples[count][0])]
                factor = float(np.vdot(drawn, its_result) / np.vdot(drawn, drawn))
                runs = (worst(rows, result, run) for run in (rows.shape[1], gguf.GGML_QUANT_SIZES[kind][0]))
                measures = [worst(drawn, its_result, drawn.size), *runs, factor]
                found.setdefault((name, weights is not None), []).append(measures)
    print("| Type | Importance matrix | Median tensor | Tensor | Row | Block | Factor |\n" + "|---" * 7 + "|")
    for (name, is_weighted), measures in sorted(found.items(), key=lambda item: list(ROWS).index(item[0][0])):
        table = np.array(measures)
        cells = [f"{each:.3g}" for each in (np.median(table[:, 0]), *table[:, :3].max(axis=0))]
        factors = f"{table[:, 3].min():.3f} to {table[:, 3].max():.3f}"
        print(f"| {name.lower()} | {'yes' if is_weighted else 'no'} | {' | '.join(cells)} | {factors} |")


if __name__ == "__main__":
    main()
