"""`whyoom fit` from end to end, on a virtual card of 1 GiB."""

import json
import shlex
import signal

import pytest
from bench import GIB, JOBS, TWO_RANKS, WHYOOM, cuda_python

from whyoom.cures import plan

pytest_plugins = ["pages"]

JOB = JOBS / "plans" / "too_large.py"
CARD = ["--gpu", "t4", "--gpu-memory", "1GiB"]
NARROW = ["--device", "cpu", "--shrink", 16]
PILES_UP = """
    import torch
    from torch import nn
    net = nn.Sequential(*[nn.Sequential(nn.Linear(256, 256), nn.GELU()) for _ in range(4)]).cuda()
    optimizer, losses = torch.optim.SGD(net.parameters()), []
    net(torch.randn(8, 256, device="cuda")).sum().backward()
    optimizer.step()
    net.eval()
    for _ in range(12):
        losses.append(net(torch.randn(16384, 256, device="cuda")).mean())
"""


def fit(bench, *arguments, card=CARD):
    result = bench.bare(*WHYOOM, "fit", "--json", "fit.json", *card, *arguments)
    return result, answer_of(bench, result)


def answer_of(bench, result):
    assert (bench.folder / "fit.json").exists(), result.stderr
    return json.loads((bench.folder / "fit.json").read_text())


def levers(answer):
    return {change["lever"] for change in answer["changes"]} - {"remedy"}


def assert_the_same_on_the_cpu(bench, *command):
    plain, planned = bench.bare(*command), bench.run("--plan", "whyoom-plan.toml", *command)
    assert (plain.status, planned.status) == (0, 0), plain.stderr + planned.stderr
    losses = [list(map(float, each.stdout.split())) for each in (plain, planned)]
    assert len(losses[0]) == 3
    assert losses[1] == pytest.approx(losses[0], rel=1e-5)


def test_a_job_is_made_to_fit_and_its_plan_holds_at_any_width(bench, show, said):
    result, answer = fit(bench, "--html", "page.html", cuda_python(), JOB, "logits")

    assert (result.status, answer["fits"], answer["results"]) == (0, True, "rounding")
    assert [(each["lever"], each["target"]) for each in answer["changes"][:1]] == [("loss-in-pieces", "net.head")]
    assert (answer["before"]["prediction"]["fits"], answer["after"]["prediction"]["verdict"]) == (False, "fits")
    spared = answer["before"]["prediction"]["least_bytes"] - answer["needs_bytes"]
    assert answer["changes"][0]["saves_bytes"] == pytest.approx(spared, rel=0.1)
    assert result.stderr.count(": trial ") == 2
    said(result.stdout.replace(str(cuda_python()), "python").replace(str(JOB), JOB.name))
    assert_the_same_on_the_cpu(bench, "python", JOB, "logits", *NARROW)

    page = show(bench.folder / "page.html")
    drawn = page.of_chart("Object.fromEntries(chart.data.map(trace => [trace.name, trace.y]))", ".plans")
    assert drawn["tried, fits"] == [pytest.approx(answer["needs_bytes"] / GIB)]
    assert min(drawn["tried, does not fit"]) > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("state", {"lean-optimizer", "offload-optimizer"}),
        ("gradients", {"step-in-backward", "offload-optimizer"}),
        ("weights", {"offload-weights"}),
        ("frozen", {"batch-in-pieces"}),
        ("long", {"batch-in-pieces"}),
    ],
)
def test_each_kind_of_need_gets_its_lever_at_the_first_try(bench, kind, expected):
    _, answer = fit(bench, cuda_python(), JOB, kind)

    assert (answer["fits"], levers(answer)) == (True, expected)
    assert "does_not_fit" not in [each["status"] for each in answer["considered"][:-1]]
    assert 0.6 * GIB < answer["needs_bytes"] < 0.98 * GIB
    assert_the_same_on_the_cpu(bench, "python", JOB, kind, *NARROW)


