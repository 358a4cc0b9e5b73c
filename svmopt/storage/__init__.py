"""The model file: a trained model as a value, and its JSON form (see docs/model-file.md)."""
