"""Where nets run, and their seed. As in Caffe, a choice holds for the whole process."""

_on_gpu = False
_device = 0
_seed: int | None = None


def set_mode_cpu() -> None:
    global _on_gpu
    _on_gpu = False


def set_mode_gpu() -> None:
    """Run on a GPU from now on. With none, this raises."""
    from caffetools._nets.runtime import check_gpu

    global _on_gpu
    check_gpu()
    _on_gpu = True


def set_device(device_id: int) -> None:
    """Which GPU `set_mode_gpu` uses."""
    global _device
    _device = device_id


def chosen_gpu() -> int | None:
    return _device if _on_gpu else None


def set_random_seed(seed: int) -> None:
    """Fix the fillers, crops and mirrors of the nets that are made from now on."""
    global _seed
    _seed = int(seed) % 2**32


def random_seed() -> int | None:
    return _seed
