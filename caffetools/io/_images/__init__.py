"""Image files: telling what they are, decoding, resizing and encoding them."""
