"""OpenCV's windows where none can open: each one's last picture becomes a PNG file."""

import atexit
import itertools
import os
import re
import signal
import sys
import threading
from typing import Any

import cv2
import numpy as np

from caffetools._base.types import Array
from caffetools._base.wording import log
from caffetools.errors import ImageError

_NO_KEY = -1
_LONGEST_NAME = 50  # characters, of up to four bytes each
_WITHOUT_EFFECT = (
    *("destroyAllWindows", "destroyWindow", "displayOverlay", "displayStatusBar", "moveWindow"),
    *("namedWindow", "resizeWindow", "setMouseCallback", "setTrackbarMax", "setTrackbarMin"),
    *("setWindowProperty", "setWindowTitle", "startWindowThread"),
)


def can_open() -> bool:
    """This does not try one: without a display, OpenCV's Qt ends the process."""
    return _has_display() and _has_toolkit()


def replace_by_files() -> None:
    windows = _Windows(os.getcwd())
    vars(cv2).update(
        dict.fromkeys(_WITHOUT_EFFECT, lambda *arguments, **keywords: None),
        imshow=windows.show,
        waitKey=lambda delay=0: _NO_KEY,
        waitKeyEx=lambda delay=0: _NO_KEY,
        pollKey=lambda: _NO_KEY,
        getWindowProperty=lambda winname, prop_id: 1.0,  # scripts ask whether it is still open
        createTrackbar=windows.create_trackbar,
        getTrackbarPos=windows.trackbar_position,
        setTrackbarPos=windows.move_trackbar,
    )
    atexit.register(windows.save)


class _Windows:
    """The methods' arguments have OpenCV's names, since scripts may use those."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._pictures: dict[str, Array] = {}
        self._trackbars: dict[tuple[str, str], int] = {}
        os.register_at_fork(after_in_child=self._pictures.clear)  # they are the parent's to save

    def show(self, winname: str, mat: Any) -> None:
        picture = np.asarray(mat.get() if isinstance(mat, cv2.UMat) else mat)
        is_image = picture.ndim in (1, 2, 3) and picture.shape[2:] in ((), (1,), (3,), (4,))
        if not is_image or not picture.size:
            given = "None" if mat is None else f"an array of the shape {picture.shape}"
            raise ImageError(f"The window '{winname}' cannot show {given}.")
        if not self._pictures:
            self._save_when_terminated()
        self._pictures[winname] = picture.copy()

    def create_trackbar(
        self, trackbarName: str, windowName: str, value: int, count: int, onChange: object
    ) -> None:
        self._trackbars[windowName, trackbarName] = value

    def trackbar_position(self, trackbarname: str, winname: str) -> int:
        return self._trackbars.get((winname, trackbarname), -1)

    def move_trackbar(self, trackbarname: str, winname: str, pos: int) -> None:
        self._trackbars[winname, trackbarname] = pos

    def save(self) -> None:
        files = []
        for window, picture in list(self._pictures.items()):
            try:
                files.append(self._write_new_file(window, _as_shown(picture)))
            except OSError as error:
                log.warning("The picture of the window '%s' was not saved: %s.", window, error)
        self._pictures.clear()
        if files:
            log.warning(
                "No window could open, so each one's last picture was saved: %s. For real windows, "
                "%s.",
                ", ".join(files),
                _how_to_get_windows(),
            )

    def _write_new_file(self, window: str, picture: Array) -> str:
        stem = re.sub(r"[^\w-]+", "_", str(window))[:_LONGEST_NAME].strip("_-") or "window"
        content = cv2.imencode(".png", picture)[1].tobytes()
        names = (f"{stem}.png" if n == 1 else f"{stem}_{n}.png" for n in itertools.count(1))
        while True:
            name = next(names)
            try:
                with open(os.path.join(self._folder, name), "xb") as file:
                    file.write(content)
            except FileExistsError:
                continue
            return name

    def _save_when_terminated(self) -> None:
        """A loop that waits for a key never ends by itself, and SIGTERM skips `atexit`."""

        def save_and_end(number: int, frame: object) -> None:
            self.save()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, save_and_end)


def _as_shown(picture: Array) -> Array:
    """The 8-bit pixels that `imshow` puts on a screen, which shows no transparency."""
    if picture.ndim == 3:
        picture = picture[..., :3]
    if picture.dtype == np.uint8:
        return picture
    values = np.nan_to_num(picture.astype(np.float64))
    if picture.dtype.kind in "fb":
        values *= 255
    elif picture.dtype.itemsize > 1:
        values /= 256
    if picture.dtype in (np.int8, np.int16):
        values += 128
    pixels: Array = np.rint(values).clip(0, 255).astype(np.uint8)
    return pixels


def _has_display() -> bool:
    if sys.platform != "linux":
        return True
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _has_toolkit() -> bool:
    return not re.search(r"GUI:\s+NONE", cv2.getBuildInformation())


def _how_to_get_windows() -> str:
    if _has_toolkit():
        return "run the script on a desktop"
    return (
        "change OpenCV's build: "
        "pip uninstall opencv-python-headless opencv-python && pip install opencv-python"
    )
