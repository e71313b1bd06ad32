"""A sandbox without namespaces: the job works in a copy of its folder, and Landlock denies writes elsewhere."""

import contextlib
import os
import re
import shutil
import struct
from pathlib import Path

from whyoom.base.errors import WhyoomError
from whyoom.trial.sandbox import kernel, mirror, seccomp
from whyoom.trial.sandbox.base import ACCELERATORS, DEVICES, SHM, Sandbox, files_under
from whyoom.trial.sandbox.gatekeeper import Gatekeeper

_NO_NEW_PRIVILEGES = 38
_ASK_VERSION, _BENEATH = 1, 1
_WRITE_FILE, _REMOVE_AND_MAKE, _REFER, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_REFER_SINCE, _TRUNCATE_SINCE = 2, 3

_CACHES = ("TMPDIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "PYTORCH_KERNEL_CACHE_PATH", "MPLCONFIGDIR")
# What libraries keep in /dev/shm while they run, under names that no other job would come upon.
_OF_A_LIBRARY = re.compile(
    r"(?:whyoom-|torch_\d|psm_|pym-|sem\.mp-|sem\.loky-|nccl-|cuda\.shm\.|__KMP_REGISTERED_LIB_|pulse-shm-).*"
)


class Copy(Sandbox):
    def __init__(self, command: list[str], writable: list[Path], online: bool, scratch: Path) -> None:
        super().__init__(command, writable, online, scratch)
        self._root = self.copied_to = scratch / "root"
        self._copied: dict[Path, int] = {}  # when each file of the copy was made

    def prepare(self) -> None:
        mirror.mirror(self.folder, self._root)
        self._copied = {file: file.stat().st_ctime_ns for file in files_under(self._root)}
        self.gatekeeper = Gatekeeper(guards_the_network=not self.online)
        (self.scratch / "tmp").mkdir()
        into_folder = re.compile(rf"(^|=)({re.escape(str(self.folder))})(?=/|$)")
        moved = [into_folder.sub(lambda found: f"{found[1]}{self._root}{found[2]}", each) for each in self.command[1:]]
        self.command = [self.command[0], *moved]

    def substitute(self, file: Path, content: bytes) -> None:
        copy = mirror.inside(self._root, file)
        if not file.is_relative_to(self.folder) or copy.parent.resolve() != copy.parent:  # a link leads to the real one
            raise WhyoomError(f"the sandbox's copy of the working folder does not include {file}")
        copy.unlink(missing_ok=True)
        copy.write_bytes(content)
        shutil.copymode(file, copy)
        self._copied[copy] = copy.stat().st_ctime_ns

    def written(self) -> dict[Path, Path]:
        changed = [file for file in files_under(self._root) if file.stat().st_ctime_ns != self._copied.get(file)]
        written = {"/" / file.relative_to(self._root): file for file in changed}
        return written | self._temporary_files()

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        caches = dict.fromkeys(_CACHES, str(self.scratch / "tmp"))
        return {**super().environment(variables), **caches, "PWD": str(mirror.inside(self._root, self.folder))}

    def confine(self) -> int:
        os.chdir(mirror.inside(self._root, self.folder))
        return self._restrict()

    def rehearse(self) -> None:
        """Loader workers need /dev/shm, and Landlock cannot tell their new files from the user's old ones."""
        at_risk = [path for path in (self.folder, *self.named_paths()) if path.is_relative_to(SHM)]
        for path in SHM.glob("*"):
            if os.access(path, os.W_OK) and not _OF_A_LIBRARY.fullmatch(path.name):
                at_risk.append(path)
        if at_risk:
            raise OSError(0, f"it cannot protect {at_risk[0]}")
        self._restrict()

    def _restrict(self) -> int:
        version = kernel.call("syscall", kernel.LANDLOCK_CREATE_RULESET, None, 0, _ASK_VERSION)
        on_files = _WRITE_FILE | (_TRUNCATE if version >= _TRUNCATE_SINCE else 0)
        everything = on_files | _REMOVE_AND_MAKE | (_REFER if version >= _REFER_SINCE else 0)
        rules = kernel.call("syscall", kernel.LANDLOCK_CREATE_RULESET, struct.pack("Q", everything), 8, 0)
        allowed = [(path, everything) for path in (self.scratch, SHM, *self.writable)]
        patterns = (*DEVICES, *ACCELERATORS) if self.has_real_gpus else DEVICES
        allowed += [(device, on_files) for pattern in patterns for device in Path("/dev").glob(pattern)]
        # NVIDIA's driver names its threads there. The rest of /proc is the kernel's settings, and other processes'.
        allowed.append((Path("/proc" if self.has_real_gpus else "/proc/self"), on_files))
        for path, rights in allowed:
            with contextlib.suppress(FileNotFoundError):
                rule = struct.pack("=Qi", rights, os.open(path, os.O_PATH))
                kernel.call("syscall", kernel.LANDLOCK_ADD_RULE, rules, _BENEATH, rule, 0)
        kernel.call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        kernel.call("syscall", kernel.LANDLOCK_RESTRICT_SELF, rules, 0)
        return seccomp.install(
            deny_metadata=True,
            deny_truncate=version < _TRUNCATE_SINCE,
            deny_other_networks=not self.online,
            deny_named_ipc=True,
        )
