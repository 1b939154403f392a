"""Run NumPy code on PyTorch tensors, so that the solvers' work on rows can go to a GPU."""

from __future__ import annotations

from collections.abc import Callable
from threading import Lock
from types import ModuleType
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from polytangle.base import Array, InputError

if TYPE_CHECKING:
    from torch import Tensor

_FIRST_USE = Lock()
RENAMED = {"repeat": "repeat_interleave", "power": "pow"}


def put(x: Array, device: str | None) -> Array:
    """Return `x` on a PyTorch device, or as it is for None. `np.asarray` brings results back."""
    if device is None:
        return x
    return cast(Array, OnDevice(_torch().tensor(np.ascontiguousarray(x), device=device)))


def block_factor(device: str | None) -> int:
    """By how much blocks and caches grow: a GPU needs large ones to be kept busy."""
    return 1 if device in (None, "cpu") else 32


def check_device(device: str | None) -> None:
    """Try the device out. Do so before any pool starts.

    PyTorch loads its CUDA linear algebra on first use, which is not safe in threads.
    """
    try:
        with _FIRST_USE:
            np.asarray(np.linalg.qr(put(np.eye(2), device) + 1, "r"))
    except (RuntimeError, AssertionError, TypeError, ModuleNotFoundError) as error:
        raise InputError(
            f"device={device!r} cannot compute in float64 here: {str(error).splitlines()[0]} "
            "Drop device, or install PyTorch for it (`pip install torch`)."
        ) from None


def _torch() -> ModuleType:
    import torch

    return torch


def _method(name: str) -> Callable[..., OnDevice | None]:
    return lambda self, *args: self._apply(getattr(self.tensor, name), args, {})


class OnDevice(NDArrayOperatorsMixin):
    """A tensor that NumPy's functions accept. Any NumPy operand is sent to its device first."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.shape, self.ndim = tensor, tuple(tensor.shape), tensor.ndim
        self.size, self.device = tensor.numel(), tensor.device.type

    __getitem__ = _method("__getitem__")
    __setitem__ = _method("__setitem__")
    reshape = _method("reshape")
    swapaxes = _method("swapaxes")
    clip = _method("clip")
    mean = _method("mean")

    @property
    def T(self) -> OnDevice:
        return OnDevice(self.tensor.T)

    def __len__(self) -> int:
        return self.shape[0]

    def __float__(self) -> float:
        return float(self.tensor)

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self.tensor.cpu().numpy()

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: object, **options: object
    ) -> OnDevice | None:
        return self.__array_function__(ufunc, (), tuple(map(self._operand, operands)), options)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: object,
        args: tuple[object, ...],
        options: dict[str, object],
    ) -> OnDevice | None:
        if function is np.empty:
            return OnDevice(self.tensor.new_empty(cast(tuple[int, ...], args[0])))
        if function is np.linalg.qr:
            return OnDevice(_torch().linalg.qr(self.tensor, "r").R)
        name = RENAMED.get(function.__name__, function.__name__)
        return self._apply(getattr(_torch(), name), args, options)

    def _operand(self, x: object) -> object:
        return self.tensor.new_tensor(x) if np.isscalar(x) else x

    def _apply(
        self,
        function: Callable[..., Tensor | None],
        args: tuple[object, ...],
        options: dict[str, object],
    ) -> OnDevice | None:
        result = function(*map(self._tensors, args), **options)
        return None if result is None else OnDevice(result)

    def _tensors(self, x: object) -> object:
        if isinstance(x, list | tuple):
            return type(x)(map(self._tensors, x))
        x = put(x, str(self.tensor.device)) if isinstance(x, np.ndarray) else x
        return x.tensor if isinstance(x, OnDevice) else x
