"""Jobs that generate or decode: the advice works when it is followed, and `fit` has levers for them."""

import json
import os
import re
from pathlib import Path

import pytest
from bench import JOBS, ROOT, WHYOOM, cuda_python, require

from whyoom.base.cards import CARDS

GENERATING = JOBS / "cuda" / "generating.py"
LAYER_CACHES = JOBS / "cuda" / "layer_caches.py"
SERVING = JOBS / "stacks" / "serving.py"
SMALL = ["--gpu", "l4", "--gpu-memory", "2GiB"]
FOR_EACH_TOKEN = 32 << 10


def enough(result):
    return [option["text"] for option in result.finding["options"] if option["enough"]]


def verdict(result):
    return result.report["prediction"]["verdict"]


def fitted(bench, *arguments):
    bench.bare(*WHYOOM, "fit", "--json", "fit.json", *arguments)
    answer = json.loads((bench.folder / "fit.json").read_text())
    assert answer["fits"], answer["summary"]
    return [
        change["target"] if change["lever"] == "generate-option" else change["lever"] for change in answer["changes"]
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prompts", "tokens", "options", "window"),
    [(1, 40000, "", ""), (32, 1024, "cache_implementation='static'", ""), (1, 30000, "", 1024)],
    ids=["dynamic", "static", "sliding"],
)
def test_each_option_that_is_called_enough_is_so(bench, prompts, tokens, options, window):
    result = bench.run(*SMALL, cuda_python(), GENERATING, prompts, tokens, options, window)
    cache = result.report["prediction"]["ledger"]["kv_cache"]
    settings = [", ".join(re.findall("`(.+?)`", text)) for text in enough(result) if "`" in text]
    (fewer,) = [re.search(r"[\d,]+(?= tokens)", text)[0] for text in enough(result) if " tokens" in text]

    assert result.causes == ["context-too-long"]
    assert 0.9 < cache / (prompts * tokens * FOR_EACH_TOKEN) < 1.02
    assert all("a trial of that fitted" in text for text in enough(result) if "`" not in text)
    assert not re.search("optimizer|gradient", result.stderr)
    assert settings
    for followed in [(fewer.replace(",", ""), options), *((tokens, each) for each in settings)]:
        assert verdict(bench.run(*SMALL, cuda_python(), GENERATING, prompts, *followed, window)) == "fits", followed


@pytest.mark.parametrize("kind", ["buffers", pytest.param("attributes", marks=pytest.mark.slow)])
def test_a_cache_in_each_layer_is_known_whatever_its_name(bench, kind):
    result = bench.run(*SMALL, cuda_python(), LAYER_CACHES, kind, 16, 8192)
    (fewer,) = [re.search(r"[\d,]+(?= tokens)", text)[0] for text in enough(result) if " tokens" in text]
    tokens = int(fewer.replace(",", "")) // 512 * 512  # it reads whole pieces

    assert result.causes == ["context-too-long"]
    assert result.report["prediction"]["ledger"]["kv_cache"] == 16 * 8192 * 16 << 10
    assert verdict(bench.run(*SMALL, cuda_python(), LAYER_CACHES, kind, 16, tokens)) == "fits"


@pytest.mark.parametrize("kind", ["named", pytest.param("positions", marks=pytest.mark.slow)])
def test_a_name_or_a_table_of_positions_makes_no_cache(bench, kind):
    ledger = bench.run(*SMALL, cuda_python(), LAYER_CACHES, kind, 2, 8192).gpu["ledger"]

    assert "kv_cache" not in ledger
    assert ledger["parameters"] + ledger.get("held", 0) > 128 << 20


@pytest.mark.slow
def test_samples_are_no_prompts_and_a_length_may_be_given_in_all(bench):
    options = "num_return_sequences=8, do_sample=True, max_new_tokens=None, min_new_tokens=None, max_length=1504"
    tried = [text for text in enough(bench.run(*SMALL, cuda_python(), GENERATING, 4, 1500, options)) if "trial" in text]

    assert [re.search(r"\d prompts?|tokens", text)[0] for text in tried] == ["1 prompt", "tokens"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tokens", "lever"), [(30000, "prefill_chunk_size=2048"), (50000, "cache_implementation=offloaded")]
)
def test_fit_gives_generate_its_own_options(bench, tokens, lever):
    assert lever in fitted(bench, *SMALL, cuda_python(), GENERATING, 1, tokens)


