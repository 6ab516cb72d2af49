"""Storage, mesh files, scikit-learn, ONNX and plots."""
