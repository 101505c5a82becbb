"""Parquet files of `image` and `label`, as Hugging Face's `datasets` reads and writes them."""
