"""Datasets as arrays with a row for each record: what HDF5 and NumPy's files share."""
