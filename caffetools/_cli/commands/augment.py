from typing import Any

from caffetools._cli.commands.transform import summarise
from caffetools._cli.console import Console
from caffetools._cli.flags import command_of
from caffetools._jobs.augment import AugmentOptions, augment


@command_of(
    AugmentOptions,
    "SOURCE OUT",
    """
    caffetools augment --resize 256 --rand_resize --rand_mirror --brightness 0.4 \\
        --hue 0.1 --copies 5 --limit 4 photos preview.png""",
)
def command(console: Console, flags: dict[str, Any]) -> None:
    """Resize, crop, jitter and normalise images as MXNet's CreateAugmenter does.

    SOURCE is any dataset, such as a database, an image list, a folder or one image. OUT goes by its
    name: .npy (N×C×H×W float32; - is stdout), .npz or .h5 (data and label), .tar, .png (a preview
    of 12 images, or of --limit), or else a database of float_data records. Channels come out in RGB
    order in an .npy or .npz; every other output is a dataset, and so BGR. The steps run in the
    order of the flags below.
    """
    summarise(console, augment(**flags))
