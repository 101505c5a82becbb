"""The one place that states the version, below all that store or show it."""

__version__ = "0.3.0"
