"""Describing and checking a dataset, a mean file or an image list."""
