"""A tf.data pipeline that keeps decoded images.

usage: python tf_pipeline.py prefetch|shuffle|cache|autotune [--fixed]
"""

import sys
import time

import tensorflow as tf


def decode(number):
    return tf.fill([256, 256, 3], tf.cast(number, tf.float32))


stage, fixed, numbers = sys.argv[1], "--fixed" in sys.argv, tf.data.Dataset.range(800)
images = numbers.map(decode)
if stage == "shuffle":
    images = numbers.shuffle(800, seed=1).map(decode) if fixed else images.shuffle(800, seed=1)
if stage == "cache":
    images = numbers.cache().map(decode) if fixed else images.cache()
depths = {} if fixed else {"prefetch": 50, "autotune": tf.data.AUTOTUNE}
batches = images.batch(16).prefetch(depths.get(stage, 2))

firsts = []
for batch in batches:
    time.sleep(0.005 if firsts else 1.5)
    firsts.append(int(batch[0, 0, 0, 0]))
print(firsts)
