"""The lives of arrays within a program that XLA has compiled."""

from whyoom.observe.probe.xla import hlo, temporaries

PROGRAM = """HloModule jit_step, input_output_alias={ {0}: (0, {}, may-alias) }, entry_computation_layout={}

ENTRY %main (weights: f32[8,8], x: bf16[4,8]) -> (f32[8,8]) {
  %weights = f32[8,8]{1,0} parameter(0)
  %x = bf16[4,8]{1,0} parameter(1)
  %same = f32[8,8]{1,0} copy(%weights)
  %early = f32[4,8]{1,0} convert(%x), metadata={op_name="jit(step)/jvp()/convert"}
  %saved = f32[4,8]{1,0} dot(%early, %same), metadata={op_name="jit(step)/jvp()/dot_general"}
  %wide = f32[4,64]{1,0} broadcast(%saved), metadata={op_name="jit(step)/transpose(jvp())/broadcast_in_dim"}
  %view = f32[32,8]{1,0} bitcast(%wide)
  %new = f32[8,8]{1,0} fusion(%view, %saved, %same), metadata={op_name="jit(step)/transpose(jvp())/mul"}
  ROOT %all = (f32[8,8]{1,0}) tuple(%new)
}
"""


def test_arguments_results_views_and_the_dead_are_no_temporaries():
    lives = temporaries.at_the_fullest(hlo.Module(PROGRAM))

    assert [(life.maker.name, life.value.size, life.role) for life in lives] == [
        ("saved", 4 * 8 * 4, "saved"),
        ("wide", 4 * 64 * 4, "backward"),
    ]


def test_a_copy_of_an_argument_that_is_not_donated_is_one():
    kept = PROGRAM.replace("input_output_alias={ {0}: (0, {}, may-alias) }, ", "")

    assert "same" in [life.maker.name for life in temporaries.at_the_fullest(hlo.Module(kept))]
