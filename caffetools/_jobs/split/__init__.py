"""split: a dataset as training, validation and test parts, or as folds."""
