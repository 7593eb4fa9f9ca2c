"""Where a stack's arrays live: in numpy on a CPU, in torch on any other device.

The engine is written once, in the operations that the two libraries share. A CPU uses numpy because a
call costs a third of torch's and its batched product treats each trial alike, whatever the stack. The
few operations that they spell differently are the methods here.
"""

import time
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # np.ndarray or torch.Tensor


class Backend:
    """numpy. Any name that is not defined here, such as `exp` or `where`, is the library's own."""

    library: ModuleType = np
    clock = staticmethod(time.perf_counter)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.library, name)
        setattr(self, name, value)
        return value

    @cached_property
    def torch(self) -> Any:
        # Seconds to import, so only a process that trains a network pays.
        import torch

        return torch

    def put(self, values: np.ndarray) -> Array:
        return values

    def host(self, array: Array) -> np.ndarray:
        return array

    def tensor(self, array: Array) -> Any:
        """A torch view of the same memory, for the kernels that numpy lacks."""
        return self.torch.from_numpy(array)

    def zeros(self, *shape: int, dtype: str = "float32") -> Array:
        return np.zeros(shape, dtype)

    def arange(self, stop: int) -> Array:
        return self.put(np.arange(stop))

    def cast(self, array: Array, dtype: str) -> Array:
        return array.astype(dtype)

    def rows(self, table: Array, index: Array, out: Array | None = None) -> Array:
        """`table[index]`, for indices known to be in range."""
        return table.take(index, axis=0, out=out, mode="clip")

    def sorted(self, array: Array) -> Array:
        return np.sort(array)

    def tie_keys(self, uniform: np.ndarray) -> Array:
        """Uniform draws, in the form that `argmax` takes."""
        keys = np.empty(uniform.shape, np.complex128)
        keys.imag = uniform
        return keys

    def argmax(self, scores: Array, keys: Array) -> Array:
        """The best column of each row, with ties going to the larger key."""
        keys.real = scores  # numpy orders complex numbers by real part, then by imaginary part
        return keys.argmax(1)

    def inverse_root(self, matrices: Array) -> Array:
        """L⁻¹ for each A = LLᵀ; NaN where A is not positive definite, so that only its own trial fails."""
        from scipy.linalg import lapack

        roots = np.empty_like(matrices)
        for index in np.ndindex(matrices.shape[:-2]):
            lower, failed = lapack.dpotrf(matrices[index], lower=True)
            roots[index] = np.nan if failed else lapack.dtrtri(lower, lower=True)[0]
        return roots


class TorchBackend(Backend):
    def __init__(self, device: str) -> None:
        self.library = self.torch
        self.device = self.torch.device(device)

    def clock(self) -> float:
        if self.device.type == "cuda":
            self.torch.cuda.synchronize(self.device)
        return time.perf_counter()

    def put(self, values: np.ndarray) -> Array:
        return self.torch.from_numpy(np.array(values, order="C")).to(self.device)

    def host(self, array: Array) -> np.ndarray:
        return array.cpu().numpy()

    def tensor(self, array: Array) -> Any:
        return array

    def zeros(self, *shape: int, dtype: str = "float32") -> Array:
        return self.torch.zeros(shape, dtype=getattr(self.torch, dtype), device=self.device)

    def cast(self, array: Array, dtype: str) -> Array:
        return array.to(getattr(self.torch, dtype), copy=True)

    def rows(self, table: Array, index: Array, out: Array | None = None) -> Array:
        return table[index] if out is None else out.copy_(table[index])

    def sorted(self, array: Array) -> Array:
        return array.sort().values

    def tie_keys(self, uniform: np.ndarray) -> Array:
        return self.put(uniform)

    def argmax(self, scores: Array, keys: Array) -> Array:
        return self.torch.where(scores == scores.amax(1, keepdim=True), keys, -1.0).argmax(1)

    def inverse_root(self, matrices: Array) -> Array:
        lower, failed = self.torch.linalg.cholesky_ex(matrices)
        roots = self.torch.linalg.solve_triangular(lower, self.put(np.eye(lower.shape[-1])), upper=False)
        return self.torch.where(failed[..., None, None] > 0, np.nan, roots)


def backend_for(device: str) -> Backend:
    return Backend() if device == "cpu" else TorchBackend(device)
