"""Keeping `torch.compile` out of gpuseg's functions, whose NumPy it would otherwise try to trace."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def untraced(function: Function) -> Function:
    """PyTorch is never imported here. If its compiler has not been loaded, nothing can be tracing."""

    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        if "torch._dynamo" in sys.modules:
            return sys.modules["torch"].compiler.disable(function)(*arguments, **options)
        return function(*arguments, **options)

    return cast(Function, call)
