"""`%%whyoom` and `whyoom.why` in a real IPython kernel. One kernel serves all, as it would a user."""

import ast
import os
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from bench import MIB, STEADY
from jupyter_client import KernelManager
from words import OWN_FAULT

import whyoom

START = """
%load_ext whyoom
import gc, sys, weakref
import numpy as np, torch, whyoom
"""


@dataclass
class Cell:
    number: int = 0
    printed: str = ""
    result: str | None = None
    error: str | None = None
    traceback: str = ""
    kinds: list[str] = field(default_factory=list)

    @property
    def words(self):
        return " ".join(self.printed.split())


class Notebook:
    def __init__(self, folder):
        self.folder = folder
        self.manager = KernelManager(transport="ipc", ip=str(folder / "k"), connection_file=str(folder / "k.json"))
        environment = {**os.environ, **STEADY, "OMP_NUM_THREADS": "1", "IPYTHONDIR": str(folder / "ipython")}
        self.manager.start_kernel(cwd=folder, env=environment)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(120)

    def run(self, code, interrupt_at=None):
        cell = Cell()

        def hear(message):
            kind, content = message["msg_type"], message["content"]
            cell.kinds.append(kind)
            if kind == "stream":
                cell.printed += content["text"]
                if interrupt_at and interrupt_at in content["text"]:
                    self.manager.interrupt_kernel()
            elif kind == "execute_result":
                cell.result = content["data"]["text/plain"]
            elif kind == "error":
                cell.error = content["ename"]
                cell.traceback = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content["traceback"]))

        code = textwrap.dedent(code).strip()
        reply = self.client.execute_interactive(code, output_hook=hear, timeout=200, stop_on_error=False)
        cell.number = reply["content"]["execution_count"]
        assert not OWN_FAULT.search(cell.words) and "whyoom:" not in cell.printed, cell.printed
        return cell

    def value(self, expression):
        cell = self.run(f"print(repr(({expression})))")
        assert cell.error is None, cell.traceback
        return ast.literal_eval(cell.printed)

    def report(self, cell):
        return whyoom.load(self.folder / re.search(r"whyoom explain (\S+)", cell.printed)[1])

    def follow(self, cure):
        """Runs the commands in the first alternative of a cure, each in a cell of its own."""
        for command in re.findall(r"`([^`]+)`", cure.partition(", or ")[0]):
            self.run(command)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    notebook = Notebook(tmp_path_factory.mktemp("nb"))
    try:
        assert notebook.run(START).error is None
        yield notebook
    finally:
        notebook.client.stop_channels()
        notebook.manager.shutdown_kernel(now=True)


@pytest.fixture
def notebook(kernel):
    yield kernel
    kernel.run("%reset -f\n" + START.replace("%load_ext whyoom", "") + "1/0")
    kernel.run("gc.collect();")


def test_a_cell_that_leaks_gets_its_cause_line_and_holder_under_it(notebook):
    earlier = notebook.run("""
        model = torch.nn.Sequential(torch.nn.Linear(64, 4096), torch.nn.Tanh(), torch.nn.Linear(4096, 1))
        optimizer, batch, losses = torch.optim.SGD(model.parameters(), 0.01), torch.randn(512, 64), []
        def validate():
            for _ in range(24):
                losses.append(model(batch).mean())
    """)
    for phase in ("validate", None):
        cell = notebook.run("""
            %%whyoom
            losses, spare = [], None
            for _ in range(3):
                model(batch).mean().backward()
                optimizer.step()
            model.eval()
            with whyoom.phase("validate"):
                validate()
            len(losses)
        """)
        report = notebook.report(cell)
        (finding,) = report.findings

        assert (finding.cause, finding.holder, report.outcome.steps) == ("eval-with-grad", "losses", 3)
        assert finding.where == whyoom.Where(f"In [{earlier.number}]", 5, "losses.append(model(batch).mean())")
        assert f"In [{earlier.number}], line 5 losses.append(model(batch).mean())" in cell.words
        assert finding.bytes == pytest.approx(24 * 8 * MIB, rel=0.2)
        assert cell.result == "24" and "display_data" not in cell.kinds
        assert report.pools[0].named_phase == phase
        notebook.run("model.train(); spare = np.ones(6 << 20)")  # the second run starts above its own peak


def test_a_cell_that_runs_out_is_explained_and_its_traceback_is_found_later(notebook, said):
    cell = notebook.run("""
        %%whyoom

        def train():
            global weak
            activations = np.ones(20 << 20)
            weak = weakref.ref(activations)
            with whyoom.phase("grow"):
                np.empty(1 << 56)
        train()
    """)
    failure = notebook.report(cell).outcome.failure

    assert cell.error == "MemoryError" and re.search(rf"In\[{cell.number}\], line 8, in train", cell.traceback)
    assert notebook.report(cell).outcome.summary in cell.words
    assert f"In [{cell.number}], line 8 np.empty(1 << 56)" in cell.words
    assert (failure.requested_bytes, failure.named_phase) == (8 << 56, "grow")
    assert failure.ledger["held"] == pytest.approx(160 * MIB, rel=0.05)

    said(notebook.run("whyoom.why(weak())").result)
    (finding,) = notebook.report(notebook.run("%%whyoom\npass")).findings
    assert finding.cause == "notebook-leftovers"
    assert notebook.value("gc.collect() * 0, weak() is None") == (0, False)
    notebook.follow(finding.fix)
    assert notebook.value("weak() is None")


def test_a_result_that_only_the_notebook_keeps_is_named_and_its_cure_frees_it(notebook):
    shown = notebook.run("big = torch.ones(40 << 20); weak = weakref.ref(big); big")
    name = f"Out[{shown.number}]"
    holders = notebook.run("whyoom.why(big)").result.partition("To let go")[0].splitlines()[1:]
    assert [holder.strip() for holder in holders] == ["big", name, "_"]

    notebook.run("del big")
    (finding,) = notebook.report(notebook.run("%%whyoom\npass")).findings

    assert (finding.cause, finding.holder) == ("notebook-leftovers", name)
    assert finding.bytes == pytest.approx(160 * MIB, rel=0.01)
    assert not notebook.value("weak() is None")
    notebook.follow(finding.fix)
    assert notebook.value("weak() is None")


def test_a_result_that_a_variable_still_holds_is_no_finding(notebook, said):
    notebook.run("data = {'train': [torch.ones(40 << 20)]}; data['train'][0]")
    cell = notebook.run("%%whyoom\n'silenced';")
    report = notebook.report(cell)

    assert (report.findings, report.holders[0].holder, cell.result) == ([], "data", None)
    said(report.notes[0])


def test_an_interrupt_ends_the_cell_with_a_report_and_leaves_nothing_behind(notebook):
    hooks = (
        "torch.autograd._engine_run_backward.__class__.__name__, sys.gettrace(), "
        "[len(hooks) for name, hooks in vars(sys.modules['torch.optim.optimizer']).items() if '_global_opt' in name]"
    )
    before = notebook.value(hooks)
    cell = notebook.run(f"%%whyoom\nduring = {hooks}\nprint('going', flush=True)\nwhile True: pass", "going")
    pid = notebook.manager.provisioner.pid

    assert cell.error == "KeyboardInterrupt" and "Interrupted." in cell.printed
    assert notebook.value("during") != before == notebook.value(hooks)
    assert not any(file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children"))
