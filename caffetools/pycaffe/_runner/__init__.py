"""What `python -m caffetools.pycaffe` changes in its process, so that an old script runs."""
