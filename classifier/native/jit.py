"""Compiling with numba, and the array types that compiled code passes around."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]
Offsets = NDArray[np.int64]
Hashes = NDArray[np.uint64]
Keys = NDArray[np.uint32]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Flags = NDArray[np.bool_]

# `array[at(index)]` spares a lookup numba's check for a negative index.
at = np.uint64

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: _Function) -> _Function:
    """Compile on first use and keep the result on disk. Other threads run during a call.

    There is no `fastmath`: replicas on different processors must learn the same weights.
    """
    return cast(_Function, _cached(numba.njit(_nrt=True, **_OPTIONS)(function)))


def kernel(function: _Function) -> _Function:
    """`compiled`, for a function that makes no arrays and so need not count references."""
    return cast(_Function, _cached(numba.njit(_nrt=False, **_OPTIONS)(function)))


def brief(function: _Function) -> _Function:
    """`compiled`, for a call that is over sooner than a thread gets the interpreter's lock back."""
    return cast(_Function, _cached(numba.njit(_nrt=True, **_OPTIONS | {"nogil": False})(function)))


def inlined(function: _Function) -> _Function:
    """Compile into each caller, for the small helpers of inner loops."""
    return cast(_Function, numba.njit(inline="always", error_model="numpy")(function))


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """numba's cache of compiled code. With its own, a full disk fails the call that compiled."""

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except OSError:
            with suppress(OSError):  # it may now point to code from an older source
                Path(self._cache_file._index_path).unlink()


def _cached(dispatcher: Any) -> Any:
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = _OptionalCache(dispatcher.py_func)
    return dispatcher
