"""The exceptions of caffetools. Each message names the file, line or key, and the cause."""

__all__ = ["CaffeToolsError", "DatabaseError", "FormatError", "ImageError", "OptionError"]


class CaffeToolsError(Exception):
    """The base of every error that caffetools raises on purpose."""


class OptionError(CaffeToolsError, ValueError):
    """Options that are out of range or contradict each other."""


class FormatError(CaffeToolsError, ValueError):
    """A list, record, array, mean or protobuf file that is not what the task needs."""


class ImageError(FormatError):
    """An image that cannot be read, decoded or encoded."""


class DatabaseError(CaffeToolsError):
    """A database that is missing, damaged or cannot be written."""
