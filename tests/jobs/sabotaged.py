"""Runs a job with each function of some adapters broken in turn: sabotaged.py PATTERN JOB [--together]

Prints what the job printed each time, and which broken functions were reached. A framework that cannot be forked has
them broken `--together`, once it is attached. Without whyoom there is nothing to break, and the job runs once.
"""

import contextlib
import gc
import io
import json
import os
import re
import sys
import types

pattern, job, *together = sys.argv[1:]
with open(job) as file:
    imports, _, work = file.read().partition("\n\n")
exec(imports)


def broken(*arguments, **keywords):
    os = __import__("os")
    with open("reached", "a") as file:
        print(os.environ["BROKEN"], file=file)
    raise ZeroDivisionError


def attempt(name, functions):
    os.environ["BROKEN"] = name
    for function in functions:
        function.__code__ = broken.__code__.replace(co_freevars=function.__code__.co_freevars)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(work, globals())
    print(json.dumps([name, printed.getvalue()]), flush=True)


functions = {
    f"{each.__module__.rpartition('.')[2]}.{each.__qualname__}": each
    for each in gc.get_objects()
    if type(each) is types.FunctionType
    and re.fullmatch(rf"_whyoom\.observe\.probe\.frameworks\.({pattern})", each.__module__ or "")
    if "<locals>" not in each.__qualname__ and each.__name__ != "__init__"
}
if together or not functions:
    attempt("all", functions.values())
else:
    for name, function in sorted(functions.items()):
        if not (child := os.fork()):
            attempt(name, [function])
            os._exit(0)
        assert not os.waitpid(child, 0)[1], name
