"""Image lists and tables, the files under their root, and the files that name classes."""
