"""The mean image that MXNet saves: a list of NDArrays, of which it is the only one."""

import math
import struct

import numpy as np

from caffetools._base.types import Array
from caffetools.errors import FormatError

MXNET_MAGIC = struct.pack("<QQ", 0x112, 0)
_WITH_LONG_DIMS = 0xF993FAC8  # an array starts with its version; the oldest, with its rank
_WITH_STORAGE_TYPE = (0xF993FAC9, 0xF993FACA)
_TYPES = ("<f4", "<f8", "<f2", "u1")


def parse_mxnet_mean(content: bytes) -> Array:
    """In BGR order, like every other mean. MXNet's own is RGB."""
    try:
        count, version = struct.unpack_from("<QI", content, len(MXNET_MAGIC))
        if count != 1:
            raise FormatError(f"it holds {count:,} arrays of MXNet's, and a mean is one")
        offset, dim_type = len(MXNET_MAGIC) + 8, "I"
        if version == _WITH_LONG_DIMS:
            offset, dim_type = offset + 4, "q"
        elif version in _WITH_STORAGE_TYPE:
            offset, dim_type = offset + 8, "q"
        (rank,) = struct.unpack_from("<I", content, offset)
        head = struct.Struct(f"<4x{min(rank, 8)}{dim_type}8xI")  # the dims, a device and a type
        *shape, kind = head.unpack_from(content, offset)
        size = math.prod(shape) if rank <= 4 and min(shape) > 0 else len(content)
        values = np.frombuffer(content, _TYPES[kind], size, offset + head.size).reshape(shape)
    except FormatError:
        raise
    except (struct.error, ValueError, IndexError, OverflowError):
        raise FormatError("it is an array of MXNet's that is cut short or damaged") from None
    return values[..., ::-1, :, :] if values.shape[-3:-2] == (3,) else values
