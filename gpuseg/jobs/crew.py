"""Which of a machine's cores, GPUs and memory a job uses, and how it divides them among worker processes."""

import dataclasses
import numbers
import os
from collections.abc import Sequence
from typing import Any

from gpuseg import startup
from gpuseg.image.options import whole_number
from gpuseg.jobs.shares import Share
from gpuseg.system.budget import Budget
from gpuseg.system.processes import Seat

#: From so many images on, processes repay the half second that they take to start.
IMAGES_FOR_PROCESSES = 1000
_HOST_BYTES_A_WORKER, _GPU_BYTES_A_WORKER = 2**29, 2**31  # the least that is worth a process of its own
_GPU_PERCENT = 70  # of a card's memory, for its workers' arrays. Their contexts take much of the rest


@dataclasses.dataclass(frozen=True)
class Crew:
    workers: int | None = None
    devices: Sequence[int] | int | None = None
    share: Share = dataclasses.field(default_factory=Share)

    #: False if each process would need its own copy of the caller's network.
    is_light: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole_number("workers", self.workers, 1)
        if self.devices is not None:
            named: Any = [self.devices] if isinstance(self.devices, numbers.Integral | str) else self.devices
            object.__setattr__(self, "devices", [whole_number("device", each, 0) for each in named])

    def budget(self, backend: str | None) -> Budget:
        """That of the whole job, when it runs in this process."""
        machine = Budget()
        if self.share.neighbours > 1:
            machine = machine.shared_among(self.share.neighbours)
        gpus = self._gpus(backend)
        # With none named, a small job stays on the caller's current GPU.
        device = gpus[0] if gpus and (self.devices is not None or self.share.neighbours > 1) else None
        return dataclasses.replace(
            machine, threads=min(self.workers or machine.threads, machine.threads), device=device
        )

    def seats(self, backend: str | None, orders: int, images: int) -> list[Seat]:
        """One for each worker process, or none if the job is better done here."""
        budget, gpus = self.budget(backend), self._gpus(backend)
        count = min(self.workers or max(budget.threads, len(gpus)), orders, budget.nbytes // _HOST_BYTES_A_WORKER)
        if gpus:
            free = startup.resolve(backend).own_budget(budget).nbytes
            count = min(count, len(gpus) * max(free // _GPU_BYTES_A_WORKER, 1))
        if count < 2 or (self.workers is None and (images < IMAGES_FOR_PROCESSES or not self.is_light)):
            return []
        own = dataclasses.replace(budget.shared_among(count), device=None)
        # NumPy's libraries would each start a thread for every core.
        environment = {
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            "GPUSEG_BACKEND": startup.resolve(backend).name,
        }
        if not gpus:
            return [Seat(own, environment)] * count
        # A worker sees only its own GPU. While one of its threads waits for that, the other decodes.
        visible = os.environ["CUDA_VISIBLE_DEVICES"].split(",") if "CUDA_VISIBLE_DEVICES" in os.environ else None
        own = dataclasses.replace(own, threads=max(own.threads, 2))
        environment["CUPY_GPU_MEMORY_LIMIT"] = f"{_GPU_PERCENT / -(-count // len(gpus)):.1f}%"
        cards = (gpus[index % len(gpus)] for index in range(count))
        return [
            Seat(own, environment | {"CUDA_VISIBLE_DEVICES": visible[card] if visible else str(card)}) for card in cards
        ]

    def _gpus(self, backend: str | None) -> list[int]:
        chosen: Any = startup.resolve(backend)
        if not chosen.on_device:
            if self.devices is not None:
                raise ValueError(f"device names GPUs, and the {chosen.name} backend uses none; leave it out")
            return []
        every = list(range(chosen.cupy.cuda.runtime.getDeviceCount()))
        named: Any = self.devices
        if missing := set(named or ()) - set(every):
            raise ValueError(f"there is no GPU {min(missing)}; those here are numbered from 0 to {len(every) - 1}")
        gpus = named or every
        return gpus[self.share.seat % len(gpus) :: self.share.neighbours]
