"""ONNX: models and lone tensors."""
