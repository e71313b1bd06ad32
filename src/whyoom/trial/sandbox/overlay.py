"""A sandbox of namespaces: every file system is read-only, and overlays take the job's writes.

Read-only comes first and covers everything, so a folder that gets no overlay refuses a write and loses nothing.
"""

import contextlib
import os
import shutil
import struct
import tempfile
from pathlib import Path

from whyoom.trial.sandbox import folders, kernel, loopback, seccomp
from whyoom.trial.sandbox.addresses import NAME_SERVICES
from whyoom.trial.sandbox.base import SHM, Sandbox, files_under
from whyoom.trial.sandbox.gatekeeper import Gatekeeper

_NEW_MOUNTS, _NEW_IPC, _NEW_USERS, _NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x40000000
_BIND, _RECURSIVE, _PRIVATE = 0x1000, 0x4000, 0x40000
_HERE, _WITH_SUBMOUNTS, _READ_ONLY = -100, 0x8000, 1
_KERNELS_SETTINGS = (Path("/proc/sys"), Path("/proc/sysrq-trigger"), Path("/proc/irq"))
_COVERED = "covers"  # a link beside each overlay's changes, to the folder that it covers


class Overlay(Sandbox):
    shm_scratch: Path | None = None  # in /dev/shm, so that its size and its use stay real

    def __init__(self, command: list[str], writable: list[Path], online: bool, scratch: Path) -> None:
        super().__init__(command, writable, online, scratch)
        self._substitutes: dict[Path, Path] = {}

    def substitute(self, file: Path, content: bytes) -> None:
        stand_in = self._substitutes[file] = self.scratch / f"substitute-{len(self._substitutes)}"
        stand_in.write_bytes(content)
        shutil.copymode(file, stand_in)

    def prepare(self) -> None:
        self.gatekeeper = Gatekeeper(guards_the_network=False)  # without --online, it has a network of its own
        if not self.online and loopback.HOSTS.is_file():
            self.substitute(loopback.HOSTS.resolve(), loopback.hosts())

    def written(self) -> dict[Path, Path]:
        written: dict[Path, Path] = {}
        for scratch in filter(None, (self.scratch, self.shm_scratch)):
            for link in scratch.glob(f"*/{_COVERED}"):
                upper = link.with_name("upper")
                written |= {link.readlink() / file.relative_to(upper): file for file in files_under(upper)}
        return written | self._temporary_files()

    def confine(self) -> int:
        addresses = [] if self.online else loopback.real_addresses()
        privileged = _unshare(_NEW_MOUNTS | _NEW_IPC | (0 if self.online else _NEW_NETWORK))
        _mount(None, "/", None, _RECURSIVE | _PRIVATE)
        hidden = [*folders.uncovered_pipes(), *folders.other_devices(self.has_real_gpus)]
        self._cover_folders(privileged)
        for file, stand_in in self._substitutes.items():
            _mount(stand_in, file, None, _BIND)
        for file in hidden:
            with contextlib.suppress(FileNotFoundError):
                _mount(os.devnull, file, None, _BIND)
        if not self.online:
            loopback.start(addresses)
        os.chdir(self.folder)  # the old working folder is the real one
        return seccomp.install()

    def _cover_folders(self, privileged: bool) -> None:
        anchors = [self.folder, Path.home().resolve(), Path(tempfile.gettempdir()).resolve(), *self.named_paths()]
        roots = folders.to_cover(anchors, privileged)
        kept = [self.scratch, *filter(None, [self.shm_scratch]), *self.writable]
        services = [Path(folder) for folder in NAME_SERVICES if os.path.isdir(folder)]  # an overlay hides sockets
        for path in (*kept, *filter(os.path.exists, _KERNELS_SETTINGS)):
            _mount(path, path, None, _BIND if path in kept else _BIND | _RECURSIVE)
        _set_read_only(Path("/"), True)
        for folder in (*kept, Path("/proc")):
            _set_read_only(folder, False)
        # Each overlay hides what is beneath it, so all is reached through descriptors from here on.
        real = {folder: _held(folder) for folder in (*roots, *kept, *services, SHM) if os.path.isdir(folder)}
        for number, root in enumerate(roots):
            with contextlib.suppress(OSError, KeyError):
                _cover(root, real[root], f"{real[self.scratch]}/{os.getpid()}-{number}", privileged)
        self._cover_shm(real, privileged)
        for folder in (self.scratch, *self.writable, *services):
            _mount(real[folder], folder, None, _BIND | _RECURSIVE if folder in services else _BIND)

    def _cover_shm(self, real: dict[Path, str], privileged: bool) -> None:
        if self.shm_scratch:
            try:
                _cover(SHM, real[SHM], f"{real[self.shm_scratch]}/{os.getpid()}", privileged)
            except OSError:
                _mount(real[self.shm_scratch], SHM, None, _BIND)

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        variables = super().environment(variables)
        if Path(tempfile.gettempdir()).resolve() in folders.holding_a_mount():
            (self.scratch / "tmp").mkdir()
            variables["TMPDIR"] = str(self.scratch / "tmp")
        if not self.online:
            variables |= {name: "lo" for name in loopback.INTERFACE_VARIABLES if name in variables}
        return variables

    def rehearse(self) -> None:
        was_writable = os.access(self.folder, os.W_OK)
        self.confine()
        try:
            if was_writable:
                tempfile.TemporaryFile(dir=self.folder).close()
        except OSError:
            raise OSError(0, f"no overlay can cover {self.folder}") from None


def _unshare(namespaces: int) -> bool:
    """Returns whether it could do without a user namespace."""
    with contextlib.suppress(PermissionError):
        kernel.call("unshare", namespaces)
        return True
    user, group = os.geteuid(), os.getegid()
    kernel.call("unshare", namespaces | _NEW_USERS)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        Path("/proc/self", name).write_text(text)
    return False


def _mount(source: kernel.Argument, target: kernel.Argument, kind: str | None, flags: int, data: str = "") -> None:
    kernel.call("mount", source, target, kind, flags, data or None)


def _set_read_only(folder: Path, wanted: bool) -> None:
    to_set, to_clear, reach = (_READ_ONLY, 0, _WITH_SUBMOUNTS) if wanted else (0, _READ_ONLY, 0)
    change = struct.pack("4Q", to_set, to_clear, 0, 0)
    kernel.call("syscall", kernel.MOUNT_SETATTR, _HERE, folder, reach, change, len(change))


def _held(folder: Path) -> str:
    return f"/proc/self/fd/{os.open(folder, os.O_PATH)}"


def _cover(root: Path, real: str, layers: str, privileged: bool) -> None:
    os.makedirs(f"{layers}/work")
    os.mkdir(f"{layers}/upper")
    os.symlink(root, f"{layers}/{_COVERED}")
    os.chmod(f"{layers}/upper", os.stat(real).st_mode | 0o700)
    options = f"lowerdir={real},upperdir={layers}/upper,workdir={layers}/work"
    try:
        _mount("overlay", root, "overlay", 0, f"{options},{'redirect_dir=on' if privileged else 'userxattr'}")
    except OSError:  # root in someone else's user namespace has only an ordinary user's overlays
        _mount("overlay", root, "overlay", 0, f"{options},userxattr")
