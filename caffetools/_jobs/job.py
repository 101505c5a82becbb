"""What makes a job a public function: its options as arguments, and a report as its result."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from caffetools._base.arguments import refuse_url
from caffetools._base.options import Options
from caffetools.errors import CaffeToolsError
from caffetools.io._images.codec_log import capturing_codec_messages

Arguments = ParamSpec("Arguments")
Checked = TypeVar("Checked", bound=Options)
Result = TypeVar("Result")


def job(
    options: Callable[Arguments, Checked],
) -> Callable[[Callable[[Checked], Result]], Callable[Arguments, Result]]:
    """Turn `run(options)` into a function that takes the fields of `options`."""

    def decorate(run: Callable[[Checked], Result]) -> Callable[Arguments, Result]:
        @functools.wraps(run)
        def function(*arguments: Arguments.args, **flags: Arguments.kwargs) -> Result:
            try:
                with capturing_codec_messages():
                    return run(options(*arguments, **flags))
            except OSError as error:
                if not isinstance(error.filename, str | bytes):
                    raise
                refuse_url(os.fsdecode(error.filename))
                raise CaffeToolsError(
                    f"{os.fsdecode(error.filename)}: {error.strerror}."
                ) from error

        result = run.__annotations__["return"]
        vars(function)["__signature__"] = inspect.signature(options).replace(
            return_annotation=result
        )
        return function

    return decorate
