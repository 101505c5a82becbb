"""Speed and memory, against real Caffe, MXNet and DALI: `python -m benchmarks --help`."""
