"""A database as image files and a list, from which convert_imageset rebuilds its values."""
