"""The memory cgroup that the job inherits: its tightest limit, and how often the kernel has killed in it."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from whyoom.observe.supervisor import procfs

_NO_LIMIT = 1 << 62  # version 1 spells "none" as nearly 2**63


@dataclass(frozen=True)
class Cgroup:
    folders: tuple[Path, ...]  # its own, then each ancestor that is visible; none without cgroups
    version: int

    def limit(self) -> int | None:
        name = "memory.max" if self.version == 2 else "memory.limit_in_bytes"
        limits = [int(text) for folder in self.folders if (text := _text(folder / name).strip()).isdigit()]
        if self.version == 1 and self.folders:  # covers ancestors that a container cannot see
            limits += map(
                int, re.findall(r"^hierarchical_memory_limit (\d+)", _text(self.folders[0] / "memory.stat"), re.M)
            )
        return min((limit for limit in limits if limit < _NO_LIMIT), default=None)

    def kills(self) -> int | None:
        """In version 2 a group without the memory controller is counted in its nearest ancestor that has it."""
        name = "memory.events" if self.version == 2 else "memory.oom_control"
        for folder in self.folders:
            if found := re.search(r"^oom_kill (\d+)", _text(folder / name), re.M):
                return int(found[1])
            if not folder.exists():  # it went with its container or job step, and an ancestor's count is another
                break
        return None


def find(proc: Path = Path("/proc/self")) -> Cgroup:
    groups = {}
    for line in _text(proc / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if "memory" in controllers.split(",") or not controllers:
            groups[1 if controllers else 2] = PurePosixPath(path)
    if not groups:
        return Cgroup((), 2)
    version = min(groups)  # on a hybrid system, the memory controller is in version 1 if it is named at all
    # Our own mounts, whoever is asked about: a container's mount point means another folder out here.
    for mount in procfs.mounts(proc.with_name("self")):
        is_of_memory = mount.kind == "cgroup2" if version == 2 else mount.kind == "cgroup" and "memory" in mount.options
        if is_of_memory and groups[version].is_relative_to(mount.root):
            inside = groups[version].relative_to(mount.root)
            if ".." not in inside.parts:  # or it lies outside our cgroup namespace
                return Cgroup(tuple(Path(mount.point, folder) for folder in (inside, *inside.parents)), version)
    return Cgroup((), version)


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:
        return ""
