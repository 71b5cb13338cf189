"""The segmentation methods: short schedulers over a backend's operations."""

from gpuseg.methods.hmnn import HMNN
from gpuseg.methods.perceptual import Perceptual
from gpuseg.methods.pseg import PSEG

Method = Perceptual | HMNN | PSEG

__all__ = ["HMNN", "PSEG", "Method", "Perceptual", "resolve"]


def resolve(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    for kind in (Perceptual, HMNN, PSEG):
        if method == kind.name:
            return kind()
    raise ValueError(f'method must be "perceptual", "hmnn", "pseg" or an object like gpuseg.HMNN(k=2), not {method!r}')
