"""Image lists, class folders and the files that name classes."""
