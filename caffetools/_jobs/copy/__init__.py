"""Copying, merging, appending, shuffling and splitting databases, without decoding."""
