"""Whether two runs computed the same, from what they printed and from their backward passes."""

import pytest

from whyoom.experiments.fix.proof import Spoiled, printed, prove
from whyoom.experiments.fix.proof.results import Origin, Results, Series


def results(text="", losses=(), cut_short=None, origin=Origin.STDOUT):
    """`losses` has a list for each rank."""
    made = Results(cut_short=cut_short)
    for rank, values in enumerate(losses):
        made.series[Series(Origin.LOSSES, position=rank)] = list(map(str, values))
        made.series[Series(Origin.GRAPHS, position=rank)] = ["7"] * len(values)
    printed.read(text, Series(origin), made)
    return made


def verdict(plain, cured, again=None, origin=Origin.STDOUT):
    first, second, third = (results(text, origin=origin) for text in (plain, cured, again or plain))
    return prove(first, second, lambda: third)


@pytest.mark.parametrize(
    ("plain", "cured"),
    [
        ("loss 0.52 (1.3s)", "loss 0.52 (0.9s)"),
        ("loss: 0.52 | step time: 1.3 | 41.0 img/s", "loss: 0.52 | step time: 0.9 | 57.5 img/s"),
        ("[2025-01-02 10:11:12,345] loss=0.52", "[2025-01-03 10:12:40,001] loss=0.52"),
        ("loss 0.52 peak 1.21 GiB, max_mem 1240.5", "loss 0.52 peak 0.40 GiB, max_mem 410.0"),
        ("peak memory (MB): 1240.5 loss 0.52", "peak memory (MB): 410.0 loss 0.52"),
        ("{'loss': 0.52, 'train_runtime': 4.1}", "{'loss': 0.52, 'train_runtime': 3.2}"),
        ("tensor(0.5200, grad_fn=<AddBackward0>)", "tensor(0.5200)"),
        ("\r 50%|# | 1/2 [00:01, 3.1it/s, loss=0.7]\nloss 0.52", "\r 75%|##| 3/4 [00:02, 4it/s, loss=0.6]\nloss 0.52"),
        ("\r100%|##| 2/2 [00:01<00:00, 3.1it/s, loss=0.7]", "\r100%|##| 2/2 [00:02<00:00, 1.2s/it, loss=0.7]"),
        ("\r5it [00:01, 3.1it/s]\nloss 0.52", "\r7it [00:01, 4.0it/s]\r8it [00:02, 4.0it/s]\nloss 0.52"),
        ("job.py:43: UserWarning: at 0.5\n\x1b[1mloss\x1b[0m 0.52\r", "job.py:44: UserWarning: at 0.5\nloss 0.52"),
        ("loss 0.52 at 12.0 it/s, 410M, 1m 3s", "loss 0.52 at 14.5 it/s, 90M, 2m 5s"),
        ("loss 0.52 loss_time 1.3", "loss 0.52 loss_time 0.9"),
        ("score 0.291436", "score 0.291437"),
        ("loss nan 0.5", "loss nan 0.5"),
    ],
)
def test_times_sizes_progress_and_rounding_are_no_change(plain, cured):
    assert verdict(plain + "\n", cured + "\n").status == "same"


@pytest.mark.parametrize(
    ("plain", "cured"),
    [
        ("loss 0.52 (1.3s)", "loss 0.53 (1.3s)"),
        ("took 1.3 s, mean loss: 0.52", "took 1.3 s, mean loss: 0.53"),
        ("3 0.52", "3 0.53"),
        ("correct 41", "correct 40"),
        ("loss 1e-05", "loss nan"),
        ("loss 0.5\nloss 0.4", "loss 0.5"),
        ("loss -85.50 at 12.0 it/s", "loss 14.50 at 12.0 it/s"),
        ("mae -85.50 K", "mae 14.50 K"),
        ("rmse 3.5 s", "rmse 3.6 s"),
        ("height 1.50 m", "height 1.60 m"),
        ("sentiment 0.50", "sentiment 0.60"),
        ("members 0.50", "members 0.60"),
        ("memory_loss 0.50", "memory_loss 0.60"),
        ("Warning: loss 0.50", "Warning: loss 0.60"),
        ("best: cat", "best: dog"),
        ("best: cat", "best: cat\nmismatch"),
        ("ids 1 2 3", "ids 1 2"),
        ("\r100%|##| 2/2 [00:01<00:00, 3.1it/s, loss=0.7]", "\r100%|##| 2/2 [00:01<00:00, 3.1it/s, loss=0.6]"),
        ("\r 50%|# | 1/2 [00:01<00:01, 3.1it/s]loss 0.5", "\r 50%|# | 1/2 [00:01<00:01, 3.1it/s]loss 0.6"),
    ],
)
def test_anything_else_is(plain, cured):
    assert verdict(f"lr 0.001\n{plain}\n", f"lr 0.001\n{cured}\n").status == "changed"


