"""A cluster that is broken ends a run in one line. Every scheduler here is started on loopback by its test."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest

from facefit import FacefitError
from facefit.executors import open_executor

distributed = pytest.importorskip("distributed")

SHORT_SECONDS = 1.0
# Makes facefit look absent, and then starts a scheduler or a worker.
WITHOUT_FACEFIT = "import sys; sys.modules['facefit'] = None\n"
SCHEDULER = """
import asyncio, distributed
async def serve():
    async with distributed.Scheduler(host="127.0.0.1", port=0, dashboard_address="127.0.0.1:0") as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()
asyncio.run(serve())
"""
WORKER = """
import asyncio, distributed, sys
async def serve():
    async with distributed.Worker(sys.argv[1], host="127.0.0.1", nthreads=1, dashboard_address="127.0.0.1:0") as worker:
        print(worker.address, flush=True)
        await worker.finished()
asyncio.run(serve())
"""


@pytest.fixture
def start(tmp_path):
    """Starts a script, and gives its process and address."""
    processes = []

    def start_script(script, *arguments):
        command = [sys.executable, "-c", script, *arguments]
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, cwd=tmp_path
        )
        processes.append(process)
        return process, process.stdout.readline().strip()

    yield start_script
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def shorten(monkeypatch):
    """Shortens the named timeouts."""

    def shorten_timeouts(*names):
        for name in (*names, "CLOSE_SECONDS"):
            monkeypatch.setattr(f"facefit._util.cluster.{name}", SHORT_SECONDS)

    return shorten_timeouts


@pytest.fixture
def assert_refused(run, photo_path, tmp_path):
    def assert_one_line(address, cause):
        status, _, log = run("detect", photo_path, "--cluster", address, "-o", tmp_path / "out.csv")
        assert (status, log.count("\n")) == (1, 1)
        assert log.startswith(f"facefit: {address}: {cause}")
        assert not list(tmp_path.glob("*out.csv*"))

    return assert_one_line


@pytest.mark.parametrize("is_listening", [False, True])
def test_a_dead_scheduler(assert_refused, shorten, is_listening):
    shorten("ANSWER_SECONDS")
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if is_listening:
            port.listen()
        assert_refused(f"tcp://127.0.0.1:{port.getsockname()[1]}", "cannot reach a Dask scheduler")


def test_no_workers_and_then_no_facefit(assert_refused, start, monkeypatch):
    _, address = start(WITHOUT_FACEFIT + SCHEDULER)
    with monkeypatch.context() as patch:
        patch.setattr("facefit._util.cluster.WORKERS_SECONDS", SHORT_SECONDS)
        assert_refused(address, "the cluster has had no workers for 1 s")
    start(WORKER, address)
    assert_refused(address, "facefit is not installed on the scheduler")
    start(WITHOUT_FACEFIT + WORKER, address)
    assert_refused(address, "facefit is not installed on 1 worker(s)")


@pytest.mark.parametrize(
    ("victim", "name", "cause"),
    [
        ("scheduler", "SIGSTOP", "stopped answering"),
        ("worker", "SIGKILL", "no workers"),
    ],
)
def test_a_cluster_lost_in_mid_run_fails_the_work(start, shorten, victim, name, cause):
    scheduler, address = start(SCHEDULER)
    worker, _ = start(WORKER, address)
    with open_executor(address) as executor:
        results = executor.map(time.sleep, [600] * 3)
        shorten("WORKERS_SECONDS" if victim == "worker" else "ANSWER_SECONDS")
        (worker if victim == "worker" else scheduler).send_signal(getattr(signal, name))
        with pytest.raises(FacefitError, match=cause):
            list(results)
        with pytest.raises(FacefitError, match=address):
            executor.submit(int).result()


def test_a_scheduler_that_dies_in_mid_run_ends_the_command_in_one_line(start, photo_path, tmp_path):
    scheduler, address = start(SCHEDULER)
    start(WORKER, address)
    for index in range(300):
        shutil.copy(photo_path, tmp_path / f"{index}.jpg")
    output = tmp_path / "out.json"
    command = [sys.executable, "-m", "facefit", "detect", tmp_path, "-o", output, "--cluster", address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (output.exists() and output.stat().st_size):
            time.sleep(0.01)
        scheduler.kill()
        (line,) = (
            line for line in process.stderr if not line.startswith(("Pictures: ", "facefit is compiling"))
        )
    assert process.returncode == 1
    assert line.startswith(f"facefit: {address}: the scheduler has")
    assert 0 < len(json.loads(output.read_text())) < 300
