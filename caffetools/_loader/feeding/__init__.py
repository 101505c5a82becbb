"""Feeding a dataset's images to a trained net: what classify and evaluate share."""
