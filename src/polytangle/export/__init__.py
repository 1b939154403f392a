"""A program written out as C, NumPy, ONNX or equations."""
