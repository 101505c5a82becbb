"""Caffe's DataTransformer and MXNet's augmenters."""
