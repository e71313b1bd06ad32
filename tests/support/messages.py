"""Messages in each program's wording, with invented figures, and a way to explain one without a process."""

import io
import json

from whyoom.importers import text
from whyoom.importers.source import unpacked
from whyoom.report.build.text import build
from whyoom.report.model import to_json
from whyoom.report.terminal.run import show

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def explain(content):
    """The JSON report, with what a terminal would show under `shown`."""
    report = build(
        text.read(unpacked("the input", io.BytesIO(content.encode() if isinstance(content, str) else content)))
    )
    screen = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    show(report, screen, more=False)
    found = json.loads(to_json(report))
    return {**found, "shown": screen.buffer.getvalue().decode()}


def claims(report):
    return [finding["cause"] for finding in report["findings"] if finding["certainty"] != "possible"]


def suspects(report):
    return [finding["cause"] for finding in report["findings"] if finding["certainty"] == "possible"]


def torch(request="64.00 MiB", free="32.00 MiB", live="15.00 GiB", cached="200.00 MiB", rest="", gpu=0):
    return (
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {request}. GPU {gpu} has a total capacity of "
        f"16.00 GiB of which {free} is free. {rest}Of the allocated memory {live} is allocated by PyTorch, and "
        f"{cached} is reserved by PyTorch but unallocated. If reserved but unallocated memory is large try setting "
        "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True to avoid fragmentation."
    )


def own(size):
    return f"Including non-PyTorch memory, this process has {size} memory in use. "


def traceback(*frames):
    lines = [f'  File "{file}", line {line}, in {function}\n    {source}' for file, line, function, source in frames]
    return "\n".join(["Traceback (most recent call last):", *lines, ""])


def sizes(requested=None, capacity=None, free=None, allocated=None, cached=None):
    return {f"{name}_bytes": size for name, size in locals().items()}


