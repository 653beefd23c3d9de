"""Runs graphs: on our core and ONNX Runtime for a CPU, and on torch for a GPU."""
