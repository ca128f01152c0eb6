"""Model directories, onnxruntime sessions and the `Model` class."""
