"""Caffe's nets as PyTorch modules. Importing anything in here imports PyTorch."""
