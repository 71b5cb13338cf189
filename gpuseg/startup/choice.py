"""Choosing a backend. Nothing is probed or compiled until one is asked for."""

import os
import shutil
import threading
import warnings
from pathlib import Path

from gpuseg.backends.operations import Backend

NAMES = ("cuda", "cpu", "numpy")

_opened: dict[str, Backend | RuntimeError] = {}
_lock = threading.RLock()
_unusable: list[Backend] = []  # kept, since freeing them would call CUDA, which a forked child must not


def _after_fork() -> None:
    """A child has none of its parent's other threads, one of which may have held the lock, and cannot use its GPU."""
    global _lock
    _lock = threading.RLock()
    if "cuda" in _opened and not isinstance(_opened["cuda"], RuntimeError):
        cause = 'CUDA cannot be used in a process forked from one that has used it; start processes with "spawn"'
        _set_aside("cuda", RuntimeError(cause))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _open(name: str, method: str = "perceptual") -> Backend | RuntimeError:
    """The backend, or why it does not work here. Either is remembered."""
    with _lock:
        if name == "auto":
            return _first_that_works(method)
        try:
            if name not in _opened:
                _opened[name] = _create(name)
            if not isinstance(backend := _opened[name], RuntimeError):
                admit(backend, method, None)
        except RuntimeError as error:
            _set_aside(name, error)
        return _opened[name]


def _set_aside(name: str, cause: RuntimeError) -> None:
    if (backend := _opened.get(name)) and not isinstance(backend, RuntimeError):
        _unusable.append(backend)
    _opened[name] = cause


def admit(backend: Backend, method: str, device: int | None) -> None:
    """Raises `RuntimeError` unless a GPU, by default the current one, computes this method correctly."""
    if backend.on_device:
        from gpuseg.startup import admission

        with _lock:
            admission.admit(backend, method, device)


def _create(name: str) -> Backend:
    if name == "cuda":
        from gpuseg.backends.cuda.backend import CudaBackend

        return CudaBackend()
    from gpuseg.backends import cpu, host

    return cpu.CpuBackend() if name == "cpu" else host.NumpyBackend()


def _has_nvidia_driver() -> bool:
    return Path("/proc/driver/nvidia").exists() or shutil.which("nvidia-smi") is not None


def _first_that_works(method: str) -> Backend | RuntimeError:
    if (last := _opened.get("auto")) and not isinstance(last, RuntimeError) and _open(last.name, method) is last:
        return last
    causes: list[str] = []
    # Without a driver, importing CuPy to hear so would double a short command's time.
    for name in NAMES if _has_nvidia_driver() else NAMES[1:]:
        backend = _open(name, method)
        if not isinstance(backend, RuntimeError):
            if causes:
                warnings.warn(f"gpuseg is using the {name} backend, because {'; '.join(causes)}", RuntimeWarning, 2)
            _opened["auto"] = backend
            return backend
        causes.append(f"{name} does not work: {backend}")
    return RuntimeError("; ".join(causes))


def resolve(name: str | None = None, method: str = "perceptual") -> Backend:
    """The backend of this name, ready for this method. By default it is that of `GPUSEG_BACKEND`, or else "auto".

    "auto" takes the first of cuda, cpu and numpy that works. A backend asked for by name never falls back:
    it raises `RuntimeError` with the cause.
    """
    chosen = (os.environ.get("GPUSEG_BACKEND") or "auto") if name is None else name
    if chosen not in ("auto", *NAMES):
        where = "GPUSEG_BACKEND" if name is None else "backend"
        raise ValueError(f'{where} must be "auto", "cuda", "cpu" or "numpy", not {chosen!r}')
    backend = _open(chosen, method)
    if isinstance(backend, RuntimeError):
        raise RuntimeError(f'the {chosen} backend does not work here: {backend}; backend="auto" takes one that does')
    return backend


def report() -> dict[str, tuple[bool, str]]:
    """For each backend: whether it works here, and what it runs on or why it does not."""
    opened = {name: _open(name) for name in NAMES}
    return {
        name: (False, str(backend)) if isinstance(backend, RuntimeError) else (True, backend.detail)
        for name, backend in opened.items()
    }
