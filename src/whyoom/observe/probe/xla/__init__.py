"""XLA's compiled programs: what each needs, and in `card`, a GPU on which JAX runs them without one."""

ABLE_VERSIONS = "0.10 to 0.12"  # of JAX, on a virtual card
