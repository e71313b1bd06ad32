"""Which source files are a library's, and which the user's. The probe imports this, so it imports nothing."""

from __future__ import annotations

OF_THE_PROBE = "/whyoom/observe/probe/"  # a plan's levers are on the job's stack, wherever whyoom is
_INSTALLED = (
    *("/site-packages/", "/dist-packages/", "/lib/python2", "/lib/python3", "/lib64/python3", "/torchinductor_"),
    *("/.julia/packages/", "/share/julia/"),
    OF_THE_PROBE,
)
GENERATED = "<string>"  # such as a dataclass's methods; but under `python -c`, the user's own
_TYPED_IN = (GENERATED, "<stdin>", "<ipython-input")

# What follows the package's folder, in a framework that was built from source.
_FROM_SOURCE = {
    "/torch/": ("nn/", "optim/", "autograd/", "utils/", "cuda/", "amp/", "distributed/", "multiprocessing/", "_"),
    "/jax/": ("_src/",),
}
_FROM_SOURCE["/torch/"] += ("fx/", "jit/", "functional.py", "serialization.py", "storage.py", "tensor.py")
_OF_THE_STANDARD_LIBRARY = ("multiprocessing/", "concurrent/", "runpy.py", "threading.py")


def is_users(file: str, libraries: tuple[str, ...] = ()) -> bool:
    """Whether a source file is the user's to change. `libraries` are further folders that are not."""
    if file.startswith("<"):
        return file.startswith(_TYPED_IN) and not file.startswith(libraries)
    return bool(file) and not file.startswith(libraries) and not any(part in file for part in _INSTALLED)


def guess_library(file: str) -> str | None:
    """The library folder that a path from another machine seems to be in. In a run, the probe knows them."""
    path = "/" + file.lower()
    for package, insides in _FROM_SOURCE.items():
        before, found, inside = path.rpartition(package)
        if found and inside.startswith(insides):
            return file[: len(before + found) - 1]
    before, found, inside = path.rpartition("/lib/")  # the standard library, on Windows
    parent, _, name = before.rpartition("/")
    is_a_python = name.startswith(("python", "cpython-")) or name.rstrip("0123456789").endswith(("conda", "forge"))
    if found and (is_a_python or parent.endswith("/envs") or inside.startswith(_OF_THE_STANDARD_LIBRARY)):
        return file[: len(before + found) - 1]
    return None
