"""HDF5 files of `data` and `label`, and the list of them that Caffe's HDF5Data layer reads."""

H5PY_ERRORS = (OSError, RuntimeError, KeyError, TypeError, ValueError)  # of a damaged file
