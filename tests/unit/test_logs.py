"""What `explain` makes of a text: its figures, its first failure, and what they support."""

import pytest
from messages import GIB, MIB, WORDINGS, claims, explain, own, smi, suspects, torch, traceback

TOP = ("/work/my train.py", 80, "<module>", "main()")
PROGRESS = "".join(f"step {step} loss 0.5\n" for step in range(20))
PRIVATE = "With 4.50 GiB allocated in private pools. "
ASSERT = "Indexing.cu:1: block: [1,0,0], thread: [2,0,0] Assertion `srcIndex < srcSelectDimSize` failed."


@pytest.mark.parametrize("name", WORDINGS)
def test_each_wording_gives_its_pool_and_figures_and_no_others(name):
    message, pool, figures = WORDINGS[name]
    outcome = explain(message)["outcome"]

    assert (outcome["status"], outcome["failure"]["pool"]) == ("out_of_memory", pool)
    assert {field: outcome["failure"][field] for field in figures} == figures


def test_the_card_is_divided_among_live_cached_context_and_others():
    report = explain(torch(free="0 bytes", live="8.00 GiB", cached="256.00 MiB", rest=own("9.00 GiB")))

    assert report["outcome"]["failure"]["ledger"] == {
        "held": 8 * GIB,
        "cached": 256 * MIB,
        "context": 768 * MIB,
        "other_processes": 7 * GIB,
    }
    assert (claims(report), report["findings"][0]["bytes"]) == (["other-process"], 7 * GIB)


def test_a_container_lists_the_job_itself_among_the_others(said):
    report = explain(torch(rest="Process 4242 has 15.96 GiB memory in use. "))

    assert "other-process" not in claims(report) + suspects(report)
    said(report["reading"]["ruled_out"])


@pytest.mark.parametrize(
    ("figures", "verdict"),
    [
        ({"request": "1.00 GiB", "live": "10.00 GiB", "cached": "5.00 GiB"}, "likely"),
        ({"request": "512.00 MiB", "live": "14.00 GiB", "cached": "1.25 GiB"}, "possible"),
        ({"request": "1.00 GiB", "live": "10.00 GiB", "cached": "5.00 GiB", "rest": PRIVATE}, "possible"),
        ({"request": "64.00 MiB", "live": "15.00 GiB", "cached": "200.00 MiB"}, None),
        ({"request": "6.00 GiB", "live": "10.00 GiB", "cached": "5.00 GiB"}, None),
    ],
)
def test_the_fragmentation_hint_stands_only_where_the_figures_bear_it_out(figures, verdict, said):
    report = explain(torch(**figures))
    found = {finding["cause"]: finding["certainty"] for finding in report["findings"]}

    assert found.get("fragmentation") == verdict
    said(report["reading"]["ruled_out"])


TASKS = """[  pid  ]   uid  tgid total_vm      rss pgtables_bytes swapents oom_score_adj name
[     90]  1000    90  9000000  8000000 4096 0 -900 java
[     99]  1000    99  2250000  2097152 4096 0 0 python"""
STRAYS = "".join(f"Process {pid} has 500.00 MiB memory in use. " for pid in range(100, 107))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (torch(request="40.00 GiB"), "giant-tensor"),
        (WORDINGS["numpy"][0], "giant-tensor"),
        (torch(live="12.00 GiB", rest=STRAYS + own("12.55 GiB")), "stray-context"),
        (torch(free="11.50 GiB", live="3.80 GiB", rest="4.00 GiB allowed; "), "allocator-cap"),
        (torch(live="2.00 GiB", rest=own("15.96 GiB")) + "\nimport jax", "preallocation"),
        (torch(live="2.00 GiB"), "other-process"),
        (WORDINGS["theano"][0] + "\nTHEANO_FLAGS=allow_gc=False", "phase-leftovers"),
        (WORDINGS["slurm"][0], "host-limit"),
        (WORDINGS["bus error"][0], "shm-too-small"),
        ("failed to alloc 1048576 bytes on host: CUDA_ERROR_OUT_OF_MEMORY: out of memory", "pinned-memory"),
        (
            traceback(TOP, ("/e/site-packages/torch/optim/adam.py", 9, "_init_group", "zeros_like(p)")) + torch(),
            "model-state-too-large",
        ),
        (f"{TASKS}\n{WORDINGS['the kernel'][0]}", "other-process"),
        (
            "Free memory on device (9.0/80.0 GiB) on startup is less than desired GPU memory utilization",
            "other-process",
        ),
        (smi([12000]), "other-process"),
        (smi([9600, 9000], [(0, 10, 9000), (0, 11, 600), (1, 11, 9000)], busy=90), "stray-context"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_cause_that_the_text_supports_is_the_only_claim(text, cause):
    assert claims(explain(text)) == [cause]


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (torch(), "activations-too-large"),
        (PROGRESS + torch(), "graph-retained"),
        (traceback(TOP, ("/work/my train.py", 30, "validate", "model(x)")) + torch(), "eval-with-grad"),
        (WORDINGS["cuda.jl"][0], "uncollected-garbage"),
        (WORDINGS["mxnet"][0], "run-ahead"),
        ("tensorflow/cuda_dnn.cc:1] Could not create cudnn handle: CUDNN_STATUS_ALLOC_FAILED", "preallocation"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed.", "copy-on-read"),
    ],
    ids=lambda value: value[-24:],
)
def test_where_the_text_cannot_tell_the_context_orders_the_suspects(text, first, said):
    report = explain(text)

    assert (claims(report), suspects(report)[0]) == ([], first)
    said(report["shown"])
    assert report["reading"]["next_command"].startswith("whyoom run ")


