"""A hash of an image's values, which tells identical images whatever their formats."""

import hashlib

import numpy as np

from caffetools._base.types import Array

DIGEST_BYTES = 16


def image_digest(planes: Array) -> bytes:
    """One hash for bytes and for floats of their values, and for gray in one plane or three."""
    if planes.dtype != np.uint8:
        with np.errstate(invalid="ignore"):
            as_bytes = planes.astype(np.uint8)
        planes = as_bytes if np.array_equal(as_bytes, planes) else planes
    if len(planes) == 3 and planes[0].tobytes() == planes[1].tobytes() == planes[2].tobytes():
        planes = planes[:1]
    digest = hashlib.sha256(b"%d %d %d " % planes.shape)
    digest.update(np.ascontiguousarray(planes).data)
    return digest.digest()[:DIGEST_BYTES]
