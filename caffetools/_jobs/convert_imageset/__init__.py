"""convert_imageset. `run` leads, `records` converts the images, and `database` writes them."""
