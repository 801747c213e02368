"""What OpenVINO's opsets call the inputs of the ops whose inputs are easily confused."""

from __future__ import annotations

_INPUTS = {
    "Convolution GroupConvolution": "data kernel",
    "ConvolutionBackpropData GroupConvolutionBackpropData": "data kernel output_shape",
    "BatchNormInference": "data gamma beta mean variance",
    "GroupNormalization": "data scale bias",
    "FakeQuantize": "X input_low input_high output_low output_high",
    "FakeConvert": "data scale shift",
    "Gather": "data indices axis",
    "Slice": "data start stop step axes",
    "StridedSlice": "data begin end stride",
    "Pad": "data pads_begin pads_end pad_value",
    "Select": "cond then else",
    "LSTMSequence": "X initial_hidden_state initial_cell_state sequence_lengths W R B",
    "LSTMCell": "X initial_hidden_state initial_cell_state W R B",
    "GRUSequence RNNSequence": "X initial_hidden_state sequence_lengths W R B",
    "GRUCell RNNCell": "X initial_hidden_state W R B",
    "ScaledDotProductAttention": "query key value attention_mask scale",
    "Loop": "trip_count execution_condition",
    "If": "cond",
}
ROLES = {op: tuple(roles.split()) for ops, roles in _INPUTS.items() for op in ops.split()}
# Before opset 5, the data of a batch norm comes third.
EARLY_BATCH_NORM = ("gamma", "beta", "data", "mean", "variance")
EARLY_OPSETS = ("opset1", "opset2", "opset3", "opset4")
