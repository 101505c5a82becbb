"""Where nets run, and their seed. As in Caffe, a choice holds for the whole process."""

from caffetools._base.wording import log
from caffetools.errors import CaffeToolsError

_on_gpu = False
_cpu_may_stand_in = False
_has_warned_of_cpu = False
_device = 0
_seed: int | None = None


def set_mode_cpu() -> None:
    global _on_gpu
    _on_gpu = False


def set_mode_gpu() -> None:
    """Run on a GPU from now on. With none this raises, except under the script runner."""
    from caffetools._nets.runtime import check_gpu  # heavy: NumPy

    global _on_gpu, _has_warned_of_cpu
    try:
        check_gpu()
    except CaffeToolsError as error:
        if not _cpu_may_stand_in:
            raise
        if not _has_warned_of_cpu:
            log.warning("set_mode_gpu() cannot use a GPU, so nets run on the CPU. %s", error)
        _has_warned_of_cpu = True
    else:
        _on_gpu = True


def let_cpu_stand_in() -> None:
    """For a script that runs unchanged, and so cannot drop its `set_mode_gpu()`."""
    global _cpu_may_stand_in
    _cpu_may_stand_in = True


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
