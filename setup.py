"""Builds the native part. No library links to Python, so one build serves every interpreter."""

import os
import sys
from glob import glob

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

NATIVE = "src/whyoom/native"
# Without a compiler the rest still installs, and says what is missing. A wheel that is built for others must be whole.
IS_OPTIONAL = not os.environ.get("WHYOOM_REQUIRE_NATIVE")


def library(name: str, folder: str, *link_arguments: str) -> Extension:
    return Extension(
        name,
        sorted(glob(f"{NATIVE}/{folder}/*.c")),
        depends=sorted(glob(f"{NATIVE}/*/*.h")),
        libraries=["dl", "pthread"],
        extra_compile_args=["-O2", "-std=gnu11", "-fvisibility=hidden", "-fno-builtin-malloc", "-fno-builtin-free"],
        extra_link_args=list(link_arguments),
        optional=IS_OPTIONAL,
    )


class BuildPlainLibraries(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def get_libraries(self, ext: Extension) -> list[str]:
        return ext.libraries


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[
        library("whyoom.native.libwhyoom_tap", "tap"),
        library("whyoom.observe.probe.guest", "guest"),
        library("whyoom.native.libwhyoom_retry", "retry"),
        library("whyoom.native.libwhyoom_reads", "reads"),
        # Once a library of this name is loaded, the real driver never is.
        library("whyoom.native.libwhyoom_card", "card", "-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic"),
    ]
    if sys.platform == "linux" and sys.maxsize > 1 << 32
    else [],
    cmdclass={"build_ext": BuildPlainLibraries, "bdist_wheel": WheelForAnyPython},
)
