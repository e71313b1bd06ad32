"""Snapshots and profiles: the replay, each layout, and files that are damaged, foreign or hostile."""

import copy
import gzip
import io
import json
import os
import pickle
import random
import struct
import time
import zipfile

import pytest
from bench import GIB, MIB
from torch_snapshots import Allocator, explained, pprof, stack

from whyoom.base.errors import WhyoomError
from whyoom.importers import profile, snapshot
from whyoom.importers.snapshot import contents

ROUNDS = int(os.environ.get("WHYOOM_TEST_ROUNDS", 300))  # of each property test
FORWARD = stack(5, "forward", "/job/model.py")
ARRAYS = [
    (64 * MIB, "cuda:0", ("/job/train.py", "load", 12)),
    (8 * MIB, "cuda:0", ("/env/site-packages/optax/_src/transform.py", "init_fn", 3)),
    (16 * MIB, "cuda:1", ("/job/train.py", "step", 30)),
    (MIB, None, ("/job/train.py", "step", 31)),
]


def explain(data, protocol=4):
    return explained(pickle.dumps(data, protocol))


def peaks(result):
    return [result.gpu["peak_allocated_bytes"], result.gpu["peak_reserved_bytes"]]


def refusal(data):
    with pytest.raises(WhyoomError) as raised:
        explained(data)
    return str(raised.value)


def churn(allocator, rng, count):
    live, pending = [], []
    for _ in range(count):
        if live and rng.random() < 0.45:
            block, waits = live.pop(rng.randrange(len(live))), rng.random() < 0.2
            allocator.free(block, complete=not waits)
            pending += [block] * waits
        else:
            size = rng.choice([rng.randint(1, MIB), rng.randint(MIB, 4 * MIB), rng.randint(4 * MIB, 30 * MIB)])
            live.append(allocator.take(size, stack(rng.randint(1, 5))))
        if pending and rng.random() < 0.1:
            allocator.complete(pending.pop(0))
        if rng.random() < 0.02:
            allocator.empty_cache()
    return live


def training(steps=3, failing=False):
    allocator = Allocator()
    allocator.take(40 * MIB, stack(9, "convert", "/env/site-packages/torch/nn/modules/module.py"))
    for _ in range(steps):
        activation = allocator.take(100 * MIB, FORWARD + stack(20))
        gradient = allocator.take(40 * MIB)
        allocator.free(activation)
        allocator.free(allocator.take(MIB, stack(7, "step", "/env/site-packages/torch/optim/sgd.py") + stack(22)))
        allocator.free(gradient)
    if failing:
        allocator.refuse(GIB, 10 * MIB, FORWARD + stack(20))
    return allocator


@pytest.mark.parametrize("seed", range(25))
def test_the_replay_has_the_allocators_own_peaks(seed):
    allocator, rng = Allocator(), random.Random(seed)
    live = churn(allocator, rng, 200)
    for block in live[: rng.randrange(len(live) + 1)]:
        allocator.free(block)

    assert peaks(explain(allocator.snapshot())) == allocator.peaks


def test_a_remainder_counts_though_its_neighbour_was_freed_first():
    allocator = Allocator()
    hole, neighbour = allocator.take(3 * MIB), allocator.take(17 * MIB)
    allocator.free(hole)
    padded = allocator.take(2 * MIB + 1)
    allocator.free(allocator.take(50 * MIB))
    for block in (neighbour, padded):
        allocator.free(block)

    assert peaks(explain(allocator.snapshot())) == [70 * MIB, 70 * MIB]


def test_a_block_from_before_the_trace_ends_where_a_later_one_begins(said):
    allocator = Allocator()
    hole, neighbour = allocator.take(3 * MIB), allocator.take(17 * MIB)
    allocator.free(hole)
    padded = allocator.take(2 * MIB + 1)
    allocator.free(neighbour)
    allocator.begin()
    for block in (allocator.take(5 * MIB), padded):
        allocator.free(block)
    result = explain(allocator.snapshot())

    assert peaks(result) == [8 * MIB, 20 * MIB]
    said(result.report["notes"][0])


