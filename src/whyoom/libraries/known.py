"""Every library, and what a frame or a name says of them. One of which little is known has no module yet."""

import re
from collections.abc import Iterator

from whyoom.libraries.library import Activity, Buffer, Library
from whyoom.libraries.lightning import LIGHTNING
from whyoom.libraries.paths import guess_library, is_users
from whyoom.libraries.tensorflow import KERAS, TENSORFLOW
from whyoom.libraries.torch import PYTORCH, TORCHMETRICS
from whyoom.libraries.transformers import TRANSFORMERS

JAX = Library(
    "JAX",
    "jax",
    cues=("jaxlib", "importjax", "/jax/", "jax.numpy", "xlaruntimeerror", "jax==", "xla_python_client"),
    binaries=("/jax_plugins/", "/jaxlib/"),
    no_preallocation="XLA_PYTHON_CLIENT_PREALLOCATE=false",
    share_variable="XLA_PYTHON_CLIENT_MEM_FRACTION",
    preallocates=(0.74, 0.96),  # today's share, and that before 0.4
)
CUPY = Library(
    "CuPy",
    "cupy",
    binaries=("/cupy_backends/", "/cupy/"),
    pool_limit="`CUPY_GPU_MEMORY_LIMIT`, or the pool's `set_limit`",
    empty_pool="cupy.get_default_memory_pool().free_all_blocks()",
)
LIBRARIES = (
    *(PYTORCH, TRANSFORMERS, TORCHMETRICS, LIGHTNING, JAX, TENSORFLOW, KERAS),
    Library("NumPy", loads_files_in=("numpy/lib/format.py", "numpy/lib/_format_impl.py", "joblib/", "/pickle.py")),
    Library("Stable-Baselines3", buffer=Buffer("stable_baselines3/common/buffers.py", "buffer_size", 2)),
    CUPY,
    Library("CUDA.jl", pool_limit="`JULIA_CUDA_HARD_MEMORY_LIMIT`", suspect="uncollected-garbage"),
    Library("Julia", cues=("julia", "cuda.jl", "flux.jl"), collect="GC.gc(false)", suspect="uncollected-garbage"),
    Library(
        "R", cues=("rscript", "sessioninfo()", "/exec/r"), collect="gc(full = FALSE)", suspect="uncollected-garbage"
    ),
    Library("MXNet", "mxnet", cues=("mxnet",), binaries=("/libmxnet",), is_asynchronous=True, suspect="run-ahead"),
    Library("Theano", cues=("theano", "aesara", "pytensor", "pygpu"), binaries=("/libgpuarray",)),
    Library("ONNX Runtime", binaries=("/libonnxruntime",)),
    Library("TensorRT", binaries=("/libnvinfer",)),
    Library("Faiss", binaries=("/faiss/", "/libfaiss")),
    Library("DALI", binaries=("/libdali",)),
)
BY_NAME = {library.name: library for library in LIBRARIES}
BY_PACKAGE = {library.package: library for library in LIBRARIES if library.package}

# No library's, but what people call such functions.
_EVALUATION = r":(\w+\.)?_?(run_)?(eval|valid|val\b|val_|test\b|test_(step|epoch|loop|model)|predict|infer)"
_MOST_FOLDERS = 4  # of a library's path; those above it, like the user's own, may be called anything


def owner_of_binary(file: str) -> Library | None:
    return next((library for library in LIBRARIES if any(part in file for part in library.binaries)), None)


def activities_of(file: str, function: str, source: str = "") -> Iterator[Activity]:
    """What one frame of a traceback or a snapshot shows, the most specific first."""
    is_a_librarys = guess_library(file) or not is_users(file)
    name = "/".join(file.split("/")[-_MOST_FOLDERS if is_a_librarys else -1 :])
    text = f"/{name}:{function} {source}"
    for library in LIBRARIES:
        yield from (activity for activity, pattern in library.frames.items() if re.search(pattern, text))
    if re.search(_EVALUATION, text):
        yield "evaluation"