def test_the_traceback_gives_the_users_line_and_the_command(said):
    library = ("/e/site-packages/torch/_tensor.py", 5, "backward", "run()")
    report = explain(traceback(TOP, ("/work/my train.py", 46, "main", "loss.backward()"), library) + torch())

    assert report["outcome"]["failure"]["where"] == {"file": TOP[0], "line": 46, "source": "loss.backward()"}
    said(report["outcome"]["summary"])
    assert report["reading"]["next_command"] == "whyoom run 'my train.py'"


@pytest.mark.parametrize(
    "text",
    [
        torch(free="6.00 GiB", request="7.00 GiB"),
        torch(rest=own("0 bytes")),
        torch(free="9.00 GiB", live="6.50 GiB"),
        WORDINGS["torch 1.4"][0].replace("6.75", "2.00"),
    ],
    ids=["sum", "own use", "room", "reserve"],
)
def test_figures_that_cannot_all_be_true_are_pointed_out(text, said):
    (contradiction,) = explain(text)["reading"]["contradictions"]

    said(contradiction)
    assert explain(torch())["reading"]["contradictions"] == []


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("RuntimeError: CUDA error: an illegal memory access was encountered", "failed"),
        (f"{ASSERT}\n{WORDINGS['cublas'][0]}", "failed"),
        (f"{WORDINGS['cublas'][0]}\n{ASSERT}", "failed"),
        ("KeyError: 'label'\nfailed (exitcode: -9) local_rank: 1", "failed"),
        ("RuntimeError: DataLoader worker (pid 7) is killed by signal: Segmentation fault.", "failed"),
        ("Watchdog caught collective operation timeout", "failed"),
        ("Exit Code: 137\nContainer trainer failed liveness probe, will be restarted", "failed"),
        (f"{torch()}\n{PROGRESS}KeyError: 'label'", "failed"),
        ("W Allocation of 999999999 exceeds 10% of free system memory.", "unknown"),
        (f'if "CUDA out of memory" in str(error):\n{PROGRESS}', "unknown"),
        ('docker inspect: "OOMKilled": false, "Error": ""', "unknown"),
    ],
    ids=lambda value: value[-24:],
)
def test_what_is_no_lack_of_memory_is_not_called_one(text, status):
    report = explain(text)

    assert (report["outcome"]["status"], report["outcome"]["ran_out_of"], report["findings"]) == (status, None, [])


@pytest.mark.parametrize("text", ["epoch 3: 40%\nKilled", "failed (exitcode: -9) local_rank: 0", "exit code 137"])
def test_a_kill_alone_proves_nothing(text):
    outcome = explain(text)["outcome"]
    proven = explain(f"{text}\n{WORDINGS['slurm'][0]}")["outcome"]

    assert (outcome["ran_out_of"], outcome["certainty"], proven["certainty"]) == ("host", "likely", "measured")


