"""A trial reaches its own processes and servers, and no others. The others here are the tests' own."""

import contextlib
import ctypes
import os
import resource
import select
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from bench import TWO_RANKS, WHYOOM, require, wait_until
from situations import Trial


@pytest.fixture
def outsider():
    with subprocess.Popen(["sleep", "300"], start_new_session=True) as process:
        yield process
        process.kill()


@pytest.fixture
def system_folder():
    """Where servers keep their sockets, and no argument leads."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


def test_no_process_outside_is_signalled_or_changed(bench, trial, outsider):
    script = bench.script(f"""
        import os, resource, signal

        pid = {outsider.pid}
        os.kill(pid, 0)
        for attempt in (
            lambda: os.kill(pid, signal.SIGKILL),
            lambda: os.killpg(pid, signal.SIGKILL),
            lambda: signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGKILL),
            lambda: os.setpriority(os.PRIO_PROCESS, pid, 19),
            lambda: os.sched_setaffinity(pid, [0]),
            lambda: resource.prlimit(pid, resource.RLIMIT_NOFILE, (5, 5)),
        ):
            try:
                attempt()
            except PermissionError:
                print("refused")
    """)
    result = trial(script)

    assert result.stdout.split() == ["refused"] * 6, result.stderr
    assert outsider.poll() is None
    assert resource.prlimit(outsider.pid, resource.RLIMIT_NOFILE) == resource.getrlimit(resource.RLIMIT_NOFILE)


def test_a_signal_to_its_group_ends_its_own_and_spares_the_script_around_whyoom(bench, trial):
    job = 'sleep 300 & sleep 0.2; trap "" TERM; kill 0; wait $!; echo "ended with $?"'
    around = ["sh", "-c", '"$@"; echo survived', "sh"]
    result = bench.bare(*around, *trial.command, "bash", "-c", job, start_new_session=True)

    assert result.stdout == "ended with 143\nsurvived\n", result.stderr


def test_its_own_processes_and_servers_work_under_a_hail_of_signals(bench, trial):
    script = bench.script("""
        import os, signal, socket, subprocess, tempfile

        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
        own = [(socket.AF_UNIX, name) for name in (tempfile.mktemp(), "relative", "\\0abstract-%d" % os.getpid())]
        for family, address in (*own, (socket.AF_INET, ("127.0.0.1", 0))):
            server = socket.create_server(address, family=family)
            for _ in range(200):
                with socket.socket(family) as client:
                    client.connect(server.getsockname())
                    client.sendmsg([b"x"])
                    assert server.accept()[0].recv(1) == b"x"
        child = subprocess.Popen(["sleep", "300"])
        for _ in range(1000):
            os.kill(child.pid, signal.SIGCONT)
        child.terminate()
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(child.wait())
    """)
    result = trial(script)

    assert result.stdout == "-15\n", result.stderr


@pytest.mark.parametrize("network", [[], ["--online"]])
def test_no_server_is_reached_through_a_unix_socket_or_a_pipe(bench, trial, system_folder, network):
    names = [str(system_folder / "db"), str(bench.folder / "db"), f"\0{system_folder}"]
    pipes = [system_folder / "pipe", bench.folder / "pipe"]
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(name, family=socket.AF_UNIX)) for name in names]
        log = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        log.bind(str(system_folder / "log"))
        ours, inherited = (stack.enter_context(each) for each in socket.socketpair())
        for pipe in pipes:
            os.mkfifo(pipe)
        readers = [stack.enter_context(open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb")) for pipe in pipes]
        script = bench.script(f"""
            import contextlib, os, socket

            attempts = [lambda name=name: socket.socket(socket.AF_UNIX).connect(name) for name in {names}]
            datagram = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
            attempts.append(lambda: datagram.sendto(b"x", {log.getsockname()!r}))
            attempts.append(lambda: datagram.sendmsg([b"x"], [], 0, {log.getsockname()!r}))
            attempts.append(lambda: os.write({inherited.fileno()}, b"x"))
            for pipe in ({str(pipes[0])!r}, "pipe"):
                attempts.append(lambda pipe=pipe: os.write(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), b"x"))
            for attempt in attempts:
                with contextlib.suppress(OSError):
                    attempt()
            print("tried all")
        """)
        result = trial(*network, script, pass_fds=[inherited.fileno()], env={"XDG_CACHE_HOME": str(bench.folder)})

        assert result.stdout == "tried all\n", result.stderr
        assert select.select([*servers, log, ours], [], [], 0)[0] == []
        assert [os.read(reader.fileno(), 1) for reader in readers] == [b"", b""]


def test_a_pipe_beside_a_mount_is_not_the_real_one(bench, system_folder):
    (system_folder / "mounted").mkdir()
    os.mkfifo(system_folder / "pipe")
    mount = f'mount -t tmpfs x {system_folder}/mounted && exec "$@"'
    with open(os.open(system_folder / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        job = [*WHYOOM, "run", "--gpu", "t4", "--sandbox", "overlay", "sh", "-c", f"echo x > {system_folder}/pipe"]
        result = bench.bare("unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh", *job)

        assert (result.status, os.read(reader.fileno(), 1)) == (0, b""), result.stderr


def test_root_has_no_power_over_the_machine(trial):
    job = "grep CapEff /proc/self/status; : >> /proc/sys/vm/swappiness && echo opened"
    result = trial("bash", "-c", job)
    reboot = 22

    assert not int(result.stdout.split()[1], 16) >> reboot & 1
    assert "opened" not in result.stdout


ON_A_CLUSTER = """
    import os, socket, sys, torch, torch.distributed as distributed

    os.environ["GLOO_SOCKET_IFNAME"] = sys.argv[1]  # as a launcher's script sets it
    distributed.init_process_group("gloo")
    total = torch.ones(1)
    distributed.all_reduce(total)
    if not distributed.get_rank():
        print(total.item())
    distributed.destroy_process_group()
