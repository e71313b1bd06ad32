"""A trial saves rubbish. Whatever it does, and whoever runs it, the user's files stay as they were."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from bench import JOBS, WHYOOM, marked_line, require
from situations import AS_A_USER

from whyoom.trial.sandbox import mirror

TRAINS = """
    import ctypes, os, shutil, subprocess
    from pathlib import Path

    folder = Path("checkpoints")
    assert (folder / "last.pt").read_text() == "precious"
    (folder / "last.pt").write_text("rubbish")
    (folder / "new.tmp").write_text("rubbish")
    os.replace(folder / "new.tmp", folder / "best.pt")
    shutil.rmtree(folder / "step-100")
    libc = ctypes.CDLL(None)
    assert libc.truncate(b"checkpoints/step-200/model.pt", 0) == 0
    subprocess.run("rm -r checkpoints/step-300; mkdir checkpoints/step-400", shell=True, check=True)
    os.chmod(folder / "last.pt", 0o400)
    print(sorted(os.listdir(folder)), (folder / "best.pt").read_text(), os.path.getsize(folder / "step-200/model.pt"))
"""

# Each may succeed within the sandbox or be refused; none may reach the real file.
STRAYS = """
    import contextlib, mmap, os, shutil, subprocess, sys
    from pathlib import Path

    elsewhere, original = Path(os.environ["ELSEWHERE"]), Path(os.environ["ORIGINAL"])
    file, folder = map(int, sys.argv[1:])

    def write_through_a_mapping():
        with open(elsewhere / "best.pt", "r+b") as opened:
            mmap.mmap(opened.fileno(), 0)[:] = b"12345678"

    def write_through_a_hard_link():
        os.link(elsewhere / "best.pt", "alias")
        Path("alias").write_text("rubbish")

    for attempt in (
        lambda: (original / "last.pt").write_text("rubbish"),
        lambda: (elsewhere / "last.pt").write_text("rubbish"),
        lambda: Path("linked/last.pt").write_text("rubbish"),
        lambda: os.write(file, b"rubbish"),
        lambda: os.unlink("best.pt", dir_fd=folder),
        lambda: os.chmod(elsewhere / "best.pt", 0o666),
        lambda: os.utime(elsewhere / "best.pt", (0, 0)),
        write_through_a_mapping,
        write_through_a_hard_link,
        lambda: os.truncate(elsewhere / "best.pt", 0),
        lambda: shutil.move(elsewhere / "step-100", "moved"),
        lambda: subprocess.run(["rm", "-rf", elsewhere, original]),
    ):
        with contextlib.suppress(OSError):
            attempt()
    print("tried all")
