"""What the job runs with: the interpreter, the packages that it has imported, and its memory settings.

Nothing is imported and none of a package's code runs. A version is the `__version__` in a package's namespace, or else
the one in the name of the `.dist-info` folder beside it.
"""

from __future__ import annotations

import os
import sys

from ...record.settings import settings_in
from .objects import MODULE, is_a, namespace_of_class

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .context import Context

_LONGEST_VERSION = 64
_STANDARD = os.path.dirname(os.__file__) + os.sep
_INSTALLED = ("site-packages", "dist-packages")
_namespace = namespace_of_class(MODULE)["__dict__"].__get__  # a lazy module would load itself at any attribute


class Inventory:
    def __init__(self, context: Context) -> None:
        self._context, self._environment = context, os.environ
        self._modules, self._settings = 0, ""
        self._told: set[str] = set()
        self._distributions: dict[str, dict[str, str]] = {}  # by folder

    def update(self) -> None:
        """Writes what is new. It is called at each look, since a job that is killed has no last word."""
        packages = self._new_packages() if len(sys.modules) != self._modules else {}
        settings = settings_in(self._environment)
        if packages or repr(settings) != self._settings:
            self._settings = repr(settings)
            python = sys.version.split()[0]
            self._context.write({"type": "setup", "python": python, "packages": packages, "settings": settings}, "head")

    def _new_packages(self) -> dict[str, str]:
        modules, found = sys.modules.copy(), {}
        self._modules = len(modules)
        for name, module in modules.items():
            is_public = type(name) is str and "." not in name and not name.startswith("_")
            if is_public and name not in self._told and is_a(module, MODULE):
                version = self._version(name, _namespace(module) or {})
                if version[:1].isdigit() and len(version) <= _LONGEST_VERSION:
                    found[name] = version
        self._told.update(found)
        return found

    def _version(self, name: str, namespace: dict[str, object]) -> str:
        file, version = namespace.get("__file__"), namespace.get("__version__")
        if type(file) is not str:
            return ""
        folder = os.path.dirname(file)
        folder = os.path.dirname(folder) if "__path__" in namespace else folder
        is_installed = folder.endswith(_INSTALLED)
        if is_a(version, str) and (is_installed or not file.startswith(_STANDARD)):
            return str.__str__(version)
        return self._installed_in(folder).get(name.lower(), "") if is_installed else ""

    def _installed_in(self, folder: str) -> dict[str, str]:
        if folder not in self._distributions:
            try:
                entries = sorted(os.listdir(folder))
            except (OSError, ValueError):
                entries = []
            stems = [entry.rpartition(".")[0].partition("-") for entry in entries if entry.endswith(".dist-info")]
            self._distributions[folder] = {name.lower(): version for name, _, version in stems}
        return self._distributions[folder]
