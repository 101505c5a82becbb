"""Annotation files, which give the boxes of the objects in an image."""
