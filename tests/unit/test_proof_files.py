"""Whether two runs saved the same, in files written by the real libraries."""

import argparse
import gzip
import json
import os
from itertools import count

import numpy as np
import pytest
import torch

from whyoom.experiments.fix.proof import prove, saved
from whyoom.experiments.fix.proof.results import Results

VALUES = np.linspace(-1, 1, 64, dtype="float32").reshape(8, 8)

WRITERS = {
    "x.npy": lambda file, values: np.save(file, values),
    "x.npz": lambda file, values: np.savez_compressed(file, features=values),
    "x.pt": lambda file, values: torch.save({"model": {"weight": torch.tensor(values)}, "epoch": 3}, file),
    "module.pt": lambda file, values: torch.save(torch.nn.ParameterList([torch.tensor(values)]), file),
    "x.txt": lambda file, values: np.savetxt(file, values),
    "x.csv": lambda file, values: np.savetxt(file, values, delimiter=","),
    "x.json": lambda file, values: file.write_text(json.dumps({"features": values.tolist()})),
}
EXACT_WRITERS = {
    "x.bin": lambda file, values: values.tofile(file),
    "bf16.pt": lambda file, values: torch.save(torch.tensor(values).bfloat16(), file),
    "numpy.pt": lambda file, values: torch.save({"features": values}, file),
    "cut.pt": lambda file, values: file.write_bytes(b"PK\x03\x04" + values.tobytes()),
    "objects.npy": lambda file, values: np.save(file, np.array([values, None], dtype=object)),
    "latin.txt": lambda file, values: file.write_bytes(f"é {values}".encode("latin-1")),
}


@pytest.fixture
def run(tmp_path):
    """Gives the results of a trial that wrote these files, each by a function."""
    numbers = count()

    def results(writers):
        folder, written, made = tmp_path / str(next(numbers)), {}, Results()
        folder.mkdir()
        for name, write in writers.items():
            file = written[tmp_path / "job" / name] = folder / os.path.basename(name)
            write(file)
        saved.read(written, tmp_path / "job", made)
        return made

    return results


def verdict(plain, cured, again=None):
    return prove(plain, cured, lambda: again or plain)


@pytest.mark.parametrize("name", [*WRITERS, *EXACT_WRITERS])
def test_one_changed_element_is_seen(run, name, said):
    write, other = {**WRITERS, **EXACT_WRITERS}[name], VALUES.copy()
    other[5, 2] *= 1.1
    plain, same, changed = (run({name: lambda file, each=each: write(file, each)}) for each in (VALUES, VALUES, other))

    said(verdict(plain, same).summary)
    assert verdict(plain, changed).status == "changed"


@pytest.mark.parametrize("name", WRITERS)
def test_rounding_is_no_change(run, name, said):
    plain, rounded = (
        run({name: lambda file, each=each: WRITERS[name](file, each)}) for each in (VALUES, np.nextafter(VALUES, 2))
    )

    said(verdict(plain, rounded).summary)


def test_a_view_and_its_detached_clone_are_the_same(run):
    hidden = torch.tensor(VALUES, requires_grad=True) * 2
    views = run({"kept.pt": lambda file: torch.save([hidden[:, 1], hidden[2]], file)})
    clones = run({"kept.pt": lambda file: torch.save([hidden[:, 1].detach().clone(), hidden[2].clone()], file)})
    others = run({"kept.pt": lambda file: torch.save([hidden[:, 2], hidden[2]], file)})

    assert [verdict(views, each).status for each in (clones, others)] == ["same", "changed"]


def test_nothing_that_a_checkpoint_names_is_run(run, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    results = run({"x.pt": lambda file: torch.save([Maker(), torch.ones(2)], file)})

    assert not (tmp_path / "made").exists()
    assert [content.values.tolist() for content in results.contents.values()] == [[1, 1]]


def test_times_and_dates_in_files_and_in_their_names_are_no_change(run, said):
    def trial(day, seconds):
        arguments = argparse.Namespace(logs=f"runs/2026-01-{day}", rate=0.5)
        return run(
            {
                f"run-01{day}/args.bin": lambda file: torch.save(arguments, file),
                f"run-01{day}/log.csv": lambda file: file.write_text(f"step,time,loss\n1,{seconds},0.5\n"),
                f"events.out.tfevents.{day}": lambda file: file.write_bytes(os.urandom(9)),
                f"/home/me/.cache/kernel{day}.so": lambda file: file.write_bytes(os.urandom(9)),
            }
        )

    said(verdict(trial(10, 1.5), trial(11, 0.7)).summary)


def test_files_outside_the_working_folder_and_missing_files_count(run, said):
    plain = run({"/data/out/x.npy": lambda file: np.save(file, VALUES)})

    assert verdict(plain, run({"/data/out/x.npy": lambda file: np.save(file, -VALUES)})).status == "changed"
    said(verdict(plain, run({})).summary)


def test_a_file_that_differs_every_time_allows_no_proof(run):
    plain, cured, again = (
        run({"x.gz": lambda file, at=at: file.write_bytes(gzip.compress(b"0.5", mtime=at))}) for at in (1, 2, 3)
    )

    assert verdict(plain, cured, again).status == "not_repeatable"


def test_an_empty_file_proves_nothing(run):
    plain = run({"log.csv": lambda file: file.touch()})

    assert verdict(plain, plain).status == "nothing_to_compare"
