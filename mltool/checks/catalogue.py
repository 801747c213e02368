"""The built-in rules, each with why it matters and what to try."""

ADVICE = {
    "nan": "A NaN spreads to all that is computed from it. Go back to an earlier checkpoint, or fetch the file again.",
    "inf": "It gives NaN when multiplied by 0. In a mask that is usual: --ignore inf.",
    "overflow": "It would become infinite. Keep this constant, and the ops that read it, in a wider type.",
    "underflow": "An epsilon of 0 divides by 0. Raise it, or keep its ops in a wider type.",
    "outlier": "Flipped bits and overwritten bytes look like this. Compare with another copy: mltool diff-const.",
    "zero-weight": "Its layer ignores its input. A download may be damaged, or the layer was never trained.",
    "empty-weight": "DeepSpeed and FSDP save such stubs unless the weights are gathered first. Save the model again.",
    "duplicate-constant": "The file is larger than it need be. Tie the weights, or let an optimizer share them.",
    "bad-scale": "The values become 0 or NaN. Calibrate again, on data that reaches this tensor.",
    "scale-mismatch": "Runtimes compute wrong values, or disagree. Quantize again, or leave the op in floats.",
    "saturated": "The bias was probably clipped. Set a least range for the weights, or leave the op in floats.",
    "dangling-input": "No runtime loads this graph. Look at the pass that removed or renamed the producer.",
    "duplicate-name": "Runtimes refuse it, or take either one. Rename one of them.",
    "dead-node": "It costs space, and may be a branch that was cut off by mistake. An optimizer removes it.",
    "node-order": "Sort the graph. onnxruntime does that itself; if only it runs the model, --ignore node-order.",
    "type-mismatch": "ONNX's checker refuses it. Add a Cast, or clear the stale types and infer them again.",
    "metadata": "A loader builds its layers from the settings. Take them from the model that has these weights.",
    "stray-file": "Loaders may then read other weights than you mean. Remove what is stale, or mend the index.",
    "unsafe-pickle": "Loading the file runs that. Unless you trust its source, ask for safetensors.",
    "vacuous-rule": "Such a rule cannot fail. Try its pattern with mltool match.",
}
