"""Moving between the caller's kind of array (NumPy, CuPy, PyTorch, JAX) and ours."""

from typing import Any

import numpy as np


def to_numpy(array: Any) -> np.ndarray:
    """Any supported array as a NumPy array on the host."""
    return np.asarray(array)
