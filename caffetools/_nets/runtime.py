"""Running a graph on ONNX Runtime, on the CPU or on a GPU."""

import contextlib
import ctypes
import functools
import os
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from caffetools._base.extras import require
from caffetools._base.types import Array
from caffetools._nets.graph import Graph, Key
from caffetools._nets.onnx_model import declared_inputs, to_onnx
from caffetools.errors import CaffeToolsError

_CUDA = "CUDAExecutionProvider"
_NEGLIGIBLE = 1e-24  # of the largest weight: far below what a sum in float32 can show
_FATAL_ONLY = 4  # the rest reaches us as exceptions


class Session:
    """Computes some blobs of a graph. Threads may share it. `gpu` is a device's number."""

    def __init__(
        self, graph: Graph, outputs: Sequence[Key], *, threads: int, gpu: int | None = None
    ) -> None:
        self._graph, self._threads, self._gpu = graph, threads, gpu
        names = {key: graph.tensor(key).name for key in outputs}
        places = {name: place for place, name in enumerate(dict.fromkeys(names.values()))}
        self._outputs = {key: places[name] for key, name in names.items()}
        self._names = list(map(graph.onnx_name, places))
        self._inputs = declared_inputs(graph)
        # Handing the weights over as arrays spares three copies of them.
        weights: dict[str, Array] = {}
        self._model = to_onnx(graph, self._inputs, dict.fromkeys(places), weights)
        to_value = _onnxruntime().OrtValue.ortvalue_from_numpy
        self._weights = {name: to_value(_without_dead_weights(x)) for name, x in weights.items()}
        self._session = self._start()
        if threads > 1:
            _with_threads.add(self)

    def _start(self) -> Any:
        runtime = _onnxruntime()
        options = runtime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = self._threads
        # Idle threads would go on spinning, and take the cores from the script's next net.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.enable_mem_pattern = not self._graph.free_size  # or it is planned for each size
        if self._weights:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
        provider, providers = _choose_provider(options, self._gpu)
        with _explaining_failure():
            session = runtime.InferenceSession(self._model, options, providers, enable_fallback=0)
        # When a provider cannot load its libraries, the session quietly goes on without it.
        if provider not in session.get_providers():
            raise CaffeToolsError(
                f"ONNX Runtime could not start its {provider}. Check the GPU's driver and "
                "libraries, or run on the CPU."
            )
        return session

    def _abandon(self) -> None:
        """For a forked child, which lacks the session's threads: its destructor would wait for
        them forever. A reference that is never dropped keeps that from running, even at exit."""
        if self._session is not None:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
            self._session = None

    def fits(self, graph: Graph) -> bool:
        """Whether this computes another translation of the same model, for other input shapes."""
        return declared_inputs(graph) == self._inputs and self._graph.is_same(graph)

    def run(self, inputs: dict[str, Array]) -> dict[Key, Array]:
        """One pass over float32 arrays."""
        if self._session is None:
            self._session = self._start()
        try:
            results = self._session.run(self._names, inputs)
        except Exception as error:
            raise _failure(error) from None
        return {key: results[place] for key, place in self._outputs.items()}

    def run_all(self, inputs: Mapping[str, Array]) -> dict[Key, Array]:
        """As many passes as the inputs need. Like pycaffe, it fills a fixed batch with zeros."""
        count, size = len(next(iter(inputs.values()))), self._graph.images_per_pass
        if any(not self._graph.tensor(key).batched for key in self._outputs):
            return self.run(dict(inputs))  # detections name their image, and cannot be joined
        passes = []
        for start in range(0, count, size):
            batch = {blob: array[start : start + size] for blob, array in inputs.items()}
            missing = max(0, start + size - count) if self._graph.fixed_by is not None else 0
            if missing:
                for blob, array in batch.items():
                    batch[blob] = np.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1))
            results = self.run(batch)
            for key, array in results.items():
                results[key] = array[: len(array) - missing * len(array) // size]
            passes.append(results)
        return {blob: np.concatenate([each[blob] for each in passes]) for blob in self._outputs}


_with_threads: weakref.WeakSet[Session] = weakref.WeakSet()


def _abandon_inherited_sessions() -> None:
    for session in _with_threads:
        session._abandon()


os.register_at_fork(after_in_child=_abandon_inherited_sessions)


def _without_dead_weights(filters: Array) -> Array:
    """Weight decay leaves values like 1e-35, whose denormal products stall Intel's processors."""
    if filters.ndim < 4:
        return filters
    sizes = np.abs(filters)
    dead = (sizes < _NEGLIGIBLE * min(sizes.max(), 1)) & (sizes > 0)
    return np.where(dead, np.float32(0), filters) if dead.any() else filters


def load_runtime() -> None:
    _onnxruntime()


def check_gpu() -> None:
    """Raise unless ONNX Runtime has a GPU provider to try."""
    _choose_provider(_onnxruntime(extra="gpu").SessionOptions(), 0)


def _onnxruntime(extra: str = "classify") -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read on import
    return require("onnxruntime", extra)


def _choose_provider(options: Any, gpu: int | None) -> tuple[str, list[Any] | None]:
    """The provider's name, and the `providers` argument. A plugin goes into `options` instead."""
    if gpu is None:
        return "CPUExecutionProvider", ["CPUExecutionProvider"]
    if _CUDA in _onnxruntime().get_available_providers():
        _preload_cuda()
        # TF32 keeps ten bits of each value, which would show in the probabilities. The default
        # search for a convolution's algorithm tries them all, again for each new input size.
        settings = {"device_id": gpu, "use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
        return _CUDA, [(_CUDA, settings)]
    device = _webgpu_device()
    if gpu:
        raise CaffeToolsError(f"WebGPU picks the GPU itself, so device {gpu} cannot be chosen.")
    options.add_provider_for_devices([device], {})
    return device.ep_name, None


@functools.cache
def _preload_cuda() -> None:
    """The provider alone does not find the CUDA and cuDNN libraries that pip installed."""
    with _explaining_failure(), contextlib.redirect_stdout(sys.stderr):  # it prints its troubles
        _onnxruntime().preload_dlls()


def _webgpu_device() -> Any:
    runtime, name = _onnxruntime(), _register_webgpu()
    for device in runtime.get_ep_devices():
        if device.ep_name == name and device.device.type == runtime.OrtHardwareDeviceType.GPU:
            return device
    raise CaffeToolsError(
        "No GPU was found: this ONNX Runtime has no CUDA provider, and WebGPU sees no device. "
        "On Linux it needs the GPU's Vulkan driver and libvulkan.so.1."
    )


@functools.cache
def _register_webgpu() -> str:
    plugin = require("onnxruntime_ep_webgpu", "gpu")
    with _explaining_failure():
        _onnxruntime().register_execution_provider_library("caffetools", plugin.get_library_path())
    return str(plugin.get_ep_name())


@contextlib.contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its exceptions share no base class
        raise _failure(error) from None


def _failure(error: Exception) -> CaffeToolsError:
    return CaffeToolsError(f"ONNX Runtime failed: {' '.join(str(error).split())}")
