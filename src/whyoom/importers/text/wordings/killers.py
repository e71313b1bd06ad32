"""Those who end a job for its memory: the kernel, schedulers, containers and Ray; and kills that name no reason."""

import re

from msgspec.structs import replace

from whyoom.base.units import KIB, MIB
from whyoom.importers.text.wording import Near, Wording, pattern, values
from whyoom.record.messages import Message, Trait

_KILL = Message("The job", "hint", "host", "kill", "a process got SIGKILL, which is how the kernel frees memory")
_BUS = Message("The job", "doubt", "shm", meaning="a process died of a bus error, as one does when /dev/shm is full")
_RANK = (r"local_rank: {rank:int}",)
_SHELL = re.compile(r"(^|\d\s+|[\])%s]\s*|: )killed(: 9|\s{2,}\S.*|\s+python.*|\s*\(core dumped\))?$", re.IGNORECASE)
LEAST_LIMIT_IN_BYTES = 512 * MIB


def _by(speaker: str, trait: Trait) -> Message:
    return Message(speaker, "proof", "host", trait)


def _victim(message: Message, near: Near) -> Message:
    return replace(message, own=message.allocated)


def _slurm(message: Message, near: Near) -> Message:
    """Older releases count in KiB and newer ones in bytes, and neither says so."""
    if message.allocated and message.capacity and message.capacity < LEAST_LIMIT_IN_BYTES:
        return replace(message, allocated=message.allocated * KIB, capacity=message.capacity * KIB)
    return message


def _touched(message: Message, near: Near) -> Message:
    if "atsomepoint" not in near.after[:40]:
        return message
    meaning = "the job touched its SLURM limit, which is also said of jobs that only filled the page cache"
    return replace(message, weight="warning" if near.has("swapped out") else "doubt", meaning=meaning)


def _container(message: Message, near: Near) -> Message | None:
    if re.match(r'oomkilled"?[:=]false', near.after):
        return None
    # `kubectl describe` gives each container's limits after its state. Elsewhere they may be any container's.
    limit = pattern(r'limits"?:(?:(?!requests).){0,120}? memory"?:"?{capacity}')
    around = near.paste.dense[max(0, near.offset - 3000) : near.offset + 3000]
    found = [own] if (own := limit.search(near.after)) else list(limit.finditer(around))
    sizes = {values(each).get("capacity") for each in found}
    return replace(message, capacity=sizes.pop()) if len(sizes) == 1 else message


def _ray(message: Message, near: Near) -> Message:
    if found := re.search(r"isused\(([\d.,]{1,9})/([\d.,]{1,9})gb\)", near.after):
        sizes = near._replace(after=f"{found[1]}gb/{found[2]}gb").figures("{allocated}/{capacity}")
        return replace(message, **sizes)
    return message


def _shell(message: Message, near: Near) -> Message | None:
    return message if _SHELL.search(near.line.text[-200:]) else None


WORDINGS = (
    Wording("memory cgroup out of memory", _by("The kernel", "limit")),
    Wording("constraint=constraint_memcg", _by("The kernel", "limit")),
    Wording("killed as a result of limit of", _by("The kernel", "limit")),
    Wording("memory: usage", _by("The kernel", "limit"), ("usage [0-9]+kb, limit {capacity}",), needs=("failcnt",)),
    Wording("constraint=constraint_none", _by("The kernel", "machine")),
    Wording("invoked oom-killer", _by("The kernel", "")),
    Wording("out of memory: kill", _by("The kernel", "machine"), (r"process \d+ \({victim:name}\)",)),
    Wording(
        "killed process",
        _by("The kernel", ""),
        (r"^killed process \d+ (?:,uid\d+,)? \({victim:name}\)", "anon-rss: {allocated}", "shmem-rss: {shared}"),
        needs=("total-vm",),
        refine=_victim,
        reach=160,
    ),
    Wording("killed by the oom killer", _by("systemd", "")),
    Wording("failed with result 'oom-kill'", _by("systemd", "")),
    Wording("systemd-oomd", _by("systemd-oomd", "machine"), needs=("killed",)),
    Wording("earlyoom", _by("earlyoom", "machine"), ("vmrss {own}",), needs=("sending SIG",)),
    Wording("oom-kill event", _by("SLURM", "limit")),
    Wording("oom_kill event", _by("SLURM", "limit")),
    Wording(": out of memory", _by("SLURM", "limit"), needs=("srun: error",), reach=20),
    Wording("out_of_me", _by("SLURM", "limit"), needs=("0:125", "OUT_OF_ME+", "State: OUT_OF"), reach=60),
    Wording("exceeded job memory limit", _by("SLURM", "limit"), refine=_touched),
    Wording("exceeded step memory limit", _by("SLURM", "limit"), refine=_touched),
    Wording(
        "exceeded memory limit (", _by("SLURM", "limit"), (r"\({allocated:bytes}>{capacity:bytes}\)",), refine=_slurm
    ),
    Wording(
        "term_memlimit", _by("LSF", "limit"), ("max memory: {allocated}", "requested memory: {capacity}"), reach=900
    ),
    Wording("job killed: mem", _by("PBS", "limit"), ("mem {allocated} exceeded limit {capacity}",)),
    Wording("job killed: vmem", _by("PBS", "limit")),
    Wording("gone over memory limit", _by("HTCondor", "limit")),
    Wording("beyond physical memory limits", _by("YARN", "limit"), ("usage: {allocated} of {capacity}",)),
    Wording("oomkilled", _by("The container", "limit"), refine=_container),
    Wording("low on resource: memory", _by("Kubernetes", "machine"), ("was using {own}",)),
    Wording("after using all available ram", _by("Colab", "machine")),
    Wording("tried to allocate more memory than is available", _by("Kaggle", "machine")),
    Wording(
        "memory on the node (",
        _by("Ray", "machine"),
        ("was {allocated} / {capacity}", "memory used={own}"),
        reach=900,
    ),
    Wording("node running low on memory", _by("Ray", "machine")),
    Wording("killed due to memory pressure", _by("Ray", "machine")),
    Wording("of the memory on node", _by("Ray", "machine"), needs=("is used",), refine=_ray),
    Wording("objectstorefullerror", replace(_by("Ray", ""), meaning="its object store is full")),
    *(
        Wording(cue, _KILL, _RANK, reach=60)
        for cue in (
            "exitcode: -9",
            "exit code -9",
            "exit status -9",
            "return code = -9",
            "exit code 137",
            "exit code: 137",
            "exit status 137",
            "exited with code 137",
            "exited (137)",
            "signal 9 (",
            "sigkill: 9",
            "sigkill(-9)",
            "signal sigkill",
        )
    ),
    *(
        Wording(cue, replace(_KILL, weight="doubt", meaning="the notebook's kernel died, as it does when RAM runs out"))
        for cue in ("kernel appears to have died", "the kernel crashed while", "appears to have died. it will")
    ),
    Wording("exitcode: -7", _BUS, _RANK, reach=60),
    Wording("signal sigbus", _BUS),
    Wording("bus error (core dumped)", _BUS),
    Wording("caught signal 7", _BUS),
    Wording("killed", _KILL, refine=_shell, last_resort=True),
)
