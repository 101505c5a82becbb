"""Dataset (random access) and Loader (ordered batches), over any source of images."""
