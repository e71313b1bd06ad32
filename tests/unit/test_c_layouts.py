"""What Python reads of the native structures lies where the C compiler puts it."""

import ctypes
import subprocess

import pytest

from whyoom.native import FOLDER, structures, words

MIRRORS = {"block": structures.TapBlock, "tap": structures.TapHead, "card_file": structures.CardFileHead}


def assert_compiles(header, conditions):
    checks = "".join(f'_Static_assert({condition}, "{condition}");\n' for condition in conditions)
    source = f'#include "{header}"\n#include <stddef.h>\n{checks}'
    compiler = ["cc", "-fsyntax-only", f"-I{FOLDER}", "-xc", "-"]
    result = subprocess.run(compiler, input=source, text=True, capture_output=True)

    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", MIRRORS)
def test_each_field_has_the_offset_and_size_of_the_headers(name):
    fields = {field: getattr(MIRRORS[name], field) for field, _ in MIRRORS[name]._fields_}
    conditions = [f"offsetof(struct {name}, {field}) == {at.offset}" for field, at in fields.items()]
    conditions += [f"sizeof(((struct {name} *)0)->{field}) == {at.size}" for field, at in fields.items()]

    assert_compiles("card/card.h" if name == "card_file" else "tap/tap.h", conditions)


@pytest.mark.parametrize(("name", "fields"), [("block", words.BLOCK), ("device_counts", words.DEVICE_COUNTS)])
def test_the_probes_words_are_the_whole_structure(name, fields):
    conditions = [f"offsetof(struct {name}, {field}) == {8 * index}" for index, field in enumerate(fields)]

    assert_compiles("tap/tap.h", [*conditions, f"sizeof(struct {name}) == {8 * len(fields)}"])


def test_the_sizes_are_the_headers():
    assert_compiles("tap/tap.h", [f"sizeof(struct block) == {ctypes.sizeof(structures.TapBlock)}"])
    assert_compiles("card/card.h", [f"sizeof(struct card_file) <= {structures.CARD_FILE_BYTES}"])