@pytest.mark.parametrize("layout", ["segments alone", "dict"])
def test_the_layout_before_pytorch_2_1_has_sizes_and_lines(layout, said):
    history = [{"addr": 0, "real_size": 30 * MIB - 9, "frames": stack(17)}]
    blocks = [
        {"size": 10 * MIB, "state": "inactive", "history": [{"addr": 0, "real_size": 1, "frames": stack(2)}]},
        {"size": 30 * MIB, "state": "active_allocated", "history": history},
    ]
    segments = [{"device": 0, "address": 1 << 40, "total_size": 40 * MIB, "blocks": blocks}]
    result = explain({"segments": segments, "device_traces": [[]]} if layout == "dict" else segments)

    assert peaks(result) == [30 * MIB, 40 * MIB]
    assert [(each["bytes"], each["where"]["line"]) for each in result.report["holders"]] == [(30 * MIB, 17)]
    said(result.outcome["summary"], result.report["notes"][0])


def test_a_device_keeps_its_number_and_its_own_failure():
    first, third = training(), Allocator(device=2)
    third.take(30 * MIB, stack())
    third.refuse(40 * MIB, MIB, stack(8))
    result = explain({"segments": first.segments + third.segments, "device_traces": [first.trace, [], third.trace]})

    assert [(pool["name"], pool["peak_allocated_bytes"]) for pool in result.report["pools"]] == [
        ("cuda:0", 180 * MIB),
        ("cuda:2", 30 * MIB),
    ]
    assert (result.outcome["failure"]["pool"], result.outcome["failure"]["where"]["line"]) == ("cuda:2", 8)


def test_native_frames_tell_owners_and_are_never_the_site():
    allocator = Allocator()
    native = [stack(0, name, "??")[0] for name in ("torch::unwind::unwind()", "at::cuda::getNewWorkspace()")]
    allocator.take(32 * MIB, native + stack(4, file="C:\\job\\train.py"))
    (holder,) = explain(allocator.snapshot()).report["holders"]

    assert (holder["owner"], holder["where"]["file"], holder["where"]["line"]) == ("workspace", "C:/job/train.py", 4)


@pytest.mark.parametrize(("kept", "causes"), [(1, []), (4, []), (100, ["outputs-piled-up"])])
def test_a_loop_without_a_model_is_blamed_only_if_it_keeps_all(kept, causes):
    allocator, recent = Allocator(), []
    for _ in range(30):
        scratch = allocator.take(30 * MIB, stack(10))
        recent.append(allocator.take(20 * MIB, stack(11)))
        allocator.free(scratch)
        if len(recent) > kept:
            allocator.free(recent.pop(0))
    result = explain(allocator.snapshot())

    assert result.causes == causes
    assert [each["where"]["line"] for each in result.report["findings"]] == [11] * len(causes)


@pytest.mark.parametrize(("every", "causes"), [(2, ["fragmentation"]), (1, []), (5, [])])
def test_without_a_trace_only_a_cache_in_pieces_is_fragmentation(every, causes):
    allocator = Allocator()
    allocator.free(allocator.take(2000 * MIB))
    for block in [allocator.take(100 * MIB, stack()) for _ in range(20)][::every]:
        allocator.free(block)
    allocator.begin()

    assert explain(allocator.snapshot()).causes == causes


