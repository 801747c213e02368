"""Shape inference: onnx's own, and then a second pass that follows the arithmetic which a graph does on sizes.

`reader` hands onnx an outline of the model, which `spelling` has made acceptable to it. A `Refinement` then goes
through the nodes again, and works out their vectors of sizes with the ops in `sizes`.
"""
