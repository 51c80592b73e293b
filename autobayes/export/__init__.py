"""A saved predictor as one ONNX file, whole or distilled."""
