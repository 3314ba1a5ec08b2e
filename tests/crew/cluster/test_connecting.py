"""Finding a cluster, or saying why there is none."""

import json
import socket
import sys

import dask.config
import psutil
import pytest
from distributed import Security

from crew.cluster import IN_PROCESS, choose_engine
from crew.protocols.errors import CrewError
from crew.protocols.events import EngineChosen
from tests.support.cluster import BWRAP
from tests.support.model_server import call
from tests.support.teams import DONE, eventually

NO_CREW = """
import importlib.metadata as metadata
def version(name, real=metadata.version):
    if name == "crew-teams":
        {}
    return real(name)
metadata.version = version
"""


@pytest.fixture
def impatient():
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        yield


def test_the_flags_choose_an_engine():
    cluster = EngineChosen("dask", "tls://head:8786")
    assert choose_engine(None, None) is choose_engine("local", None) is IN_PROCESS
    assert choose_engine(None, None, cluster) is choose_engine("Dask", None, cluster) is cluster
    assert choose_engine(None, " head:1 ", cluster).scheduler == "head:1"
    assert choose_engine("dask", "", cluster).scheduler == ""


@pytest.mark.parametrize(
    ("engine", "scheduler", "words"),
    [("dusk", None, "'dask'"), ("local", "head:1", "Leave one out"), (None, "http://head:8787", "tcp://HOST:PORT")],
)
def test_wrong_flags_are_refused(engine, scheduler, words):
    with pytest.raises(CrewError, match=words):
        choose_engine(engine, scheduler)


def test_a_missing_extra_is_reported_before_the_run_begins(project, monkeypatch):
    project.solo(DONE)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(CrewError, match=r"pip install .*distributed"):
        project.run(engine="dask")


def test_an_unreachable_scheduler_stops_the_run_before_any_spend(project, server, impatient):
    project.team("manager coder")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = project.run(scheduler=f"127.0.0.1:{deaf.getsockname()[1]}")
    assert result.status == "stopped" and "Cannot reach the Dask scheduler" in result.reason and not server.requests


def test_a_cluster_with_no_fit_worker_says_why(project, server, own_cluster):
    cluster = own_cluster()
    project.solo([call("shell", command="true"), DONE], sandbox={"kind": "bubblewrap"} if BWRAP else {})
    with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
        assert "has no workers" in project.run(scheduler=cluster.address).reason
    faults = ["It has no Crew", "It has Crew 0.0.1"]
    cluster.add_worker("--preload", NO_CREW.format("raise metadata.PackageNotFoundError(name)"))
    cluster.add_worker("--preload", NO_CREW.format("return '0.0.1'"))
    if BWRAP:
        faults.append("no sandbox works here")
        cluster.add_worker(mounts=["--ro-bind", "/bin/false", BWRAP])
    cluster.scale_to(len(faults))
    assert "no worker that can take tasks" in project.resume().reason and not server.requests
    notices = " ".join(alert.text for alert in project.state().alerts)
    assert all(fault in notices for fault in faults), notices


def test_a_tls_cluster_takes_only_a_run_with_its_certificate(project, own_cluster, tmp_path_factory):
    security, folder = Security.temporary(), tmp_path_factory.mktemp("tls")
    (pem := folder / "both.pem").write_text(security.tls_client_key + security.tls_ca_file)
    names = ["CA_FILE", *(f"{role}__CERT" for role in ("SCHEDULER", "WORKER", "CLIENT"))]
    variables = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(pem) for name in names}
    cluster = own_cluster(variables=variables, protocol="tls")
    cluster.add_worker(mounts=["--ro-bind", pem, pem])
    project.solo([call("shell", command="echo safe > a.txt"), DONE])
    assert "TLS" in project.run(scheduler=cluster.address).reason
    cluster.scale_to(1)
    with dask.config.set({f"distributed.comm.tls.{name}": str(pem) for name in ("ca-file", "client.cert")}):
        assert project.resume().status == "done"
    assert cluster.address.startswith("tls://") and (project.work / "a.txt").read_text() == "safe\n"


def test_a_local_cluster_is_on_loopback_and_does_not_outlive_its_run(project, server):
    project.solo([call("shell", command="sleep 613"), call("shell", command="pwd"), DONE])
    with project.spawn("run", "Go.", "--id", "r", "-w", "work", "--engine", "dask") as process:
        try:
            eventually(lambda: server.requests and any(t.started for t in project.state().threads.values()))
            family = psutil.Process(process.pid).children(recursive=True)
            hosts = [c.laddr.ip for p in family for c in _listening(p)]
            assert set(hosts) == {"127.0.0.1"} and not _listening(psutil.Process(process.pid))
        finally:
            process.kill()
    eventually(lambda: not any(map(_lives, family)))
    assert json.loads(project.crew("resume", "r", "--json").stdout)["status"] == "done"
    assert "crew-cluster-" in server.requests[-1].results[1]


def _listening(process):
    try:
        return [connection for connection in process.net_connections() if connection.status == psutil.CONN_LISTEN]
    except psutil.NoSuchProcess:
        return []


def _lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
