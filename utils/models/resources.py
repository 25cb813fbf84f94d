"""Refuse before the download what cannot fit after it."""

import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from ..errors import DraftlabError
from ..progress import say


def memory_limit() -> int:
    """Physical memory, or the container's share of it."""
    limit = int(psutil.virtual_memory().total)
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limit = min(limit, int(Path(path).read_text()))
    return limit


def check_memory(needed: float, what: str) -> None:
    if needed > (limit := memory_limit()):
        raise DraftlabError(
            f"{what} needs about {needed / 1e9:.1f} GB of memory and this machine has {limit / 1e9:.1f} GB. "
            "Choose a smaller pair, such as gpt2 or tiny."
        )
    if needed > (free := psutil.virtual_memory().available):
        say(f"{what} needs about {needed / 1e9:.1f} GB of memory and {free / 1e9:.1f} GB is free. Stop other kernels.")


def check_disk(needs: list[tuple[Path, float]], what: str) -> None:
    """`needs` is the bytes to be written under each folder; those on one disk add up."""
    disks: dict[int, tuple[Path, float]] = {}
    for folder, size in needs:
        existing = next(path for path in (folder, *folder.parents) if path.exists())
        disk = existing.stat().st_dev
        disks[disk] = existing, size + disks.get(disk, (existing, 0))[1]
    for folder, size in disks.values():
        if size > (free := shutil.disk_usage(folder).free):
            raise DraftlabError(
                f"{what} needs about {size / 1e9:.1f} GB of disk under {folder} and {free / 1e9:.1f} GB is free. "
                "Free some space, or point DRAFTLAB_HOME and HF_HOME at a larger disk."
            )
