from typing import Any

from caffetools._base.wording import counted
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.get_image_size import ImageSizeOptions, get_image_size


@command_of(
    ImageSizeOptions,
    "ROOT LIST OUT",
    "caffetools get_image_size photos lists/val.txt test_name_size.txt",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Write the `name height width` file that SSD's evaluation reads.

    A name is the image's, without folder and extension. Sizes are those after EXIF rotation.
    """
    report = get_image_size(**flags)
    console.summary(report, [f"Wrote {flags['output']}: {counted(report.count, 'size')}."])
