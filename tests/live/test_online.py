"""With --online a trial may read from servers, and changes nothing on them. The servers here are mocks."""

import os
import sys
from pathlib import Path

import pytest
from bench import ROOT, WHYOOM, require
from mock_server import CONTENT, MockServer

TRACKERS_PYTHON = Path(os.environ.get("WHYOOM_TEST_TRACKERS_PYTHON") or Path(sys.prefix, "trackers", "bin", "python"))

CLIENTS = {
    "urllib": """
        from urllib.request import Request, urlopen
        send = lambda method, url: urlopen(Request(url, method=method)).read()
    """,
    "httpx": """
        import httpx2
        send = lambda method, url: httpx2.request(method, url).content
    """,
    "httpx, asynchronous": """
        import asyncio, httpx2
        send = lambda method, url: asyncio.run(httpx2.AsyncClient().request(method, url)).content
    """,
    "aiohttp": """
        import aiohttp, asyncio
        async def ask(method, url):
            async with aiohttp.request(method, url) as response:
                return await response.read()
        send = lambda method, url: asyncio.run(ask(method, url))
    """,
}


@pytest.fixture
def server():
    with MockServer() as mock:
        yield mock


@pytest.fixture
def run_trial(bench, server):
    """Every library's address is the mock's, and every cache is the bench's."""

    def run(code, options=("--online",), python=sys.executable):
        home = bench.folder / "home"
        variables = {"HOME": home, "HF_HOME": home / "hf", "HF_TOKEN": "made-up", "NO_PROXY": "127.0.0.1,localhost"}
        variables |= {"WANDB_API_KEY": "0" * 40, "COMET_API_KEY": "made-up", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
        variables |= {"WANDB_ERROR_REPORTING": "false", "COMET_ERROR_TRACKING_ENABLE": "0"}
        variables |= dict.fromkeys(("URL", "HF_ENDPOINT", "WANDB_BASE_URL"), server.url)
        variables["COMET_URL_OVERRIDE"] = f"{server.url}/clientlib/"
        script = bench.script("import os\nURL = os.environ['URL']\n" + bench.script(code).read_text())
        command = [*WHYOOM, "run", "--json", "report.json", "--gpu", "t4", *options, python, script]
        result = bench.bare(*command, env={name: str(value) for name, value in variables.items()})
        assert result.outcome["status"] == "finished", result.stderr
        return result

    return run


@pytest.mark.parametrize("client", CLIENTS)
def test_only_reading_requests_leave(run_trial, server, client):
    result = run_trial(f"""{CLIENTS[client]}
        print(send("GET", URL + "/file"))
        for method, path in ("POST", ""), ("PUT", ""), ("PATCH", ""), ("DELETE", ""), ("GET", "/xet-write-token/main"):
            try:
                send(method, URL + "/api/models/me/model" + path)
            except Exception as error:
                print("may only read" in str(error))
    """)

    assert result.stdout.splitlines() == [repr(CONTENT), *["True"] * 5]
    assert server.requests == [("GET", "/file")]
    assert any("127.0.0.1" in note for note in result.report["notes"])


def test_a_request_through_a_proxy_is_judged_too(run_trial, server):
    run_trial("""
        import http.client

        for method in "GET", "POST":
            proxy = http.client.HTTPConnection(URL.removeprefix("http://"))
            try:
                proxy.request(method, "http://localhost:9/file")
                proxy.getresponse()
            except ConnectionError:
                pass
    """)

    assert server.requests == [("GET", "http://localhost:9/file")]


def test_a_server_that_the_job_started_takes_anything(run_trial):
    result = run_trial(f"""
        import subprocess, sys
        from urllib.request import urlopen

        serving = "from mock_server import MockServer; print(MockServer().url, flush=True); input()"
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        child = subprocess.Popen([sys.executable, "-c", serving], cwd={str(ROOT / "tests" / "support")!r}, **pipes)
        print(urlopen(child.stdout.readline().decode().strip(), b"data").read())
        child.communicate(b"\\n")
    """)

    assert result.stdout == f"{CONTENT!r}\n"


@pytest.mark.parametrize("options", [(), ("--online",)])
def test_changes_to_the_hub_succeed_and_do_nothing(run_trial, server, options):
    code = """
        import json
        import huggingface_hub as hub

        repository = hub.create_repo("me/new").repo_id
        commit = hub.upload_file(path_or_fileobj=b"weights", path_in_repo="model.bin", repo_id=repository)
        later = hub.HfApi().upload_folder(folder_path=".", repo_id=repository, create_pr=True, run_as_future=True)
        hub.ModelCard("---\\nlicense: mit\\n---\\n").push_to_hub(repository)
        try:
            hub.ModelCard.load(repository)
        except hub.errors.EntryNotFoundError:
            pass
        hub.delete_file("model.bin", "me/model")
        hub.update_repo_settings("me/model", private=False)
        hub.move_repo("me/model", "you/model")
        hub.delete_bucket("me/bucket")
        hub.delete_repo("me/model")
        print(json.dumps([commit.commit_url, later.result().pr_num]))
    """
    result = run_trial(code, options)

    assert result.printed == [f"{server.url}/me/new/commit/{'0' * 40}", 1]
    assert server.changes == []


def test_the_hub_is_read_and_a_change_that_has_no_stand_in_fails(run_trial, server, bench, said):
    result = run_trial("""
        import json
        import huggingface_hub as hub

        file = hub.hf_hub_download("me/model", "model.bin")
        hub.get_paths_info("me/model", ["model.bin"])
        try:
            hub.restart_space("me/space")
        except Exception as error:
            print(json.dumps([file, str(error)]))
    """)
    file, error = result.printed

    assert Path(file).read_bytes() == CONTENT
    said(error)
    assert ("POST", "/api/models/me/model/paths-info/main") in server.requests and server.changes == []


TRACKERS = {
    "datasets": """
        import datasets
        rows = datasets.Dataset.from_dict({"x": [1, 2]})
        assert rows.push_to_hub("me/data").commit_url
        datasets.DatasetDict(train=rows).push_to_hub("me/new")
    """,
    "wandb": """
        import wandb
        wandb.login()
        for options in {"mode": "online"}, {"settings": wandb.Settings(mode="online")}:
            with wandb.init(project="mine", **options) as run:
                run.log({"loss": 0.5})
                run.save(__file__)
        try:
            wandb.Api().run("me/mine/1").delete()
        except Exception:
            pass
    """,
    "comet": """
        import comet_ml
        for begin in comet_ml.Experiment, lambda: comet_ml.start(online=True):
            experiment = begin()
            experiment.log_metric("loss", 0.5)
            experiment.end()
    """,
    "mlflow": """
        import mlflow
        for uri in None, URL, "postgresql://127.0.0.1:9/runs":
            if uri:
                mlflow.set_tracking_uri(uri)
            mlflow.set_experiment("mine")
            with mlflow.start_run() as run:
                mlflow.log_metric("loss", 0.5)
                mlflow.log_artifact(__file__)
            assert mlflow.get_run(run.info.run_id).data.metrics == {"loss": 0.5}
    """,
}


@pytest.mark.trackers
@pytest.mark.parametrize("options", [(), ("--online",)])
@pytest.mark.parametrize("library", TRACKERS)
def test_a_job_that_logs_or_pushes_runs_on_and_sends_nothing(run_trial, server, library, options):
    require(TRACKERS_PYTHON.exists(), "the libraries that `make test-trackers` installs")
    run_trial(TRACKERS[library], options, TRACKERS_PYTHON)

    assert server.changes == []
