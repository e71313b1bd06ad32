"""All that a process inherits reaches the job as it was."""

import json
import signal

import pytest
from bench import WHYOOM

STATE = """
    grep -E '^(SigIgn|SigBlk|Umask|Cpus_allowed_list|NoNewPrivs|Seccomp):' /proc/self/status
    cat /proc/self/limits /proc/self/oom_score_adj; nice; ls /proc/self/fd
    env | grep -vE '^(WHYOOM_|LD_PRELOAD=|PYTHONPATH=|_=|SHLVL=)' | sort
"""
IGNORING_CHILDREN = "import os, signal as s, sys; s.signal(s.SIGCHLD, s.SIG_IGN); os.execvp(sys.argv[1], sys.argv[1:])"


@pytest.mark.parametrize(
    "preparation",
    [
        ":",
        "unset LC_ALL LC_CTYPE; export LANG=C",
        "unset LC_ALL; export LC_CTYPE=POSIX",
        "trap '' PIPE XFSZ HUP INT USR1",
        "umask 077; ulimit -Sn 99; ulimit -Ss 4096; ulimit -Sc 7; exec 7< /dev/null",
        "exec <&-",
        "exec 2>&-",
    ],
)
def test_the_job_starts_as_its_shell_would_have_started_it(bench, preparation):
    shell = ["bash", "-c", f'{preparation}; nice -n 3 "$@"; exit', "bash"]
    bare, observed = bench.bare(*shell, "bash", "-c", STATE), bench.bare(*shell, *WHYOOM, "run", "bash", "-c", STATE)

    assert "SigIgn" in bare.stdout
    assert (observed.status, observed.stdout) == (0, bare.stdout)


def test_an_ignored_sigchld_stays_ignored(bench):
    result = bench.bare("python", "-c", IGNORING_CHILDREN, *WHYOOM, "run", "grep", "SigIgn", "/proc/self/status")

    assert int(result.stdout.split()[1], 16) >> signal.SIGCHLD - 1 & 1


def test_a_cell_of_a_sweep_has_the_users_locale(bench):
    job = ["sh", "-c", 'echo "{n} [$LC_CTYPE]"; false']
    in_c = ["env", "-u", "LC_ALL", "-u", "LC_CTYPE", "LANG=C"]
    bench.bare(*in_c, *WHYOOM, "sweep", "--vary", "n=1", "--json", "sweep.json", *job)

    assert json.loads((bench.folder / "sweep.json").read_text())["cells"][0]["last_output"] == ["1 []"]


def test_under_nohup_a_hang_up_does_not_end_a_search(bench):
    process = bench.start("nohup", *WHYOOM, "fix", "sleep", "2")
    assert "trial 1" in process.stderr.readline()
    process.send_signal(signal.SIGHUP)
    result = bench.finish(process)

    assert (result.status, result.stdout[:9]) == (0, "Finished.")


QUOTA = """
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <string.h>
    static int capped(unsigned long *block, unsigned long size) { return size > 1000 ? 2 : 0; }
    void *dlsym(void *library, const char *name) {
        void *(*next)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
        return strcmp(name, "cuMemAlloc_v2") ? next(library, name) : capped;
    }
"""


def test_a_preloaded_quota_that_hooks_dlsym_still_applies(bench):
    for name, source in (("quota", QUOTA), ("driver", "int cuMemAlloc_v2(void) { return 0; }")):
        assert bench.bare("cc", "-shared", "-fPIC", bench.script(source, f"{name}.c"), "-o", f"{name}.so").status == 0
    script = bench.script("""
        import ctypes
        allocate = ctypes.CDLL("./driver.so").cuMemAlloc_v2
        print([allocate(bytes(8), ctypes.c_size_t(size)) for size in (1, 2000)])
    """)

    assert bench.run(script, env={"LD_PRELOAD": str(bench.folder / "quota.so")}).stdout == "[0, 2]\n"
