"""TensorFlow: graph messages, SavedModels and checkpoints."""
