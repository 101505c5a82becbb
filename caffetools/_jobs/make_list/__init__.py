"""A folder of labelled images to a list for each split, and the names of its classes."""
