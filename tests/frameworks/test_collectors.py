"""Julia and R: dead bytes are measured, and what is alive is never called garbage."""

import pytest
from bench import MIB
from runtimes import EXAMPLES, JOBS, runtime

LANGUAGES = {"julia": "on_the_card.jl", "r": "on_the_card.R"}


@pytest.fixture(params=LANGUAGES)
def on_the_card(request, bench):
    program = runtime(request.param)
    flags = ["-DFOR_R", *bench.bare("R", "CMD", "config", "--cppflags").stdout.split()] * (request.param == "r")
    assert bench.bare("cc", "-shared", "-fPIC", *flags, JOBS / "pool.c", "-o", "pool.so").status == 0

    def run(kind, *options):
        return bench.run(
            "--gpu", "t4", "--gpu-memory", "1GiB", *options, program, JOBS / LANGUAGES[request.param], kind
        )

    return run


@pytest.mark.parametrize("kind", ["plain", "pooled"])
def test_garbage_overflows_the_card_and_paced_collections_cure_it(on_the_card, kind):
    faulty, remedied = on_the_card(kind), on_the_card(kind, "--remedy", "paced-gc")

    failure = faulty.outcome["failure"]
    assert (faulty.outcome["ran_out_of"], faulty.causes) == ("gpu", ["uncollected-garbage"])
    assert (failure["requested_bytes"], faulty.finding["certainty"]) == (8 * MIB, "measured")
    assert failure["ledger"]["held"] == pytest.approx(16 * 8 * MIB, abs=16 * MIB)  # the weights, which are locals
    assert failure["ledger"]["garbage"] > 700 * MIB
    assert (remedied.outcome["status"], remedied.stdout) == ("finished", "16\n")


def test_buffers_that_are_needed_are_no_garbage(on_the_card):
    result = on_the_card("needed")

    assert result.outcome["ran_out_of"] == "gpu"
    assert "uncollected-garbage" not in result.causes
    assert "garbage" not in result.outcome["failure"]["ledger"]


def test_a_data_set_in_julias_local_variables_is_no_garbage(bench):
    script = bench.script(
        """
        function main()
            chunks = [finalizer(dead -> Libc.free(dead[]), Ref(Libc.malloc(4 << 20))) for _ in 1:100]
            foreach(chunk -> fill!(unsafe_wrap(Array, Ptr{UInt8}(chunk[]), 4 << 20), 1), chunks)
            println(length(chunks), ARGS, PROGRAM_FILE == @__FILE__)
            exit(7)
        end
        main()
        """,
        "job.jl",
    )
    result = bench.run(runtime("julia"), script, "-x")

    assert (result.status, result.stdout, result.causes) == (7, '100["-x"]true\n', [])
    assert result.host["ledger"]["native"] > 400 * MIB


def test_r_keeps_its_profile_its_errors_and_its_status(bench):
    bench.script('cat("profile\\n"); .Last <- function() cat("last\\n")', ".Rprofile")
    for code in ('try(stop("caught")); quit(status = 5)', 'f <- function() { on.exit(cat("left")); stop("no") }; f()'):
        bare, observed = bench.bare(runtime("r"), "-e", code), bench.run(runtime("r"), "-e", code)

        assert (observed.status, observed.stdout) == (bare.status, bare.stdout)
        assert bare.status and bare.stdout.startswith("profile")
        assert observed.stderr.startswith(bare.stderr)


def test_rs_own_vectors_are_no_garbage_behind_finalizers(bench):
    code = (
        "main <- function() { kept <- lapply(1:100, function(each) rep(each + 0.5, 2^19)); cat(length(kept)) }; main()"
    )
    result = bench.run(runtime("r"), "-e", code)

    assert (result.stdout, result.causes) == ("100", [])
    assert result.host["peak_bytes"] > 400 * MIB


@pytest.mark.parametrize(("name", "script"), [("julia", "finalizers.jl"), ("r", "finalizers.R")])
def test_a_job_that_is_killed_at_its_limit_collects_once_first(bench, name, script):
    result = bench.run("--limit", "650MiB", runtime(name), EXAMPLES / script)

    assert (result.status, result.stdout, result.causes) == (-9, "", ["uncollected-garbage", "host-limit"])
    assert result.outcome["failure"]["ledger"]["garbage"] > 300 * MIB
