"""How far the job has got: its passes, steps, stages and named phases."""
