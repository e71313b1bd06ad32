"""Folders laid out as the kernel's documentation describes the two versions."""

import shutil

from whyoom.observe.supervisor import cgroup

UNLIMITED = "9223372036854771712\n"


def lay_out(folder, membership, mounts, files, process="self"):
    mountinfo = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n" + mounts.replace("HERE", str(folder))
    for name, text in {f"{process}/cgroup": membership, "self/mountinfo": mountinfo, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return cgroup.find(folder / process)


def test_version_2_takes_the_tightest_limit_among_its_ancestors(tmp_path):
    found = lay_out(
        tmp_path,
        "0::/slurm/job/step/task\n",
        "30 22 0:26 / HERE/the\\040groups rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
        {
            "the groups/slurm/memory.max": "9000\n",
            "the groups/slurm/job/memory.max": "4000\n",
            "the groups/slurm/job/step/memory.max": "max\n",
            "the groups/slurm/job/step/memory.events": "low 0\nmax 12\noom 3\noom_kill 2\noom_group_kill 0\n",
            "the groups/slurm/job/step/task/cgroup.procs": "",
        },
    )

    assert (found.limit(), found.kills()) == (4000, 2)


def test_version_1_in_a_container_whose_mount_starts_at_its_own_group(tmp_path):
    found = lay_out(
        tmp_path,
        "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n0::/\n",
        "31 22 0:27 / HERE/unified rw - cgroup2 cgroup2 rw\n"
        "32 22 0:28 /docker/abc HERE/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 22 0:29 /docker/abc HERE/memory rw - cgroup cgroup rw,memory\n",
        {
            "memory/memory.limit_in_bytes": UNLIMITED,
            "memory/memory.stat": "cache 0\nhierarchical_memory_limit 5000\n",
            "memory/memory.oom_control": "oom_kill_disable 0\nunder_oom 0\noom_kill 7\n",
        },
    )

    assert (found.limit(), found.kills()) == (5000, 7)


def watched_container(folder):
    return lay_out(
        folder,
        "0::/system/box\n",
        "30 22 0:26 / HERE/groups rw - cgroup2 cgroup2 rw\n",
        {
            "77/mountinfo": f"90 80 0:26 /system/box {folder}/groups ro - cgroup2 cgroup2 rw\n",
            "groups/system/memory.events": "oom_kill 5\n",
            "groups/system/box/memory.events": "oom_kill 0\n",
            "groups/system/box/memory.max": "3000\n",
        },
        process="77",
    )


def test_a_container_that_is_watched_from_outside_is_found_by_the_watchers_mounts(tmp_path):
    found = watched_container(tmp_path)

    assert (found.limit(), found.kills()) == (3000, 0)


def test_a_group_that_was_removed_does_not_inherit_its_parents_kills(tmp_path):
    found = watched_container(tmp_path)
    shutil.rmtree(tmp_path / "groups/system/box")

    assert found.kills() is None


def test_a_group_outside_the_watchers_namespace_does_not_get_the_watchers_limit(tmp_path):
    found = lay_out(
        tmp_path,
        "0::/../another\n",
        "30 22 0:26 / HERE/groups rw - cgroup2 cgroup2 rw\n",
        {"groups/memory.max": "3000\n", "groups/memory.events": "oom_kill 1\n"},
        process="77",
    )

    assert (found.limit(), found.kills()) == (None, None)


def test_an_old_kernel_without_a_limit_or_a_count_gives_neither(tmp_path):
    found = lay_out(
        tmp_path,
        "4:memory:/\n",
        "33 22 0:29 / HERE/memory rw - cgroup cgroup rw,memory\n",
        {"memory/memory.limit_in_bytes": UNLIMITED, "memory/memory.oom_control": "oom_kill_disable 0\n"},
    )

    assert (found.limit(), found.kills()) == (None, None)


def test_a_machine_without_cgroups_gives_neither(tmp_path):
    found = cgroup.find(tmp_path)

    assert (found.limit(), found.kills()) == (None, None)