def test_among_ranks_the_first_failure_stands_and_not_its_echoes():
    lines = [
        "[rank0]: RuntimeError: Connection closed by peer",
        *(f"[rank{rank}]: {line}" for line in traceback(TOP).splitlines() for rank in (2, 1)),
        f"[rank2]: {torch(gpu=2)}",
        f"[rank1]: {torch(request='2.00 MiB', gpu=1)}",
        "[rank3]: Watchdog caught collective operation timeout",
        "failed (exitcode: -9) local_rank: 3",
    ]
    report = explain("\n".join(lines))
    failure, reading = report["outcome"]["failure"], report["reading"]

    assert (failure["pool"], failure["requested_bytes"], failure["where"]["line"]) == ("cuda:2", 64 * MIB, 80)
    assert (reading["rank"], reading["echoes"], reading["line"]) == (2, 3, 8)


def test_in_logs_that_were_joined_the_clock_says_which_rank_was_first():
    report = explain(f"2031-05-06 10:00:09 [rank0]: {torch()}\n2031-05-06 10:00:02 [rank1]: {torch(gpu=1)}")

    assert report["reading"]["rank"] == 1


def test_a_failure_that_the_job_outlived_gives_way_to_the_last(said):
    report = explain(f"{torch()}\n{PROGRESS}{WORDINGS['the kernel'][0]}")

    assert report["outcome"]["ran_out_of"] == "host"
    said(report["notes"][0])


def test_a_small_victim_is_not_the_culprit(said):
    said(explain(WORDINGS["ray"][0])["reading"]["ruled_out"][0])


MIG = """
|   0  NVIDIA A100-SXM4-40GB   On  | 00000000:07:00.0 Off |   On |
| N/A   30C    P0    50W / 400W |      N/A |     N/A      Default |
|  0    1   0   0  |   3000MiB / 19968MiB | 42      0 |  3   0    2    0    0 |
|                  |      2MiB / 32767MiB |           |                       |
|  0    2   0   1  |     11MiB /  9984MiB | 28      0 |  2   0    1    0    0 |
"""
QUERY = "Product Name : Tesla T4\nFB Memory Usage\n  Total : 16384 MiB\n  Used : 700 MiB\nBAR1 Memory Usage"
QUERY += "\n  Total : 256 MiB"


@pytest.mark.parametrize(
    ("text", "cards"),
    [
        (smi([700, 20], [(0, 9, 690)]), [(700, 16384), (20, 16384)]),
        (smi([700], [(0, 9, 690)], old=True).replace("MiB", "MB"), [(700, 16384)]),
        (MIG, [(3000, 19968), (11, 9984)]),
        (
            "index, memory.used [MiB], memory.total [MiB]\n0, 5 MiB, 80 MiB\n0, 9 MiB, 80 MiB\n0, 7 MiB, 80 MiB",
            [(9, 80)],
        ),
        ("memory.total [MiB], memory.free [MiB]\n80, 30\n80, 70", [(50, 80), (10, 80)]),
        ("Index\tMemory.Used [MiB]\tMemory.Total [MiB]\n0\t5 MiB\t80 MiB", [(5, 80)]),
        (QUERY, [(700, 16384)]),
    ],
    ids=["table", "old table", "mig", "csv over time", "csv without units", "from a spreadsheet", "query"],
)
def test_nvidia_smi_in_each_of_its_forms(text, cards):
    report = explain(text)

    assert [(pool["peak_bytes"] // MIB, pool["capacity_bytes"] // MIB) for pool in report["pools"]] == cards
    assert (report["outcome"]["status"], claims(report)) == ("unknown", [])


def test_a_size_of_not_applicable_is_not_zero(said):
    report = explain(smi([12000], [(0, 9, None)]))

    assert report["findings"] == []
    said(report["shown"])


def test_a_busy_card_without_processes_may_be_the_jobs_own_in_a_container():
    report = explain(smi([12000], busy=97))

    assert (claims(report), suspects(report)) == ([], ["other-process"])


def test_a_table_beside_an_error_raises_only_suspicions():
    report = explain(f"{WORDINGS['cublas'][0]}\n{smi([16000])}")

    assert (claims(report), suspects(report)[0]) == ([], "other-process")
    assert (report["pools"][0]["peak_bytes"], report["outcome"]["failure"]["capacity_bytes"]) == (16000 * MIB, None)


def test_theanos_advice_is_never_the_call_that_wipes_the_weights():
    (finding,) = explain(WORDINGS["theano"][0] + "\nTHEANO_FLAGS=allow_gc=False")["findings"]

    assert "allow_gc=True" in finding["fix"] and "free()" not in finding["fix"]
