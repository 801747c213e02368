"""Reading protobuf files without loading the tensors in them."""
