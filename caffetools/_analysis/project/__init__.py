"""Checking that a solver, its nets, their data and their weights fit, as `caffe train` needs."""
