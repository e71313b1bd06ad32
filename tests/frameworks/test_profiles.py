"""A device memory profile that JAX itself wrote."""

from bench import MIB, marked_line
from runtimes import runtime


def test_a_jax_profile_has_its_arrays_and_their_lines(bench):
    script = bench.script("""
        import jax
        import jax.numpy as jnp

        kept = [jnp.full((1024, 1024), float(each)) for each in range(8)]  # change this
        other = jax.device_put(jnp.ones((2048, 1024)), jax.devices()[1]).block_until_ready()
        jax.profiler.save_device_memory_profile("memory.prof")
        print(sum(each.nbytes for each in jax.live_arrays()))
    """)
    alive = bench.bare(runtime("jax"), script, env={"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}).printed
    report = bench.explain("memory.prof").report

    assert [(pool["name"], pool["peak_bytes"] // MIB) for pool in report["pools"]] == [("cpu:0", 32), ("cpu:1", 8)]
    assert sum(pool["peak_allocated_bytes"] for pool in report["pools"]) == alive
    assert (report["holders"][0]["bytes"], report["holders"][0]["where"]["line"]) == (32 * MIB, marked_line(script))