"""
AS_A_NODE = """
    ip link set lo up; ip address add 192.0.2.10/32 dev lo label lo:ib; hostname node17; mount --bind hosts /etc/hosts
    exec "$@"
"""


@pytest.mark.parametrize("sandbox", ["overlay", "copy"])
def test_ranks_meet_where_the_machines_name_is_no_loopback_address(bench, sandbox):
    require(shutil.which("ip"), "iproute2")
    bench.script("127.0.0.1 localhost\n192.0.2.10 node17\n", "hosts")
    node = ["unshare", "--map-root-user", "--net", "--uts", "--mount", "sh", "-ec", AS_A_NODE, "sh"]
    job = ["python", *TWO_RANKS, bench.script(ON_A_CLUSTER), "lo:ib"]
    result = bench.bare(*node, *WHYOOM, "run", "--gpu", "t4", "--for", "90", "--sandbox", sandbox, *job)

    assert result.stdout == "2.0\n", result.stderr


def test_an_inherited_interface_name_leads_to_loopback(bench):
    job = ["--gpu", "t4", "--sandbox", "overlay", "printenv", "NCCL_SOCKET_IFNAME"]

    assert bench.run(*job, env={"NCCL_SOCKET_IFNAME": "ib0"}).stdout == "lo\n"


@pytest.mark.parametrize("sandbox", ["overlay", "copy"])
def test_the_next_trial_clears_what_a_killed_one_left_and_not_what_a_live_one_has(bench, sandbox, tmp_path_factory):
    trial, temporary = Trial(bench, [], ["--sandbox", sandbox]), tmp_path_factory.mktemp("temporary")
    environment = {"TMPDIR": str(temporary)}
    first = trial.start("sh", "-c", "echo x > saved; sleep 300 > /dev/null 2>&1 & echo $!; wait", env=environment)
    orphan = Path("/proc", first.stdout.readline().strip(), "cwd")
    in_use = set(temporary.iterdir())
    trial("true", env=environment)
    assert set(temporary.iterdir()) == in_use != set()

    first.kill()
    bench.finish(first)
    trial("true", env=environment)
    assert list(temporary.iterdir()) == []
    wait_until(lambda: not os.path.exists(orphan))


def test_no_system_v_memory_outside_is_found(bench, trial):
    libc, key = ctypes.CDLL(None), 0x5EED0000 + os.getpid() % 0x10000
    create, remove = 0o1000, 0
    segment = libc.shmget(key, 4096, create | 0o666)
    assert segment >= 0
    script = bench.script(f"""
        import ctypes

        libc = ctypes.CDLL(None)
        private = libc.shmget(0, 4096, {create} | 0o600)
        print(libc.shmget({key}, 0, 0), libc.shmctl(private, {remove}, None))
    """)
    try:
        assert trial(script).stdout == "-1 0\n"
    finally:
        libc.shmctl(segment, remove, None)
