"""A program written out as C, MATLAB, NumPy, ONNX, an FMU, a CasADi function or equations."""