# Each with the pool that ran out and every figure that it gives.
WORDINGS = {
    "torch 2": (torch(), "cuda:0", sizes(64 * MIB, 16 * GIB, 32 * MIB, 15 * GIB, 200 * MIB)),
    "torch 1.4": (
        "RuntimeError: CUDA out of memory. Tried to allocate 48.00 MiB (GPU 1; 8.00 GiB total capacity; 6.50 GiB "
        "already allocated; 0 bytes free; 6.75 GiB reserved in total by PyTorch)",
        "cuda:1",
        sizes(48 * MIB, 8 * GIB, 0, 6.5 * GIB, 256 * MIB),
    ),
    "torch 1.0": (
        "RuntimeError: CUDA out of memory. Tried to allocate 1024.00 KiB (GPU 0; 4.00 GiB total capacity; 3.25 GiB "
        "already allocated; 512.00 KiB free; 12.00 MiB cached)",
        "cuda:0",
        sizes(MIB, 4 * GIB, 512 * KIB, 3.25 * GIB, 12 * MIB),
    ),
    "torch 0.4": ("RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:66", "cuda:0", sizes()),
    "rocm": (torch().replace("CUDA", "HIP"), "cuda:0", sizes(64 * MIB, 16 * GIB, 32 * MIB, 15 * GIB, 200 * MIB)),
    "xpu": (torch().replace("CUDA", "XPU"), "xpu:0", sizes(64 * MIB, 16 * GIB, 32 * MIB, 15 * GIB, 200 * MIB)),
    "mps": (
        "RuntimeError: MPS backend out of memory (MPS allocated: 17.50 GB, other allocations: 500.00 MB, max allowed: "
        "18.00 GB). Tried to allocate 96.00 MB on private pool.",
        "mps:0",
        sizes(96 * MIB, 18 * GIB, allocated=17.5 * GIB),
    ),
    "cublas": ("RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`", "cuda:0", sizes()),
    "cudnn": ("RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED", "cuda:0", sizes()),
    "nccl": ("n7:41:52 [2] alloc.h:9 NCCL WARN Failed to CUDA calloc 2097152 bytes", "cuda:2", sizes(2 * MIB)),
    "bus error": ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Bus error.", "shm", sizes()),
    "shm": ("RuntimeError: unable to write to file </torch_7_1>: No space left on device (28)", "shm", sizes()),
    "tensorflow": (
        "W bfc_allocator.cc:1] Allocator (GPU_1_bfc) ran out of memory trying to allocate 64.00MiB"
        "\nLimit: 4294967296\nInUse: 4261412864\nMaxInUse: 4261412864\n"
        "ResourceExhaustedError: OOM when allocating tensor with shape[16,1024,1024] and type float on /device:GPU:1",
        "cuda:1",
        sizes(64 * MIB, 4 * GIB, allocated=4 * GIB - 32 * MIB),
    ),
    "tensorflow on the host": (
        "ResourceExhaustedError: OOM when allocating tensor with shape[512,1024] and type double by allocator cpu",
        "host",
        sizes(4 * MIB),
    ),
    "jax": (
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 268435456 bytes.",
        "cuda:0",
        sizes(256 * MIB),
    ),
    "tpu": ("Ran out of memory in memory space hbm. Used 20.00G of 16.00G hbm.", "tpu:0", sizes(20 * GIB, 16 * GIB)),
    "mxnet": ("MXNetError: pooled_storage_manager.h:9: cudaMalloc failed: out of memory", "cuda:0", sizes()),
    "theano": (
        "Error allocating 8388608 bytes of device memory (out of memory). Driver report 1048576 bytes free and "
        "2147483648 bytes total",
        "cuda:0",
        sizes(8 * MIB, 2 * GIB, MIB),
    ),
    "cuda.jl": (
        "ERROR: Out of GPU memory trying to allocate 128.000 MiB\nEffective GPU memory usage: 99.22% (7.9375 GiB/8.000 "
        "GiB)\nMemory pool usage: 7.000 GiB (7.500 GiB reserved)",
        "cuda:0",
        sizes(128 * MIB, 8 * GIB, 64 * MIB, 7 * GIB, 512 * MIB),
    ),
    "cupy": (
        "OutOfMemoryError: Out of memory allocating 1,048,576 bytes (allocated so far: 2,147,483,648 bytes).",
        "cuda:0",
        sizes(MIB, allocated=2 * GIB),
    ),
    "caffe": ("F0101 syncedmem.cpp:9] Check failed: error == cudaSuccess (2 vs. 0)  out of memory", "cuda:0", sizes()),
    "numpy": (
        "MemoryError: Unable to allocate 128. GiB for an array with shape (131072, 131072) and data type float64",
        "host",
        sizes(128 * GIB),
    ),
    "r": ("Error: cannot allocate vector of size 1.5 Gb", "host", sizes(1.5 * GIB)),
    "the kernel": (
        "[ 4711.000001] Out of memory: Killed process 99 (python) total-vm:9000000kB, anon-rss:8388608kB, file-rss:0kB",
        "host",
        sizes(allocated=8 * GIB),
    ),
    "slurm": ("slurmstepd: error: Detected 2 oom_kill events in StepId=5.batch.", "host", sizes()),
    "old slurm": (
        "slurmstepd: error: Job 5 exceeded memory limit (4718592 > 4194304), being killed",
        "host",
        sizes(capacity=4 * GIB, allocated=4.5 * GIB),
    ),
    "kubernetes": (
        "Limits:\n  memory: 1Gi\ntrainer:\n  Reason: OOMKilled\nLimits:\n  cpu: 2\n  memory: 6Gi\nRequests: {}",
        "host",
        sizes(capacity=6 * GIB),
    ),
    "ray": (
        "Memory on the node (IP: 192.0.2.1) where the task (name=f, memory used=0.50GB) was running was 31.00GB / "
        "32.00GB (0.97), which exceeds the memory usage threshold",
        "host",
        sizes(capacity=32 * GIB, allocated=31 * GIB),
    ),
}


def smi(used, processes=(), busy=0, total=16384, old=False):
    """`used` is each card's MiB, and each process is a card, a pid and its MiB."""
    rows = ["| NVIDIA-SMI 550.1    Driver Version: 550.1 |", "|" + "=" * 40 + "|"]
    for index, size in enumerate(used):
        rows += [
            f"|   {index}  Tesla T4            Off  | 00000000:0{index}:00.0 Off |                    0 |",
            f"| N/A   40C    P0    25W /  70W |  {size}MiB / {total}MiB |     {busy}%      Default |",
        ]
    rows.append(f"|  GPU {'' if old else '  GI   CI'}   PID   Type   Process name     Usage |")
    for index, pid, size in processes:
        rows.append(
            f"|    {index} {'' if old else '  N/A  N/A'}  {pid}   C   python   {f'{size}MiB' if size else 'N/A'} |"
        )
    return "\n".join(rows)
