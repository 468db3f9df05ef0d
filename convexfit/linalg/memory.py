"""How much memory this process can still have. In a container that may be far less than the machine has free."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ..errors import SolveError

UNCHECKED_BYTES = 80e6  # so much is taken to be free, which spares importing psutil
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 of Linux's control groups leaves blank: the limit, the usage, and the cache in that.
GROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def check_memory(needed: float, what: str, advice: str) -> None:
    """Refuse a step that needs more bytes than are free."""
    if needed > UNCHECKED_BYTES and needed > (free := free_memory()):
        raise SolveError(f"{what} needs {needed / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB are free. {advice}.")


def free_memory() -> int:
    import psutil

    return max(min([psutil.virtual_memory().available, *_room_in_groups()]), 0)


def _room_in_groups() -> Iterator[int]:
    """For the process's control group and each above it. A container sees its own group as the root."""
    try:
        lines = OWN_GROUPS.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controller, name = line.split(":", 2)
        if controller not in GROUP_FILES:
            continue
        group = PurePosixPath(name.lstrip("/"))
        for each in (group, *group.parents):
            with suppress(OSError, ValueError):  # the group is hidden, or its limit is "max"
                yield _room(GROUPS / controller / each, *GROUP_FILES[controller])


def _room(folder: Path, limit: str, usage: str, cache: str) -> int:
    """Cached files count as used, but the kernel gives them up on demand."""
    room = int((folder / limit).read_text()) - int((folder / usage).read_text())
    with suppress(OSError, KeyError):
        room += int(dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))[cache])
    return room
