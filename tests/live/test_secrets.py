"""No secret reaches a recording, a report, a page or a patch. Every value here is made up."""

import json
import random
import shutil
import stat
import string
import subprocess

import pytest
from bench import STEADY, WHYOOM

from whyoom.base.redaction import redact_code, redact_command, redact_message

HEX = "0f3a" * 10


def jumble(length, letters=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(letters, k=length))


@pytest.mark.parametrize(
    "name",
    [
        "hf-token",
        "api_key",
        "apikey",
        "apiKey",
        "hftoken",
        "accessToken",
        "wandbKey",
        "dbpass",
        "db.pwd",
        "key2",
        "API_KEY_ID",
        "db-pw",
        "cookie",
    ],
)
def test_an_options_name_marks_its_value(name):
    assert redact_command([f"--{name}", "abc", f"--{name}=a b", "-v"]) == [f"--{name}", "***", f"--{name}=***", "-v"]
    assert redact_message(f"train --{name} abc {name}=def") == f"train --{name} *** {name}=***"


@pytest.mark.parametrize(
    ("command", "recorded_as"),
    [
        ("--db postgres://me:abc@host/db", "--db postgres://me:***@host/db"),
        ("--db redis://:a/b@c@host:6379", "--db redis://:***@host:6379"),
        ("--db me:abc@tcp(host)/db", "--db me:***@tcp(host)/db"),
        ("--db Server=host;Uid=me;Pwd=abc;", "--db Server=host;Uid=me;Pwd=***;"),
        ("--db jdbc:oracle:thin:me/abc@host", "--db jdbc:oracle:thin:me/***@host"),
        ("https://host/file?v=1&sig=abc&w=2", "https://host/file?v=1&sig=***&w=2"),
        ("curl -u me:abc", "curl -u ***"),
        ("login hf_aB3aB3aB3aB3aB3aB3aB3", "login ***"),
        (f"wandb login {HEX}", "wandb login ***"),
    ],
)
def test_secrets_in_arguments_are_redacted(command, recorded_as):
    assert redact_command(command.split()) == recorded_as.split()


@pytest.mark.parametrize(
    "command",
    [
        "--max-tokens 512 --tokenizer gpt2 --monkey 1 --bypass yes --compat old hf_model_with_a_long_name",
        f"--revision {HEX} --model-commit={HEX} --cache /data/snapshots/{HEX}/model.bin",
        "--model mistralai/Mixtral-8x7B-Instruct-v0.1 TheBloke/Llama-2-7B-Chat-GPTQ-4bit-32g-actorder_True",
        "--class Qwen2MoeForSequenceClassificationHead --optimizer APEXFusedAdam docker run --user 1000:1000",
        "python -u train.py http://host:8080/a@b",
    ],
)
def test_other_arguments_stay(command):
    assert redact_command(command.split()) == command.split()


def test_secrets_inside_a_shell_command_are_redacted():
    assert redact_command(["TOKEN=abc train --secret 'a b' --lr 3"]) == ["TOKEN=***"]
    assert redact_command(["cd x; TOKEN=abc train --secret 'a b' -v"]) == ["cd x; TOKEN=*** train --secret *** -v"]
    assert redact_command(["mysql -h db -pabc -e x"]) == ["mysql -h db -p*** -e x"]


@pytest.mark.parametrize(
    "line",
    [
        'load(name, token="{}")',
        'apiKey: str = "{}"',
        'password = (\n    """{}"""\n)',
        'os.environ["WANDB_API_KEY"] = "{}"',
        'os.environ.setdefault("HF_TOKEN", "{}")',
        'parser.add_argument("--dbpass", type=str, default="{}")',
        'get(url, auth=("me", "{}"))',
        'get(url, auth=HTTPBasicAuth(user, "{}"))',
        'headers = {{"X-Api-Key": "{}"}}',
        'login("{}")',
        'connect("host=db user=me password={}")',
        'connect("DRIVER=x;UID=me;PWD={};")',
        'os.system("upload --token {}")',
        'token <- "{}"',
    ],
)
def test_a_literal_in_code_is_told_by_what_it_is_given_to(line):
    assert "hunter2" not in redact_code(line.format("hunter2"))