@pytest.mark.slow
def test_fit_computes_only_the_logits_that_are_read(bench):
    job = bench.script("""
        import torch, transformers
        sizes = {"vocab_size": 128000, "hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 2}
        config = transformers.LlamaConfig(**sizes, use_cache=False)
        with torch.device("cuda"), torch.no_grad():
            model = transformers.LlamaForCausalLM(config)
            model(torch.ones(1, 8000, dtype=torch.long)).logits[:, -1].argmax()
    """)

    assert "logits-on-demand" in fitted(bench, *SMALL, cuda_python(), job)


@pytest.mark.stacks
@pytest.mark.parametrize(("allowed", "lever"), [([], "offload-weights"), (["--allow", "changed"], "quantize")])
def test_weights_that_do_not_fit_are_offloaded_or_quantized(bench, stacks_python, allowed, lever):
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "tie_word_embeddings": True}
    bench.script(json.dumps({"model_type": "llama", "dtype": "bfloat16", **sizes}), "model/config.json")
    job = bench.script("""
        import torch, transformers
        model = transformers.AutoModelForCausalLM.from_pretrained("model").to("cuda")
        model.generate(torch.ones(1, 64, dtype=torch.long, device="cuda"), max_new_tokens=3, min_new_tokens=3)
    """)

    assert lever in fitted(bench, *SMALL, *allowed, stacks_python, job)


@pytest.mark.stacks
def test_a_pipelines_decoder_is_sliced_or_tiled(bench, stacks_python):
    job = ["--gpu", "l4", "--gpu-memory", "4GiB", stacks_python, JOBS / "stacks" / "decoding.py", 4]
    statements = [re.search("`(.+?)`", text)[1] for text in enough(bench.run(*job)) if "pipe." in text]

    assert statements[0] == "pipe.vae.enable_slicing()"
    for statement in statements:
        assert verdict(bench.run(*job, statement)) == "fits", statement


@pytest.fixture
def vllm(bench):
    """Its folder of programs. The model has Llama's 8B shapes, and a quarter of its layers."""
    require(os.environ.get("WHYOOM_TEST_VLLM"), "the environment that `make test-vllm` installs")
    config = json.loads((ROOT / "examples" / "llama-8b" / "config.json").read_text())
    bench.script(
        json.dumps({**config, "num_hidden_layers": 8, "max_position_embeddings": 1 << 20}), "model/config.json"
    )
    return Path(os.environ["WHYOOM_TEST_VLLM"])


@pytest.mark.vllm
@pytest.mark.parametrize("cards", [1, 2])
def test_vllm_takes_what_is_left_and_that_is_no_waste(bench, vllm, cards):
    settings = f"max_model_len=8192, enforce_eager=True, tensor_parallel_size={cards}, gpu_memory_utilization=0.9"
    result = bench.run("--gpu", f"l4:{cards}", "--for", "6m", vllm / "python", SERVING, "model", settings)
    ledger, serving = next(iter(result.gpus.values()))["ledger"], result.report["serving"]
    weights = 5.59e9 / cards

    assert (verdict(result), result.causes) == ("fits", [])
    assert 0.8 < ledger["parameters"] / weights < 1.05  # a look may miss the output layer, which is called apart
    assert ledger["kv_cache"] == pytest.approx(serving["tokens"] * FOR_EACH_TOKEN / cards, rel=0.01)
    assert 0.75 < (weights + ledger["kv_cache"]) / CARDS["l4"].total < 0.9


@pytest.mark.vllm
def test_a_server_starts_with_the_length_that_is_advised(bench, vllm):
    server = ["--gpu", "l4", "--for", "6m", vllm / "vllm", "serve", "model", "--skip-tokenizer-init", "--enforce-eager"]
    refused = bench.run(*server)
    flag, length = re.search("`(.+?)`", refused.finding["fix"])[1].split()
    started = bench.run(*server, flag, length)

    assert (refused.causes, flag) == (["context-too-long"], "--max-model-len")
    assert "whyoom fit" not in refused.stderr
    assert (verdict(started), started.causes) == ("fits", [])
    assert 1 <= started.report["serving"]["requests_at_once"] < 1.15
