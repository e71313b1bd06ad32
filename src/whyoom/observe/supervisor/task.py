"""Whether whyoom itself was started as one task of many, as under `srun` or `mpirun`."""

import os

from whyoom.base.redaction import printable
from whyoom.record.events import Task

# Each launcher's names for the task's number, the count of tasks, and the job. The innermost launcher comes first.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", ("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID")),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid")),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT")),
    ("PMI_RANK", "PMI_SIZE", ("PBS_JOBID", "LSB_JOBID")),
)


def find() -> Task | None:
    for *numbers, job in _LAUNCHERS:
        number, count = (os.environ.get(name, "") for name in numbers)
        if number.isdecimal() and count.isdecimal() and int(number) < int(count) > 1:
            return Task(int(number), int(count), printable(".".join(filter(None, map(os.environ.get, job)))))
    return None