@pytest.mark.parametrize(
    "token",
    [
        jumble(32),
        jumble(40, string.ascii_letters + string.digits + "/+"),
        "sk_live_" + jumble(24),
        f"SG.{jumble(22)}.{jumble(43)}",
        "glpat-" + jumble(20),
        f"xoxb-1234-5678-{jumble(24)}",
        f"eyJ{jumble(17)}.eyJ{jumble(30)}.{jumble(43)}",
        "https://hooks.slack.com/services/T0000/B0000/" + jumble(24),
    ],
)
def test_a_token_is_told_by_its_form(token):
    assert token[-12:] not in redact_code(f'client = Client("{token}")')


@pytest.mark.parametrize(
    "line",
    [
        "cache[key] = pad_token",
        'rows.sort(key=lambda row: row["loss"])',
        'for key in ("query", "value"): kept[key].append(out["key"])',
        "The backward pass: set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
        f'from_pretrained(name, revision="{HEX}")',
    ],
)
def test_other_code_and_prose_stay(line):
    assert redact_code(line) == line


JOB = """
    import os, sys, numpy as np, whyoom
    HF_TOKEN = "secret-above"
    rows, sessions = [], {os.environ["WANDB_API_KEY"]: np.ones(5 << 20), sys.argv[2]: np.ones(5 << 20)}
    with whyoom.phase(sys.argv[2]):
        for index in range(30):
            rows.append(np.full((1024, 1024), index + 0.5)[0]); connect = "host=db password=secret-beside"
            password = "secret-below"
    print("loss", np.mean(rows))
    if len(sys.argv) > 3:
        raise ValueError(f"{sys.argv[2]} was refused by postgres://me:secret-in-a-message@db")
"""
SECRETS = [
    "secret-above",
    "secret-beside",
    "secret-below",
    "secret-in-a-message",
    "secret_argument",
    "secret_inherited",
]


@pytest.mark.parametrize(
    ("verb", "last"),
    [
        (["run", "--markdown", "out/r.md"], []),
        (["fix"], []),
        (["fix"], ["fails"]),
        (["sweep", "--vary", "n=1", "--markdown", "out/r.md", "--csv", "out/r.csv"], ["{n}"]),
    ],
)
def test_no_verb_writes_or_shows_one(bench, verb, last):
    (bench.folder / "out").mkdir()
    command = ["--out", "out/recording", "--json", "out/r.json", "--html", "out/r.html", bench.script(JOB)]
    environment = {**STEADY, "WANDB_API_KEY": "secret_inherited"}
    result = bench.bare(*WHYOOM, *verb, *command, "--apikey", "secret_argument", *last, env=environment)
    files = [file for file in (bench.folder / "out").rglob("*") if file.is_file() and file.name != "fix.patch"]
    written = result.stdout + result.stderr + "".join(file.read_text() for file in files)

    assert ("refused by" if last else "rows.append(") in written
    assert [secret for secret in SECRETS if secret in written] == []


def test_a_saved_patch_has_no_secret_for_context_and_the_sources_permissions(bench):
    script = bench.script(JOB.replace('; connect = "host=db password=secret-beside"', ""))
    script.chmod(0o640)
    environment = {**STEADY, "WANDB_API_KEY": "x"}
    bench.bare(*WHYOOM, "fix", "--out", "out", "--json", "fix.json", script, "--apikey", "y", env=environment)
    patch = bench.folder / "out" / "fix.patch"

    assert "secret" not in patch.read_text()
    assert stat.S_IMODE(patch.stat().st_mode) == 0o640
    apply_with = json.loads((bench.folder / "fix.json").read_text())["apply_with"]
    subprocess.run(apply_with, shell=True, cwd=bench.folder, check=True)
    assert "[0].copy())\n" in script.read_text()


def test_what_an_earlier_release_recorded_in_clear_is_not_shown(bench):
    bench.run("--out", "new", "python", "-c", "import time; time.sleep(0.3)", "--marker", "old-value")
    shutil.copytree(bench.folder / "new", bench.folder / "old")
    (head,) = bench.folder.glob("old/*/*.supervisor.head.jsonl")
    head.write_text(head.read_text().replace("--marker", "--apikey"))
    explained = bench.explain("--html", "page.html", "old")
    compared = bench.bare(*WHYOOM, "diff", "old", "old", "--json", "diff.json")

    assert explained.report["command"][-2:] == ["--apikey", "***"]
    assert "old-value" not in compared.stdout + "".join(each.read_text() for each in bench.folder.glob("*.*"))
