"""How a Loader divides an epoch's work, going by its first record."""

import dataclasses
import math

import numpy as np

from caffetools._base.parallel import CHUNK_BYTES
from caffetools._base.types import Array, Shape
from caffetools._formats.access import located
from caffetools._loader.preparation import Preparation
from caffetools.errors import FormatError

MOST_TASK_BYTES = 8 * CHUNK_BYTES
_RECORD_OVERHEAD = 512
_SMALL_VALUES = 20_000  # up to this size, Python's cost for each record outweighs a copy
_TINY_RECORD_BYTES = 16 << 10  # up to this size, results are made as they are asked for
_DECODES_A_TASK = 64  # the first image's size says little about the others'


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    input_shape: Shape
    result_shape: Shape
    result_type: np.dtype
    has_array: bool  # False for a user's function, whose results may be anything
    can_stack: bool  # raw bytes with no target, many of which are transformed at once
    is_small: bool
    record_bytes: int  # the memory that one record takes on its way
    task_records: int

    @property
    def is_tiny(self) -> bool:
        return self.can_stack and self.record_bytes <= _TINY_RECORD_BYTES

    def useful_jobs(self, jobs: int) -> int:
        """Fewer for huge records, so that the work ahead stays bounded in bytes."""
        return max(1, min(jobs, jobs * MOST_TASK_BYTES // self.record_bytes))


def plan_work(preparation: Preparation, first: int) -> Plan:
    source = preparation.source
    try:
        read = preparation.read(first, source.items([first])[0])
        result_shape, result_type = result_form(preparation, read.planes)
    except FormatError as error:
        raise located(source, error, first) from None
    has_array = preparation.function is None
    is_raw = read.planes.dtype == np.uint8 and not read.decoded
    can_stack = is_raw and has_array and read.target is None
    is_small = read.planes.size <= _SMALL_VALUES

    record_bytes = 4 * math.prod(result_shape) + _RECORD_OVERHEAD
    if not read.decoded:
        record_bytes += read.planes.nbytes
    if read.target is not None:
        record_bytes += read.target.nbytes

    task_records = max(1, CHUNK_BYTES // record_bytes)
    if can_stack and not is_small and result_type == np.uint8:
        task_records *= 4  # plain copies, which are over before a task has paid for itself
    if read.decoded or not has_array:
        task_records = min(task_records, _DECODES_A_TASK)
    return Plan(
        input_shape=read.planes.shape,
        result_shape=result_shape,
        result_type=result_type,
        has_array=has_array,
        can_stack=can_stack,
        is_small=is_small,
        record_bytes=record_bytes,
        task_records=task_records,
    )


def result_form(preparation: Preparation, planes: Array) -> tuple[Shape, np.dtype]:
    """The shape and the type that these values have after the recipe."""
    if recipe := preparation.recipe:
        return recipe._result_shape(planes.shape), recipe._dtype
    return planes.shape, planes.dtype
