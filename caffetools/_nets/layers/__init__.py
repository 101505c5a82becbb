"""Caffe's layers: what each one's options mean, and its ONNX operators.

A function that takes a `LayerView` works out geometry and options, and serves PyTorch too.
One that takes an `OnnxStep` adds the operators.
"""
