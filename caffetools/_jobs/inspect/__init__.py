"""Describing and checking a database, a mean file or an image list."""
