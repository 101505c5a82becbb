"""Folders of images that are labelled by their class folders, or by a metadata file."""
