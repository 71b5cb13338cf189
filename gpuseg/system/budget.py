"""What a piece of work may use. One value is passed down from the public call to the kernels."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from gpuseg.system import memory
from gpuseg.system.caching import cached
from gpuseg.system.threads import thread_count

#: Work that runs side by side takes no more than this share of the memory, since its needs are only estimates.
SHARED_PART = 0.75


@dataclass(frozen=True)
class Budget:
    threads: int = field(default_factory=thread_count)
    #: The GPU for images that come from the host. None stands for the current one, or for none.
    device: int | None = None
    #: The most bytes to use, even if more are free.
    limit: int = sys.maxsize
    #: Tells how many bytes are free. By default they are those of the host.
    free_bytes: Callable[[], int] | None = None

    @cached
    def nbytes(self) -> int:
        """What one piece of work may take when it runs alone. The system is asked once, at the first use."""
        return min(self.limit, (self.free_bytes or memory.free_host_memory)())

    def has_room(self, nbytes: int) -> bool:
        """Whether pieces of work that need this much in all may run side by side."""
        return nbytes <= SHARED_PART * self.nbytes

    def threads_for(self, nbytes: int) -> int:
        """How many threads may work side by side, if each needs this much."""
        return max(min(self.threads, int(SHARED_PART * self.nbytes / max(nbytes, 1))), 1)

    def renewed(self) -> "Budget":
        """The same budget, which will ask the system again."""
        return replace(self)

    def shared_among(self, workers: int) -> "Budget":
        """What each of this many workers gets."""
        return replace(self, threads=max(self.threads // workers, 1), limit=int(SHARED_PART * self.nbytes / workers))