@pytest.mark.parametrize(
    "encode",
    [
        *(lambda data, protocol=protocol: pickle.dumps(data, protocol) for protocol in (2, 3, 5)),
        lambda data: gzip.compress(pickle.dumps(data)),
        lambda data: json.dumps(data).encode(),
        lambda data: json.dumps(data, indent=2, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda data: json.dumps(data, indent=2).encode("utf-16"),
        lambda data: json.dumps({"external_annotations": []} | data).encode(),
        lambda data: json.dumps({"rank": 0} | data).encode(),
    ],
)
def test_every_encoding_gives_one_report(encode):
    data = training(failing=True).snapshot()

    assert explained(encode(data)).report == explain(data).report


@pytest.mark.parametrize("at", range(3))
def test_a_pickles_frame_may_begin_inside_a_pools_id(at):
    allocator, pair = training(), [b"K\x00", b"K\x00", b"\x86"]
    pair.insert(at, pickle.FRAME + bytes(8))
    data = pickle.dumps(allocator.snapshot(), 2)
    assert b"K\x00K\x00\x86" in data

    assert peaks(explained(data.replace(b"K\x00K\x00\x86", b"".join(pair)))) == allocator.peaks


def test_a_snapshot_of_many_megabytes_is_read_without_a_memo():
    """PyTorch's C++ writer memoizes little."""
    allocator, file = training(steps=1500), io.BytesIO()
    pickler = pickle.Pickler(file, 2)
    pickler.fast = True
    pickler.dump(allocator.snapshot() | {"padding": ["x" * 200] * 20_000})
    result = explained(file.getvalue())

    assert file.tell() > 5 * MIB
    assert (peaks(result), result.gpu["ledger"]["parameters"]) == (allocator.peaks, 40 * MIB)


def test_a_profile_has_a_pool_for_each_device_and_leaves_programs_out():
    result = explained(gzip.compress(pprof(ARRAYS)))

    assert {name: pool["peak_allocated_bytes"] for name, pool in result.gpus.items()} == {
        "cuda:0": 72 * MIB,
        "cuda:1": 16 * MIB,
    }
    assert result.gpus["cuda:0"]["ledger"]["optimizer"] == 8 * MIB
    assert result.report["holders"][0]["where"]["line"] == 12


def test_the_command_reads_a_snapshot_with_no_framework_imported(bench):
    (bench.folder / "memory.pickle").write_bytes(pickle.dumps(training(failing=True).snapshot()))
    result = bench.explain("memory.pickle", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}

    assert (result.status, result.outcome["ran_out_of"]) == (0, "gpu")
    assert "whyoom.importers.snapshot.replay" in imported
    assert not imported & {"torch", "jax", "numpy"}


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", [2, 4])
def test_nothing_in_a_pickle_runs(tmp_path, protocol, said):
    data = pickle.dumps(training().snapshot() | {"extra": MakesAFolder(tmp_path / "ran")}, protocol)

    said(refusal(data))
    assert not (tmp_path / "ran").exists()
    pickle.loads(data)
    assert (tmp_path / "ran").exists()


def checkpoint():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", b"")
    return file.getvalue()


def one_segment(**fields):
    return pickle.dumps({"segments": [{"device": 0, "address": 0, "total_size": MIB, "blocks": []} | fields]})


WHOLE, DEEP = pickle.dumps(training().snapshot()), 300_000
REFUSED = {
    "truncated": WHOLE[: len(WHOLE) // 2],
    "other data": pickle.dumps({"loss": [1.0]}),
    "a set": pickle.dumps({1, 2}),
    "a checkpoint": checkpoint(),
    "no memory taken": pickle.dumps({"segments": [], "device_traces": [[]]}),
    "a huge string": b"\x80\x04X" + struct.pack("<I", 4 * GIB - 1) + b"x.",
    "huge bytes": b"\x80\x04\x8e" + struct.pack("<Q", 1 << 60) + b"x.",
    "a huge frame": b"\x80\x04\x95" + struct.pack("<Q", 1 << 60) + b"]",
    "a huge memo index": b"\x80\x04]r\xff\xff\xff\x7f" + b"N" * 20 + b".",
    "an extension": b"\x80\x04\x82\x01.",
    "a key of nested tuples": b"\x80\x04})" + b"\x85" * DEEP + b"Ns.",
    "nested lists": b"\x80\x04" + b"]" * DEEP + b"a" * (DEEP - 1) + b".",
    "nested lists without end": b"\x80\x04" + b"]" * 8 * MIB,
    "packed filler": gzip.compress(b"\x80\x04" + b"N" * 32 * MIB, 1),
    "nested JSON": b'{"segments":' + b"[" * DEEP,
    "truncated JSON": b'{"segments": [{"device"',
    "one trace many times": pickle.dumps({"segments": [], "device_traces": [[{"action": "alloc"}] * 1000] * 1000}),
    "a far device": one_segment(device=10**9),
    "a negative size": one_segment(total_size=-1),
    "blocks beyond their segment": one_segment(blocks=[{"size": GIB, "state": "inactive"}]),
    "a truncated profile": pprof(ARRAYS)[:-3],
    "a profile of time": pprof(ARRAYS, [("samples", "count"), ("cpu", "nanoseconds")]),
    "a profile without arrays": pprof(ARRAYS[-1:]),
    "a packed profile": gzip.compress(pprof(ARRAYS) + bytes(20 * MIB), 1),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_gets_its_reason_at_once(name, said):
    start = time.process_time()

    said(refusal(REFUSED[name]))
    assert time.process_time() - start < 3


def test_events_have_a_limit(monkeypatch):
    monkeypatch.setattr(contents, "MOST_EVENTS", 10)

    assert "over 10 events" in refusal(WHOLE)


def test_one_long_stack_that_every_event_shares_is_read_once():
    allocator, frames = Allocator(), stack() * 2000
    allocator.free(allocator.take(512))
    events = [each | {"frames": frames} for each in allocator.trace[1:]] * 50_000
    data, start = pickle.dumps({"segments": allocator.segments, "device_traces": [events]}), time.process_time()

    assert peaks(explained(data)) == allocator.peaks
    assert time.process_time() - start < 3


def test_names_reach_the_terminal_as_plain_text():
    name, allocator = "\x1b]0;title\x07[bold]x\u202e\n", Allocator()
    allocator.take(GIB, stack(1, name + "\udc80", f"/job/{name}.py"))
    allocator.refuse(GIB, 0, stack(1, name, f"/job/{name}.py"))

    for result in explain(allocator.snapshot()), explained(pprof([(GIB, "cuda:0", (name, name, 1))])):
        assert "[bold]x" in result.stdout
        assert result.stdout.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "text", ["", "\n\x04", "CUDA out of memory.", '{"level": "error", "segments": 3}', "€ 5", "PK"]
)
def test_text_is_not_claimed(text):
    for encoding in ("utf-8", "utf-16", "cp1252"):
        assert not any(each.recognises(text.encode(encoding)) for each in (snapshot, profile))


def is_explained(data):
    """Anything but a report or one plain line fails the test."""
    try:
        explained(data)
    except WhyoomError as error:
        assert str(error).isprintable()
        return False
    return True


@pytest.mark.parametrize("kind", ["pickle", "json", "profile"])
def test_any_bytes_get_a_report_or_one_line(kind):
    data, rng, outcomes = training(failing=True).snapshot(), random.Random(kind), set()
    whole = {"pickle": pickle.dumps(data), "json": json.dumps(data).encode(), "profile": pprof(ARRAYS)}[kind]
    for _ in range(ROUNDS):
        damaged = bytearray(whole)
        for _ in range(rng.choice([1, 1, 2, 8])):
            at, length = rng.randrange(len(damaged)), rng.choice([1, 1, 1, 4, 40])
            damaged[at : at + length] = rng.choice([rng.randbytes(length), rng.randbytes(1), whole[at // 2 :][:length]])
        outcomes.add(is_explained(bytes(damaged[: rng.choice([None, None, None, at + 1])])))

    assert outcomes == {True, False}


def test_any_value_in_any_field_gets_a_report_or_one_line():
    rng, outcomes, whole = random.Random(0), set(), training(steps=5, failing=True).snapshot()
    whole["allocator_settings"] = {"max_split_size": 30 * MIB, "roundup_power2_divisions": {"1": 4, "32": 2}}
    whole["external_annotations"] = [{"name": "Optimizer.step#SGD.step", "stage": "END", "time_us": 9}]
    for moment, entry in enumerate(whole["device_traces"][0]):
        entry["time_us"] = moment
    values = [None, True, -1, 0, 1, 511, GIB, 2**63, 2**64, float("nan"), "", [], {}, [[]], [{}], FORWARD]
    values += ["alloc", "oom", "free_requested", "segment_free", "segment_map", "segment_unmap", "inactive"]

    def slots(value):
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            yield value, key
            yield from slots(value[key])

    for _ in range(ROUNDS):
        data = copy.deepcopy(whole)
        for holder, key in rng.sample(list(slots(data)), rng.choice([1, 2, 4])):
            holder[key] = rng.choice(values)
        outcomes.add(is_explained(pickle.dumps(data)))

    assert outcomes == {True, False}
