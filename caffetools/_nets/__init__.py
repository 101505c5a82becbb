"""Caffe's nets: reading them, translating them to ONNX, and running that."""
