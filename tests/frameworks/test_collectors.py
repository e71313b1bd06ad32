"""Julia and R: dead bytes are measured, and what is alive is never called garbage."""

import textwrap

import pytest
from bench import MIB, marked_line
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


@pytest.mark.parametrize("limit", [0, 500 * MIB])
def test_the_drivers_pool_is_looked_into(bench, limit):
    script = JOBS / "driver_pool.jl"
    result = bench.run("--gpu", "t4", "--gpu-memory", "1GiB", runtime("julia"), "-t2", script, "garbage", limit)

    ledger = result.gpu["ledger"]
    assert (result.report["prediction"]["verdict"], result.causes) == ("fits", ["uncollected-garbage"])
    assert ledger["held"] == pytest.approx(16 * 8 * MIB, abs=16 * MIB)
    assert ledger["held"] + ledger["garbage"] == (496 if limit else 896) * MIB
    assert ledger.get("cached", 0) == (16 if limit else 0) * MIB  # the pool grows by 32 MiB at a time
    assert result.finding["where"]["file"] == str(script)


@pytest.mark.parametrize(("kind", "status"), [("needed", "out_of_memory"), ("fails", "failed")])
def test_a_refusal_counts_only_if_no_collection_cured_it(bench, kind, status):
    result = bench.run("--gpu", "t4", "--gpu-memory", "1GiB", runtime("julia"), JOBS / "driver_pool.jl", kind)

    assert (result.outcome["status"], result.outcome["survived"]) == (status, [])
    assert "whyoom fit" not in result.stderr  # it has no lever for Julia


def test_the_line_that_made_julias_dead_buffers_is_the_users_and_not_a_packages(bench):
    (bench.folder / ".julia" / "packages").mkdir(parents=True)
    bench.script(
        """
        function buffer()
            data = Libc.malloc(4 << 20)
            fill!(unsafe_wrap(Array, Ptr{UInt8}(data), 4 << 20), 1)
            finalizer(dead -> Libc.free(dead[]), Ref(data))
        end
        """,
        ".julia/packages/Buffers/buffers.jl",
    )
    script = bench.script(
        """
        include(".julia/packages/Buffers/buffers.jl")
        weights = buffer()
        for step in 1:150
            buffer()  # change this
            Libc.systemsleep(0.02)
        end
        """,
        "job.jl",
    )
    result = bench.run(runtime("julia"), script)

    assert (result.finding["where"]["file"], result.finding["where"]["line"]) == (str(script), marked_line(script))
    assert_forecast(result)


R_CALLS = {
    "compiled": 'for (step in 1:150) {\n  pause()\n  .Call("filled", 2^20, step)  # change this\n}',
    "interpreted": 'compiler::enableJIT(0)\nfor (i in 1:150) {\npause()\n.Call("filled", 2^20, 1)  # change this\n}',
    "piped": "for (step in 1:150) {\n  pause()\n  (2^20) |> packaged(value = -1.5)  # change this\n}",
    "sourced": 'source("steps.R")\nfor (step in 1:150) one_step("a \\"#\\" b")',
}


@pytest.mark.parametrize("kind", R_CALLS)
def test_the_line_that_made_rs_dead_buffers_is_found_without_source_references(bench, kind):
    bench.script((EXAMPLES / "finalizers.c").read_text(), "finalizers.c")
    assert bench.bare("R", "CMD", "SHLIB", "finalizers.c").status == 0
    steps = bench.script("one_step <- function(name) {\n  pause()\n  packaged(2^20, 3L)  # change this\n}", "steps.R")
    start = """
        dyn.load("finalizers.so")
        pause <- function() Sys.sleep(0.02)  # packaged(2^20, 3L)
        packaged <- function(length, value) .Call("filled", length, value, PACKAGE = "finalizers")
        environment(packaged) <- asNamespace("stats")
        """
    script = bench.script(textwrap.dedent(start) + R_CALLS[kind], "the job.R")
    result = bench.run(runtime("r"), script.name)

    culprit = steps if kind == "sourced" else script
    assert (result.finding["where"]["file"], result.finding["where"]["line"]) == (str(culprit), marked_line(culprit))
    assert_forecast(result)


def assert_forecast(result):
    """The jobs leave 4 MiB behind, and then wait for 20 ms."""
    growth, room = result.host["growth"], result.host["capacity_bytes"] - result.host["peak_bytes"]
    assert (growth["bytes_per_step"], growth["full_at_step"]) == (None, None)
    assert 0 < growth["bytes_per_second"] < 1.2 * 4 * MIB / 0.02
    assert growth["full_in_seconds"] == pytest.approx(room / growth["bytes_per_second"], rel=0.05)
    assert any("a second" in line for line in result.finding["evidence"])
