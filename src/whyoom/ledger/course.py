"""Each pool's total over time, as far as it was sampled."""

from whyoom.ledger.run import Run

Course = list[tuple[float, int]]  # seconds since the launch, and bytes


def courses(run: Run) -> dict[str, Course]:
    found = {"host": [(sample.time, sample.total) for sample in run.samples]}
    for gpu in run.gpus:
        # Without NVML there is only what the allocators reserved, each in its own time.
        times = sorted({each.time for process in gpu.processes for each in process.reserves})
        reserved = ((time, sum(process.reserved_by(time) or 0 for process in gpu.processes)) for time in times)
        found[gpu.name] = gpu.driver.used or list(reserved)
    return {pool: [(time - run.launch.time, size) for time, size in each] for pool, each in found.items() if each}
