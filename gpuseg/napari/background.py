"""Running the library off napari's main thread."""

from collections.abc import Callable
from typing import Any

from napari.qt.threading import create_worker
from napari.utils.notifications import show_error
from qtpy.QtWidgets import QProgressBar


class Background(QProgressBar):
    """Runs one piece of work at a time, and shows its name. Of waiting pieces with one name, only the last is run."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: dict[str, tuple[Callable[[], Any], Callable[[Any], None]]] = {}
        self._worker = None
        self._show("")

    @property
    def is_idle(self) -> bool:
        return self._worker is None

    def run(self, name: str, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        """`then` takes the result on the main thread."""
        self._waiting[name] = work, then
        if self.is_idle:
            self._start_next()

    def _start_next(self) -> None:
        self._worker, name = None, next(iter(self._waiting), "")
        self._show(name)
        if name:
            work, then = self._waiting.pop(name)
            slots = {"returned": then, "errored": lambda error: show_error(str(error)), "finished": self._start_next}
            self._worker = create_worker(lambda: work(), _connect=slots)

    def _show(self, name: str) -> None:
        self.setRange(0, 0 if name else 1)  # with no range, the bar moves by itself
        self.setToolTip(name)
        self.setTextVisible(False)