@pytest.mark.slow
def test_the_jobs_own_options_are_tried_and_named(bench):
    _, answer = fit(bench, cuda_python(), JOB, "activations")
    others = {each["changes"][0]["target"]: each for each in answer["alternatives"]}

    assert "recompute" in levers(answer)
    assert {name: each["results"] for name, each in others.items()} == {
        "--grad-checkpointing": "same",
        "--batch-size 16": "changed",
    }
    assert any("--batch-size" in note for note in answer["notes"])
    again = bench.run(*CARD, *shlex.split(others["--grad-checkpointing"]["run_with"])[2:])
    assert again.report["prediction"]["least_bytes"] == others["--grad-checkpointing"]["needs_bytes"]


@pytest.mark.slow
def test_other_results_need_to_be_allowed(bench):
    _, answer = fit(bench, "--allow", "changed", cuda_python(), JOB, "long", card=["--gpu", "l4", *CARD[2:]])

    assert (answer["fits"], answer["results"]) == (True, "changed")
    assert "precision" in levers(answer)
    assert answer["time_ratio"] < 1


@pytest.mark.slow
def test_a_job_that_cannot_fit_gets_a_card_on_which_it_does(bench):
    result, answer = fit(bench, "--limit", "4GiB", cuda_python(), JOB, "hopeless")

    assert (result.status, answer["fits"], answer["plan"], answer["after"]) == (3, False, None, None)
    assert [(each["card"], each["fits"]) for each in answer["alternatives"]] == [("rtx-4060", True)]
    assert not (bench.folder / "whyoom-plan.toml").exists()


@pytest.mark.slow
def test_a_sharded_job_is_offered_more_cards(bench):
    job = bench.script("""
        import torch
        from torch import nn
        from torch.distributed.fsdp import fully_shard
        torch.distributed.init_process_group("nccl")
        torch.cuda.set_device(torch.distributed.get_rank())
        net = nn.Sequential(*[nn.Linear(2048, 2048) for _ in range(16)])
        for each in (*net, net):
            fully_shard(each)
        optimizer = torch.optim.AdamW(net.parameters(), fused=True)
        for _ in range(2):
            net(torch.randn(4, 2048, device="cuda")).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    """)
    _, answer = fit(bench, cuda_python(), *TWO_RANKS, job, card=["--gpu", "t4:2", *CARD[2:]])
    more = answer["alternatives"][0]

    assert (answer["fits"], more["card"], more["fits"], more["results"]) == (False, "t4:4", True, "changed")
    assert "--nproc-per-node 4" in more["run_with"]


@pytest.mark.slow
def test_ranks_share_a_plan(bench):
    _, answer = fit(bench, cuda_python(), *TWO_RANKS, JOB, "ranks", card=["--gpu", "t4:2", "--gpu-memory", "1500MiB"])

    assert answer["fits"]
    assert "step-in-backward" not in levers(answer)
    assert len([pool for pool in answer["after"]["pools"] if pool["card"]]) == 2
    (bench.folder / "whyoom-plan.toml").write_text("""
        format = 1
        change = [
            {lever = "recompute", model = "Net", modules = ["blocks[0:8]"]},
            {lever = "loss-in-pieces", model = "Net", modules = ["head"], pieces = 4},
            {lever = "offload-optimizer", optimizer = "AdamW", percent = 100},
        ]
    """)
    assert_the_same_on_the_cpu(bench, "python", *TWO_RANKS, JOB, "ranks", *NARROW)


@pytest.mark.slow
def test_a_compiled_model_is_recomputed_and_not_taken_for_an_evaluation(bench):
    _, answer = fit(bench, cuda_python(), JOB, "compiled")

    assert (answer["fits"], levers(answer)) == (True, {"recompute"})
    assert [each["cause"] for each in answer["before"]["findings"]] == ["activations-too-large"]


