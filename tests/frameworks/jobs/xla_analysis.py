"""XLA's own figures for the step of jax_layers.py on an absent card, by JAX's public calls and without whyoom.

usage: xla_analysis.py DESCRIPTION CARDS [OPTIONS]
"""

import json
import sys
from pathlib import Path

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

description, count = sys.argv.pop(1), sys.argv.pop(1)
job = {}
exec(Path(__file__).with_name("jax_layers.py").read_text().partition("\nplace =")[0], job)
options = job["options"]
cards = topologies.get_topology_desc(platform="cuda", target_config=description, topology=f"1x1x{count}").devices
place = NamedSharding(Mesh(np.array(cards), ("cards",)), PartitionSpec("cards"))


def array(*shape):
    return jax.ShapeDtypeStruct(shape, "float32", sharding=place)


weights = [
    {"in": array(options.width, 2 * options.width), "out": array(2 * options.width, options.width)}
] * options.layers
train = jax.jit(job["step"], donate_argnums=(0, 1) if options.donate else ())
figures = train.lower(weights, weights, array(options.batch, options.width)).compile().memory_analysis()
print(json.dumps({name: getattr(figures, f"{name}_size_in_bytes") for name in ("argument", "output", "alias", "temp")}))
