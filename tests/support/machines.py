"""Machines without a compiler, made of what `make test-install` sets up."""

import platform
import shutil
import sys
from pathlib import Path

from bench import ROOT, require

SET_UP = Path(sys.prefix)
TOOLS, INSTALLERS = SET_UP / "tools" / "bin", SET_UP / "packaging" / "bin"
OLD_GLIBC = SET_UP / "toolchain" / f"{platform.machine()}-conda-linux-gnu" / "sysroot"


def python(version):
    """It has NumPy, and not whyoom."""
    return SET_UP / f"python-{version}" / "bin" / "python"


def built(pattern):
    (file,) = (ROOT / "dist").glob(pattern)
    return file


class Machine:
    """This one, with only a shell, coreutils and git on the PATH. What is installed goes into the bench."""

    def __init__(self, bench):
        self.bench, self.home, self.prefix = bench, bench.folder / "home", []
        programs = self.home / "bin"
        programs.mkdir(parents=True)
        for name in ("git", "sed"):  # some of git is scripts
            (programs / name).symlink_to(shutil.which(name))
        for name in ("CC", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
            bench.environment.pop(name, None)
        bench.environment["PATH"] = f"{programs}:{TOOLS}"
        bench.environment |= {"PIPX_HOME": str(self.home / "pipx"), "PIPX_BIN_DIR": str(programs)}
        bench.environment |= {"PIPX_MAN_DIR": str(self.home / "man"), "PIPX_DEFAULT_BACKEND": "pip"}
        bench.environment |= {"UV_TOOL_DIR": str(self.home / "uv"), "UV_TOOL_BIN_DIR": str(programs)}
        assert not any(shutil.which(name, path=bench.environment["PATH"]) for name in ("cc", "gcc", "clang", "rustc"))

    def take_glibc_2_17(self):
        """From now on no other C library is in sight."""
        self.prefix = [TOOLS / "bwrap", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for folder in ("/etc", "/run", "/sys", SET_UP, ROOT / "dist"):
            self.prefix += ["--ro-bind", folder, folder]
        for folder in ("/lib", "/lib64"):
            self.prefix += ["--ro-bind", OLD_GLIBC / "lib64", folder]
        self.prefix += ["--ro-bind", "/dev/null", "/etc/ld.so.cache", "--symlink", TOOLS / "bash", "/bin/sh"]
        self.prefix += ["--ro-bind", TOOLS.parent / "lib/libgcc_s.so.1", "/usr/lib64/libgcc_s.so.1"]  # for uv
        self.prefix += ["--bind", self.bench.folder, self.bench.folder, "--"]
        require(self.run("true").status == 0, "user namespaces")

    def run(self, *command):
        return self.bench.bare(*self.prefix, *command)

    def output(self, *command):
        result = self.run(*command)
        assert result.status == 0, result.stdout + result.stderr
        return result.stdout

    def install(self, installer, source, version="3.12", *options):
        """Puts `whyoom` on the PATH. With pip, its environment's `python` is `self.home / "venv/bin/python"`."""
        if installer == "pip":
            self.output(python(version), "-m", "venv", self.home / "venv")
            (self.home / "bin/whyoom").unlink(missing_ok=True)
            self.output(self.home / "venv/bin/pip", "install", *options, source)
            (self.home / "bin/whyoom").symlink_to(self.home / "venv/bin/whyoom")
        else:
            verb = ["tool", "install"] if installer == "uv" else ["install"]
            self.output(INSTALLERS / installer, *verb, "--python", python(version), *options, source)