def test_on_stderr_a_cure_may_silence_a_message_but_not_change_a_number():
    assert verdict("slow path 1.5\nloss 0.5\n", "loss 0.5\n", origin=Origin.STDERR).status == "same"
    assert verdict("norm 1.5\nloss 0.5\n", "norm 1.6\nloss 0.5\n", origin=Origin.STDERR).status == "changed"


def test_what_moves_between_plain_runs_is_left_out_and_named_unless_it_is_a_loss():
    steady = verdict("loss 0.5 dt 1.1\n", "loss 0.5 dt 1.2\n", "loss 0.5 dt 1.3\n")
    assert steady.status == "same" and "`dt`" in steady.summary
    assert verdict("loss 0.5\nqzx\n", "loss 0.5\nwvk\n", "loss 0.5\njjp\n").status == "same"
    assert verdict("loss 0.5 lr 0.1\n", "loss 0.6 lr 0.1\n", "loss 0.7 lr 0.1\n").status == "not_repeatable"
    assert verdict("1 0.5\n", "1 0.6\n", "1 0.7\n").status == "not_repeatable"


def test_a_difference_quotes_no_secret(said):
    changed = verdict("password=hunter2 0.5\n", "password=hunter2 0.6\n")
    said(changed.summary)
    assert "hunter2" not in verdict("password=hunter2 cat\n", "password=hunter2 dog\n").summary


def test_the_losses_speak_for_a_silent_job(said):
    plain = results(losses=[[0.5, 0.4]])
    said(prove(plain, plain, lambda: plain).summary)
    changed = prove(plain, results(losses=[[0.5, 0.3]]), lambda: plain)
    assert changed.status == "changed"
    said(changed.summary)


@pytest.mark.parametrize(("cut_short", "status"), [(None, "same"), ("was stopped", "cut_short")])
def test_ranks_may_print_in_any_order(cut_short, status):
    def ranks(*losses):
        return results("".join(f"loss {loss}\n" for loss in losses), [[0.1], [0.2]], cut_short)

    plain = ranks(0.1, 0.2, 0.3, 0.4)
    assert prove(plain, ranks(0.2, 0.1, 0.4, 0.3), lambda: plain).status == status
    assert prove(plain, ranks(0.2, 0.5, 0.4, 0.3), lambda: plain).status == "changed"


def test_equal_counters_prove_nothing():
    assert verdict("epoch 1 done in 2.5s\n", "epoch 1 done in 2.5s\n").status == "nothing_to_compare"


def test_a_run_that_was_cut_short_can_show_a_change_and_never_a_proof(said):
    plain, whole = results("loss 0.5\n", cut_short="ran out of memory"), results("loss 0.5\nloss 0.4\n")

    said(prove(plain, whole, lambda: plain).summary)
    assert prove(whole, plain, lambda: whole).status == "cut_short"
    assert prove(plain, results("loss 0.6\nloss 0.4\n"), lambda: plain).status == "changed"


def test_results_that_nonsense_does_not_change_prove_nothing():
    plain = results("lr 0.001\nmean 0.5\n")
    shown, unseen = Spoiled("rows", results("lr 0.001\nmean 3.0\n")), Spoiled("labels", plain)

    assert prove(plain, plain, lambda: plain, [shown]).status == "same"
    unproved = prove(plain, plain, lambda: plain, [shown, unseen])
    assert unproved.status == "nothing_to_compare" and "`labels`" in unproved.summary


@pytest.mark.parametrize(
    ("again", "cured", "spoiled", "status"),
    [
        pytest.param(14.5, -85.5, 3.0, "nothing_to_compare", id="a result"),
        pytest.param(14.5, 4.5, 4.5, "same", id="a size"),
        pytest.param(14.7, 14.2, 14.9, "same", id="a time"),
    ],
)
def test_a_result_that_is_named_like_a_cost_is_told_by_how_it_moves(again, cured, spoiled, status):
    plain, again, cured = (results(f"spread 0.5 peak {peak}\n") for peak in (14.5, again, cured))
    nonsense = Spoiled("rows", results(f"spread 0.0 peak {spoiled}\n"))

    assert prove(plain, cured, lambda: again, [nonsense]).status == status