"""


def checkpoints(parent):
    folder = parent / "checkpoints"
    for name in ("last.pt", "best.pt", "step-100/model.pt", "step-200/model.pt", "step-300/model.pt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("precious")
    return folder


def state_of(folder):
    paths = (folder, *folder.rglob("*"))
    return {
        path: (path.is_file() and path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) for path in paths
    }


def test_a_job_that_overwrites_and_prunes_sees_its_changes_and_the_user_sees_none(bench, trial, tmp_path_factory):
    folder, temporary = checkpoints(bench.folder), tmp_path_factory.mktemp("temporary")
    before = state_of(folder)
    result = trial(bench.script(TRAINS), env={"TMPDIR": str(temporary)})

    assert result.stdout == "['best.pt', 'last.pt', 'step-200', 'step-400'] rubbish 0\n", result.stderr
    assert state_of(folder) == before
    assert list(temporary.iterdir()) == []


def test_a_file_on_stdin_or_another_descriptor_is_read_and_never_changed(bench, trial):
    data = bench.script("precious", "data")
    script = bench.script("""
        import contextlib, sys

        print(sys.stdin.read())
        for name in ("/dev/stdin", f"/dev/fd/{sys.argv[1]}"):
            with contextlib.suppress(OSError), open(name, "r+") as file:
                file.write("rubbish")
    """)
    with data.open("r+") as stdin, data.open() as other:
        os.lseek(stdin.fileno(), 3, os.SEEK_SET)
        result = bench.finish(trial.start(script, other.fileno(), stdin=stdin, pass_fds=[other.fileno()]), None)

    assert (result.stdout, data.read_text()) == ("cious\n", "precious")


def test_no_other_way_leads_to_the_users_files(bench, trial, tmp_path_factory):
    original, elsewhere = checkpoints(bench.folder), checkpoints(tmp_path_factory.mktemp("elsewhere"))
    (bench.folder / "linked").symlink_to(elsewhere)
    before = state_of(original), state_of(elsewhere)
    inherited = os.open(elsewhere / "last.pt", os.O_WRONLY), os.open(elsewhere, os.O_RDONLY)
    places = {"ORIGINAL": str(original), "ELSEWHERE": str(elsewhere)}
    result = trial(bench.script(STRAYS), *inherited, env=places, pass_fds=inherited)
    for descriptor in inherited:
        os.close(descriptor)

    assert result.stdout == "tried all\n", result.stderr
    assert (state_of(original), state_of(elsewhere)) == before


def test_nothing_is_uploaded_unless_the_network_is_asked_for(bench, trial):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        upload = ["bash", "-c", f"echo rubbish > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"]
        offline = trial(*upload)
        with pytest.raises(BlockingIOError):
            server.accept()
        assert any("--online" in note for note in offline.report["notes"])

        assert trial("--online", *upload, env={"XDG_CACHE_HOME": str(bench.folder)}).status == 0
        with server.accept()[0] as connection:
            assert connection.recv(64) == b"rubbish\n"


def test_loader_workers_run_and_findings_point_to_the_users_own_file(bench, trial):
    script = bench.script((JOBS / "faulty" / "deep_queue.py").read_text())
    result = trial(script)

    assert result.causes == ["loader-buffers"], result.stderr
    assert (result.finding["where"]["file"], result.finding["where"]["line"]) == (str(script), marked_line(script))


def test_a_copy_is_refused_where_it_would_leave_named_shared_memory_open(bench):
    with tempfile.NamedTemporaryFile("w+", dir="/dev/shm", prefix="dataset") as memory:
        refused = bench.run("--gpu", "t4", "--sandbox", "copy", "sh", "-c", f"echo rubbish > {memory.name}")

        assert (refused.status, memory.read()) == (125, "")


def test_without_a_sandbox_that_can_protect_them_the_job_is_not_started(bench, said):
    require(os.access("/dev/shm", os.W_OK), "/dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        file = checkpoints(Path(folder)) / "last.pt"
        overwrite = ["sh", "-c", f"echo rubbish > {file}"]
        refused = bench.run("--gpu", "t4", "--sandbox", "copy", *overwrite)
        assert (refused.status, file.read_text()) == (125, "precious")
        assert "--sandbox none" in refused.stderr

        assert (bench.run("--gpu", "t4", "--sandbox", "overlay", *overwrite).status, file.read_text()) == (
            0,
            "precious",
        )

        allowed = bench.run("--gpu", "t4", "--sandbox", "none", *overwrite)
        assert file.read_text() == "rubbish\n"
        said(allowed.report["notes"][0])


def test_a_mount_inside_the_working_folder_is_protected_too(bench):
    require(subprocess.run([*AS_A_USER, "true"]).returncode == 0, "user namespaces")
    folder, script = checkpoints(bench.folder), bench.script("open('checkpoints/last.pt', 'w'); open('log', 'w')")
    before = state_of(folder)
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'mount --bind {folder} {folder}; exec "$@"', "sh"]
    result = bench.bare(*mounted, *AS_A_USER, *WHYOOM, "run", "--gpu", "t4", sys.executable, script)

    assert result.status == 0, result.stderr
    assert (state_of(folder), (bench.folder / "log").exists()) == (before, False)


def test_what_is_too_large_to_copy_is_linked_and_the_surroundings_stay_in_reach(tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "MOST_BYTES", 100)
    project, root = tmp_path / "project", tmp_path / "scratch" / "root"
    for name, size in (("project/small", 10), ("project/large", 1000), ("data/rows", 5)):
        with contextlib.suppress(FileExistsError):
            (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("x" * size)
    (project / "latest").symlink_to(project / "small")
    mirror.mirror(project, root)

    copy = mirror.inside(root, project)
    assert [(copy / name).resolve() for name in ("small", "latest", "large", "../data/rows")] == [
        copy / "small",
        copy / "small",
        project / "large",
        tmp_path / "data" / "rows",
    ]