@pytest.mark.slow
def test_two_models_of_one_class_are_both_named(bench):
    job = bench.script("""
        import torch
        from torch import nn
        def model(depth):
            return nn.Sequential(*[nn.TransformerEncoderLayer(256, 4, batch_first=True) for _ in range(depth)]).cuda()
        encoder, decoder = model(2), model(4)
        for _ in range(2):
            decoder(encoder(torch.randn(64, 256, 256, device="cuda"))).sum().backward()
    """)
    _, answer = fit(bench, cuda_python(), job, card=["--gpu", "t4", "--gpu-memory", "1200MiB"])

    assert answer["fits"]
    assert answer["changes"][0]["target"].startswith("encoder[0:2], decoder[0:")


@pytest.mark.slow
def test_waste_is_cured_first_and_the_file_stays_as_it_is(bench):
    job = bench.script(PILES_UP)
    before = job.read_bytes()
    _, answer = fit(bench, cuda_python(), job.name)

    assert (answer["fits"], levers(answer), answer["results"]) == (True, {"edit"}, "same")
    assert bench.predict("t4", job, options=[*CARD[2:], "--plan", answer["plan"]]).report["prediction"]["fits"]
    assert job.read_bytes() == before


@pytest.mark.slow
def test_a_cure_that_cuts_gradients_is_left_out(bench):
    bench.script("def learn(head, names): head(names['hidden']).mean().backward(retain_graph=True)", "learning.py")
    job = bench.script("""
        import learning, torch
        inward, outward = torch.nn.Linear(8, 1024).cuda(), torch.nn.Linear(1024, 1).cuda()
        hidden = torch.zeros(8192, 1024, device="cuda")
        for _ in range(32):
            hidden = torch.tanh(hidden + inward(torch.randn(8192, 8, device="cuda")))
            learning.learn(outward, globals())
            outward.weight.data -= 0.01 * outward.weight.grad
    """)
    _, answer = fit(bench, cuda_python(), job)

    assert "edit" not in levers(answer)
    assert any("less of the backward pass" in note for note in answer["notes"]), answer["notes"]
    assert any("`hidden` keeps" in note for note in answer["notes"])


@pytest.mark.slow
def test_without_a_cards_name_the_plan_is_tried_on_the_machines_own(bench, machine_with_cards):
    machine_with_cards(GIB)
    result, answer = fit(bench, cuda_python(), JOB, "logits", card=[])

    assert (result.status, answer["card"], answer["capacity_bytes"]) == (0, "t4", GIB)
    assert answer["after"]["prediction"] is None
    assert answer["after"]["outcome"]["status"] == "finished"


@pytest.mark.slow
def test_an_interruption_gives_the_plan_so_far_and_calls_it_untried(bench):
    process = bench.start(*WHYOOM, "fit", "--json", "fit.json", *CARD, cuda_python(), JOB, "logits")
    assert any("trial 2" in line for line in iter(process.stderr.readline, ""))
    process.send_signal(signal.SIGINT)
    result = bench.finish(process)
    answer = answer_of(bench, result)

    assert (result.status, answer["fits"], answer["after"]) == (-signal.SIGINT, None, None)
    assert plan.read(bench.folder / answer["plan"])[0].lever == "loss-in-pieces"
    assert "untried" in (bench.folder / answer["plan"]).read_text()


@pytest.mark.slow
def test_a_job_that_fits_needs_no_plan_and_an_earlier_one_is_kept(bench):
    earlier = bench.script("# A plan by whyoom.\nformat = 1\n# edited\n", "plan.toml").read_text()
    result, answer = fit(bench, "--plan", "plan.toml", "--out", "out", cuda_python(), JOB, "logits", "--batch-size", 2)

    assert (result.status, answer["fits"], answer["changes"], answer["time_ratio"]) == (0, True, [], 1)
    assert plan.read(bench.folder / "plan.toml") == []
    assert (bench.folder / "out" / "earlier-plan.toml").read_text() == earlier
