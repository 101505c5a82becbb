"""Each layer of Caffe and its forks as ONNX operators. `translate.py` lists them by type."""
