"""ONNX Runtime sessions, the choice of accelerator, and quantisation."""
