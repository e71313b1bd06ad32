"""No cause is without its tests."""

import subprocess
import sys

from bench import ROOT
from catalogue import COVERAGE

from whyoom.diagnose.catalogue import catalogue


def test_every_cause_has_two_faulty_idioms_and_a_look_alike():
    assert sorted(COVERAGE) == sorted(entry.name for entry in catalogue())
    assert [name for name, coverage in COVERAGE.items() if len(set(coverage.faulty)) != 2] == []


def test_the_tests_in_the_table_exist():
    named = {f"tests/{test}" for coverage in COVERAGE.values() for test in (*coverage.faulty, coverage.healthy)}
    files = sorted({test.partition("::")[0] for test in named})
    command = [sys.executable, "-m", "pytest", "--collect-only", "--verbosity=-1", "-p", "no:cacheprovider", *files]
    collected = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()

    assert named - set(collected) == set()
