"""Drivers, kernels and frameworks that answer otherwise than the ones at hand. docs/architecture.md has the list."""

import ctypes
import mmap
import os
import re
import struct
import subprocess
import sys
from types import SimpleNamespace

import pynvml
import pytest
from bench import MIB

from whyoom.observe.probe.frameworks.jax import Jax
from whyoom.observe.probe.frameworks.tensorflow import TensorFlow
from whyoom.observe.supervisor import nvml, procfs

ENTRY, LONGER_ENTRY = "I4xQ8s", "I4xQ8s8x"
NO_INSTANCE, NOT_AVAILABLE = b"\xff" * 8, (1 << 64) - 1


def listing(layout, used_by_pid):
    """One of NVML's functions that list processes, with entries of that layout."""

    def answer(handle, count, entries):
        room, count._obj.value = count._obj.value, len(used_by_pid)
        if room < len(used_by_pid):
            return pynvml.NVML_ERROR_INSUFFICIENT_SIZE
        packed = b"".join(struct.pack(layout, pid, used, NO_INSTANCE) for pid, used in used_by_pid.items())
        ctypes.memmove(entries, packed, len(packed))
        return pynvml.NVML_SUCCESS

    return answer


USED = {4101: 300 * MIB, 4102: 700 * MIB, 4103: NOT_AVAILABLE}
DRIVERS = {
    "470": {"ComputeRunningProcesses_v2": listing(ENTRY, USED)},
    "535.54": {
        "ComputeRunningProcesses_v2": listing(ENTRY, USED),
        "ComputeRunningProcesses_v3": listing(LONGER_ENTRY, USED),
    },
    "580": {"ComputeRunningProcesses_v3": listing(ENTRY, USED)},
    "MPS": {
        "ComputeRunningProcesses_v3": listing(ENTRY, {4101: USED[4101]}),
        "MPSComputeRunningProcesses_v3": listing(ENTRY, {pid: USED[pid] for pid in (4102, 4103)}),
    },
}


@pytest.mark.parametrize("driver", DRIVERS)
def test_every_process_on_a_card_is_listed(monkeypatch, driver):
    functions = {f"nvmlDeviceGet{name}": function for name, function in DRIVERS[driver].items()}
    monkeypatch.setattr(pynvml, "nvmlLib", SimpleNamespace(**functions))
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})

    assert nvml._processes(None) == {4101: 300 * MIB, 4102: 700 * MIB, 4103: None}


def edit_proc(monkeypatch, name, edit):
    read = procfs.read
    monkeypatch.setattr(procfs, "read", lambda path: edit(read(path)) if path.endswith(name) else read(path))


def test_shared_memory_is_not_taken_for_files_before_linux_5_3(monkeypatch):
    with open(f"/dev/shm/whyoom-test-{os.getpid()}", "w+b") as named:
        os.unlink(named.name)
        named.truncate(16 * MIB)
        with mmap.mmap(named.fileno(), 0) as in_shm, mmap.mmap(-1, 32 * MIB) as nameless:
            before = procfs.shares(os.getpid())
            for memory in (in_shm, nameless):
                memory[:: mmap.PAGESIZE] = b"x" * (len(memory) // mmap.PAGESIZE)
            edit_proc(monkeypatch, "/smaps_rollup", lambda text: re.sub(rb"Pss_.*\n", b"", text))
            after = procfs.shares(os.getpid())

    assert after.shared - before.shared == pytest.approx(48 * MIB, abs=MIB)
    assert after.anon + after.file == pytest.approx(before.anon + before.file, abs=16 * MIB)


def test_under_gvisor_the_sum_is_all_that_a_process_has():
    assert procfs.resident(b"VmSize:\t9000 kB\nVmRSS:\t4096 kB\nVmData:\t300 kB\n") == (4 * MIB, 4 * MIB, 0, 0)
    assert procfs.resident(b"State:\tZ (zombie)\nVmSize:\t0 kB\nVmRSS:\t0 kB\n") is None


def test_under_gvisor_a_fork_is_told_from_a_new_program(monkeypatch):
    job = "import os\nif pid := os.fork(): print(pid, flush=True)\nos.read(0, 1)"
    with subprocess.Popen([sys.executable, "-Sc", job], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        fork = int(parent.stdout.readline())
        edit_proc(monkeypatch, "/stat", lambda text: re.sub(rb"(\) (\S+ ){6})\d+ \d+", rb"\g<1>0 0", text))
        identities = [procfs.identity(pid) for pid in (parent.pid, fork)]

    assert [(each.faults, each.forked) for each in identities] == [(0, False), (0, True)]


def test_tensorflows_pools_get_cudas_numbers_when_cards_are_hidden_or_divided():
    config = SimpleNamespace(
        list_physical_devices=lambda kind: ["a", "b", "c", "d"],
        get_visible_devices=lambda kind: ["d", "b"],
        get_logical_device_configuration={"b": ["half", "half"]}.get,
        experimental=SimpleNamespace(get_memory_info=lambda name: {"current": 1 + int(name[4:]), "peak": 10}),
    )
    context = SimpleNamespace(_initialized=True, num_gpus=lambda: 3)
    adapter = TensorFlow.__new__(TensorFlow)
    adapter._tf, adapter._known_cards = SimpleNamespace(config=config), None
    adapter._context = SimpleNamespace(context_safe=lambda: context)

    assert adapter.allocators() == [(1, 3, 20, 0), (3, 3, 10, 0)]


@pytest.mark.parametrize(("kind", "is_on_the_card"), [("device", True), (None, True), ("pinned_host", False)])
def test_an_array_that_jax_has_offloaded_is_not_on_the_card(kind, is_on_the_card):
    array = SimpleNamespace(
        sharding=SimpleNamespace(
            _addressable_device_assignment=[SimpleNamespace(platform="gpu", local_hardware_id=0)],
            memory_kind=kind,
            num_devices=1,
            shard_shape=tuple,
        ),
        dtype=SimpleNamespace(itemsize=4, name="float32"),
        size=8,
        shape=(8,),
        is_deleted=bool,
        is_ready=bool,
    )

    assert (Jax.__new__(Jax).describe(array) is not None) == is_on_the_card
