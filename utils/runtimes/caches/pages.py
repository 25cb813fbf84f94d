"""Giving memory back to the system: a mapped weights file's, outgrown buffers', and that of unused kernels."""

import ctypes
import math
import mmap
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...decoding.model import Array

LARGE_BYTES = 4 << 20  # below this, reusing the heap's pages is quicker than taking fresh ones
# Each new shape of a pass compiles kernels, about 4 MB of them, and two caches keep them by the thousand. These limits
# leave room for the widths that rounds use. oneDNN reads its own from the environment, when it first compiles.
FEW_KERNELS = {"CPU_RUNTIME_CACHE_CAPACITY": 200}
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "100")


def with_few_kernels(device: str, properties: Mapping[str, Any]) -> dict[str, Any]:
    """The reader's own limit takes the place of ours, and other devices do not know the property."""
    return {**FEW_KERNELS, **properties} if device == "CPU" else dict(properties)


def zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """A large array gets pages of its own, which the system takes back as soon as it is dropped.

    On the heap, the hole that an outgrown array leaves is too small for the next, and a long text leaves a gigabyte.
    """
    size = np.dtype(dtype).itemsize * math.prod(shape)
    if size < LARGE_BYTES:
        return np.zeros(shape, dtype)
    pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    if sys.platform == "linux":
        with suppress(OSError):  # a kernel may be built without huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype).reshape(shape)


def resized(array: Array, axis: int, live: int, size: int) -> Array:
    """A new array of this `size` along the axis, which begins with the first `live` entries."""
    new = zeros((*array.shape[:axis], size, *array.shape[axis + 1 :]), array.dtype)
    part = (slice(None),) * axis + (slice(live),)
    new[part] = array[part]
    return new


def release_heap() -> None:
    """As a text grows, each pass outgrows the buffers of the last. glibc keeps them, a gigabyte by 2,000 tokens."""
    if sys.platform == "linux":  # OpenVINO's builds for Linux all need glibc
        ctypes.CDLL(None).malloc_trim(0)


def release_pages(file: Path) -> None:
    """OpenVINO maps a weights file, copies it into its kernels' own layout, and leaves both in memory.

    Linux lets us drop the file's pages. The mapping stays valid: a page that is needed again is read again.
    """
    if sys.platform == "linux" and (maps := Path("/proc/self/maps")).exists():
        for line in maps.read_bytes().splitlines():
            span, access, *_, name = line.split(maxsplit=5)
            if name == os.fsencode(file.resolve()) and b"w" not in access:
                start, end = (int(address, 16) for address in span.split(b"-"))
                ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)
