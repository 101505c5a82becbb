"""Copying, merging, appending, shuffling and splitting datasets, and changing their format."""
