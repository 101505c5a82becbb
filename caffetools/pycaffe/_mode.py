"""Where nets run. As in Caffe, the choice holds for every later forward pass."""

from caffetools._nets.runtime import check_gpu

_on_gpu = False
_device = 0


def set_mode_cpu() -> None:
    global _on_gpu
    _on_gpu = False


def set_mode_gpu() -> None:
    """Run on a GPU from now on. With none, this raises."""
    global _on_gpu
    check_gpu()
    _on_gpu = True


def set_device(device_id: int) -> None:
    """Which GPU `set_mode_gpu` uses."""
    global _device
    _device = device_id


def chosen_gpu() -> int | None:
    return _device if _on_gpu else None
