"""The libraries that people fine-tune with run unmodified on the virtual card, and need no weights."""

import json
import os

import pytest
from bench import JOBS, TWO_RANKS, WHYOOM, require

TRAINERS = JOBS / "stacks" / "trl_trainers.py"
CARDS = ["rtx-4090", "a100-40gb", "h100-80gb"]
WEIGHTS = 2 * (2 * 32000 * 1024 + 4 * 16 * 1024**2)  # of that job's model, in bytes
stacks = pytest.mark.stacks


@pytest.fixture
def python():
    require(os.environ.get("WHYOOM_TEST_STACKS_PYTHON"), "the libraries that `make test-stacks` installs")
    return os.environ["WHYOOM_TEST_STACKS_PYTHON"]


def trained(result):
    assert (result.report["prediction"]["verdict"], result.outcome["steps"]) == ("fits", 2), result.stderr[-3000:]
    assert [each["cause"] for each in result.report["findings"] if each["pool"] != "host"] == []
    return next(iter(result.gpus.values()))["ledger"]


def test_a_configuration_is_enough_and_offloading_is_no_plain_fit(bench):
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 12, "tie_word_embeddings": True}
    config = bench.script(json.dumps({"model_type": "llama", "dtype": "bfloat16", **sizes}), "model/config.json")
    job = bench.script("""
        import torch, transformers
        model = transformers.AutoModelForCausalLM.from_pretrained("model", device_map="auto")
        with torch.no_grad():
            model(torch.ones(1, 8, dtype=torch.long, device="cuda"))
        print(sum(each.nbytes for each in model.parameters() if each.is_cuda))
    """)
    result = bench.predict("l4", job, options=["--gpu-memory", "1500MiB"])

    assert result.report["prediction"]["verdict"] == "fits_with_caveat"
    assert "offloading" in result.outcome["summary"]
    assert result.gpu["ledger"]["parameters"] == pytest.approx(result.printed, rel=0.15)
    assert any(note.startswith("model has no weights here") for note in result.report["notes"])
    assert list(config.parent.iterdir()) == [config]


def test_a_loop_that_waits_for_a_value_ends_and_others_keep_their_length(bench):
    job = bench.script("""
        import torch
        weight, model = torch.empty(512, 512, device="cuda"), torch.nn.Linear(512, 512).cuda()
        torch.nn.init.trunc_normal_(weight, std=0.02, a=-0.06, b=0.06)
        while weight.normal_().norm().item() > 1e-6:
            pass
        while weight.normal_().norm().item() < 1000:
            pass
        while int((weight.normal_() > 0).sum()):
            pass
        checks = [bool(weight.normal_().norm() > 0.5) for _ in range(40)]
        steps = 0
        while steps < 40 and model(weight).norm() > 1e-6:
            steps += 1
        print([int(all(checks)), steps])
    """)
    result = bench.predict("t4", job, options=["--for", "60"])

    assert (result.outcome["status"], result.printed) == ("finished", [1, 40])


@pytest.mark.slow
def test_a_model_from_the_hub_leaves_no_weights_in_the_cache(bench, tmp_path_factory):
    cache = tmp_path_factory.mktemp("hub")
    job = bench.script("""
        import transformers
        print(transformers.AutoModel.from_pretrained("distilbert/distilgpt2").cuda().num_parameters())
    """)
    result = bench.predict("t4", job, options=["--online"], env={"HF_HUB_CACHE": str(cache)})

    assert result.printed == 81_912_576
    assert [file.name for file in cache.glob("*/snapshots/*/*")] == ["config.json"]
    assert sum(file.stat().st_size for file in cache.rglob("*") if file.is_file()) < 1 << 20


@stacks
@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize(
    ("kind", "settings", "share"),
    [
        ("SFT", {}, 1),
        ("DPO", {}, 2),  # with its reference model
        ("GRPO", {}, 1),
        ("SFT", {"use_liger_kernel": True}, 1),
        ("SFT", {"bits": 4, "optim": "paged_adamw_8bit"}, None),
        ("SFT", {"bits": 8, "optim": "paged_adamw_32bit"}, None),
    ],
    ids=["sft", "dpo", "grpo", "liger", "4-bit", "8-bit"],
)
def test_trl_trains(bench, python, card, kind, settings, share):
    ledger = trained(bench.run("--gpu", card, "--for", "5m", python, TRAINERS, kind, json.dumps(settings)))

    assert (
        ledger["parameters"] == pytest.approx(share * WEIGHTS, rel=0.02)
        if share
        else ledger["parameters"] > WEIGHTS / 2
    )


@stacks
@pytest.mark.parametrize(
    ("card", "settings"),
    [
        ("rtx-4090", {"zero": {"stage": 1}}),
        ("h100-80gb", {"zero": {"stage": 2}}),
        ("a100-40gb", {"zero": {"stage": 3}}),
        ("rtx-4090", {"fsdp": True, "fsdp_config": {"version": 1}}),
        ("h100-80gb", {"fsdp": True, "fsdp_config": {"version": 2}}),
    ],
    ids=["zero-1", "zero-2", "zero-3", "fsdp-1", "fsdp-2"],
)
def test_two_ranks_share_the_work(bench, python, card, settings):
    result = bench.run("--gpu", f"{card}:2", python, *TWO_RANKS, TRAINERS, "SFT", json.dumps(settings))

    assert trained(result)["parameters"] >= 0.49 * WEIGHTS
    assert len(result.gpus) == 2
    assert "per-rank-copy" not in result.causes or "fsdp" in settings  # which widens the whole model on each rank first


@stacks
@pytest.mark.parametrize("card", CARDS)
def test_diffusers_needs_no_weights(bench, python, card):
    result = bench.run("--gpu", card, python, JOBS / "stacks" / "diffusion.py")

    assert result.report["prediction"]["fits"] is True, result.stderr[-3000:]
    assert result.gpu["ledger"]["parameters"] == pytest.approx(result.printed, rel=0.02)


@stacks
def test_advice_and_plan_are_in_the_trainers_own_options(bench, python):
    job = [
        python,
        TRAINERS,
        "SFT",
        json.dumps({"gradient_checkpointing": False, "bits": 4, "per_device_train_batch_size": 24}),
    ]
    bench.bare(*WHYOOM, "fit", "--json", "fit.json", "--gpu", "l4", "--gpu-memory", "2GiB", *job)
    answer = json.loads((bench.folder / "fit.json").read_text())
    line = "SFTConfig(..., gradient_checkpointing=True)"

    assert "`gradient_checkpointing=True` in SFTConfig" in answer["before"]["findings"][0]["fix"]
    assert [line] in [each["by_hand"] for plan in (answer, *answer["alternatives"]) for each in plan["changes"]]
