"""The environment variables that bear on memory, which are the only ones ever recorded.

The probe imports this, so it imports nothing.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_PREFIXES = ("MALLOC_", "XLA_PYTHON_CLIENT_", "MXNET_GPU_MEM_POOL_", "MIMALLOC_", "TCMALLOC_")
_NAMES = frozenset(
    (
        *("GLIBC_TUNABLES", "PYTHONMALLOC", "ARROW_DEFAULT_MEMORY_POOL", "NUMPY_MADVISE_HUGEPAGE"),
        *("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "PYTORCH_NO_CUDA_MEMORY_CACHING"),
        *("CUDA_MODULE_LOADING", "CUBLAS_WORKSPACE_CONFIG", "CUBLASLT_WORKSPACE_SIZE", "NCCL_BUFFSIZE"),
        *("TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT", "ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"),
        *("XLA_FLAGS", "XLA_CLIENT_MEM_FRACTION", "JAX_PLATFORMS", "JAX_ENABLE_X64", "KERAS_BACKEND"),
        *("TF_FORCE_GPU_ALLOW_GROWTH", "TF_GPU_ALLOCATOR", "TF_CUDNN_WORKSPACE_LIMIT_IN_MB", "TF_ENABLE_ONEDNN_OPTS"),
        "TF_ONEDNN_USE_SYSTEM_ALLOCATOR",
        *("THEANO_FLAGS", "PYTENSOR_FLAGS", "MXNET_ENGINE_TYPE", "MXNET_BACKWARD_DO_MIRROR"),
        *("JULIA_HEAP_SIZE_HINT", "JULIA_CUDA_MEMORY_POOL", "JULIA_CUDA_HARD_MEMORY_LIMIT"),
        *("JULIA_CUDA_SOFT_MEMORY_LIMIT", "R_MAX_VSIZE", "R_GC_MEM_GROW"),
        *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS", "RAYON_NUM_THREADS"),
        *("TF_NUM_INTEROP_THREADS", "TF_NUM_INTRAOP_THREADS", "MXNET_CPU_WORKER_NTHREADS", "JULIA_NUM_THREADS"),
    )
)

_HIDDEN = "***"
_SECRET_SIGNS = ("token", "key", "auth", "pass", "secret", "credential", "://")
LEAST_SECRET = 8  # a shorter value of a secret variable would match by chance
LONGEST_WORD = 16  # longer than any value of an option, and shorter than any token
_LONGEST_VALUE = 512


def settings_in(environment: Mapping[str, str]) -> dict[str, str]:
    names = sorted(environment)
    wanted = [name for name in names if (name in _NAMES or name.startswith(_PREFIXES)) and name.isascii()]
    secrets = [environment.get(name, "") for name in names if is_secret(name)] if wanted else []
    return {name: _HIDDEN if is_secret(name) else _redacted(environment.get(name, ""), secrets) for name in wanted}


def is_secret(text: str) -> bool:
    return any([sign in text.lower() for sign in _SECRET_SIGNS])  # noqa: C419 (a generator left unfinished is garbage)


def _redacted(value: str, secrets: list[str]) -> str:
    """A value is a list of options. From the first that might be a secret, the rest of it is hidden."""
    for secret in secrets:
        value = value.replace(secret, _HIDDEN) if len(secret) >= LEAST_SECRET else value
    kept = []
    for option in value[:_LONGEST_VALUE].encode(errors="replace").decode().split(","):
        words = "".join([letter if letter.isalnum() else " " for letter in option]).split()
        if is_secret(option) or max(map(len, words), default=0) >= LONGEST_WORD:
            kept.append(_HIDDEN)
            break
        kept.append(option)
    return ",".join(kept)
