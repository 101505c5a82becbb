"""Writing a dataset without its bad records, its copies and its leaks."""
