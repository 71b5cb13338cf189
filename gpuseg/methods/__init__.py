"""The segmentation methods: short schedulers over a backend's operations."""

from gpuseg.methods.hmnn import HMNN
from gpuseg.methods.method import Method
from gpuseg.methods.objects.method import Objects
from gpuseg.methods.perceptual.method import Perceptual
from gpuseg.methods.pseg import PSEG
from gpuseg.methods.superpixels import Superpixels

__all__ = ["BY_NAME", "HMNN", "PSEG", "Method", "Objects", "Perceptual", "Superpixels", "resolve"]

BY_NAME: dict[str, Method] = {
    method.name: method for method in (Perceptual(), HMNN(), PSEG(), Superpixels(), Objects())
}


def resolve(method: str | Method) -> Method:
    if isinstance(method, str):
        if method in BY_NAME:
            return BY_NAME[method]
    elif isinstance(method, Method) and not isinstance(method, type):
        return method
    names = ", ".join(f'"{name}"' for name in BY_NAME)
    raise ValueError(f"method must be {names} or an object like gpuseg.HMNN(k=2), not {method!r}")
