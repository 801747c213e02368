"""The optimizers and quantizers that take an ONNX export. Each runs with its defaults unless its name says more."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxconverter_common.float16
import onnxruntime
import onnxslim
from onnxruntime import GraphOptimizationLevel, quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer
from onnxruntime.transformers.onnx_model import OnnxModel

from verdict_cases.onnx_file import one_thread
from verdict_cases.recording import FLOAT16, FLOAT32, INT4_WEIGHTS, INT8, INT8_WEIGHTS, NotApplicable, Precision


@dataclass(frozen=True)
class Export:
    """An exported model, and what some tools must be told about it."""

    path: Path
    examples: list[dict[str, np.ndarray]]
    model_type: str | None


@dataclass(frozen=True)
class Tool:
    """`write` makes a file of an export, and raises if it cannot."""

    name: str
    write: Callable[[Export, Path], None]
    precision: Precision


class Examples(quantization.CalibrationDataReader):
    """Inputs to calibrate with."""

    def __init__(self, examples: list[dict[str, np.ndarray]]) -> None:
        self.remaining = iter(examples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.remaining, None)


def slim(export: Export, path: Path) -> None:
    onnx.save(onnxslim.slim(onnx.load(export.path)), path)


def optimize(level: GraphOptimizationLevel, export: Export, path: Path) -> None:
    options = one_thread(level)
    options.optimized_model_filepath = str(path)
    # From bytes, or the result would refer to the export's external data.
    onnxruntime.InferenceSession(onnx.load(export.path).SerializeToString(), options)


def fuse_transformer(export: Export, path: Path) -> None:
    settings = {"num_heads": 4, "hidden_size": 32}
    model = optimizer.optimize_model(str(export.path), export.model_type, **settings)
    if not any(model.get_fused_operator_statistics().values()):
        raise NotApplicable("nothing was fused")
    model.save_model_to_file(str(path))


def common_float16(export: Export, path: Path) -> None:
    onnx.save(onnxconverter_common.float16.convert_float_to_float16(onnx.load(export.path)), path)


def runtime_float16(export: Export, path: Path) -> None:
    model = OnnxModel(onnx.load(export.path))
    model.convert_float_to_float16(use_symbolic_shape_infer=False)
    model.save_model_to_file(str(path))


def quantize_dynamic(export: Export, path: Path) -> None:
    quantization.quantize_dynamic(export.path, path)


def quantize_static(export: Export, path: Path, *, per_channel: bool = False) -> None:
    quantization.quantize_static(export.path, path, Examples(export.examples), per_channel=per_channel)


def quantize_to_4_bits(export: Export, path: Path) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(export.path))
    quantizer.process()
    if not any(node.op_type == "MatMulNBits" for node in quantizer.model.nodes()):
        raise NotApplicable("no MatMul has a constant weight")
    quantizer.model.save_model_to_file(str(path))


TRANSFORMER_OPTIMIZER = Tool("ort_transformer", fuse_transformer, FLOAT32)
FLOAT_TOOLS = (
    Tool("onnxslim", slim, FLOAT32),
    Tool("ort_basic", partial(optimize, GraphOptimizationLevel.ORT_ENABLE_BASIC), FLOAT32),
    Tool("ort_extended", partial(optimize, GraphOptimizationLevel.ORT_ENABLE_EXTENDED), FLOAT32),
    Tool("ort_all", partial(optimize, GraphOptimizationLevel.ORT_ENABLE_ALL), FLOAT32),
    Tool("float16_common", common_float16, FLOAT16),
    Tool("float16_ort", runtime_float16, FLOAT16),
)
QUANTIZERS = (
    Tool("quantize_dynamic", quantize_dynamic, INT8_WEIGHTS),
    Tool("quantize_static", quantize_static, INT8),
    Tool("quantize_static_per_channel", partial(quantize_static, per_channel=True), INT8),
    Tool("matmul_4_bits", quantize_to_4_bits, INT4_WEIGHTS),
)
