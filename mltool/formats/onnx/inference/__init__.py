"""Shape inference: onnx's own, and then a second pass that follows the arithmetic which a graph does on sizes."""
