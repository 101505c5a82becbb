"""Tar and zip files that are read in place, as if they were folders."""
