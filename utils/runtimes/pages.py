"""Giving back the memory that a mapped weights file holds."""

import ctypes
import mmap
import os
import sys
from pathlib import Path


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
