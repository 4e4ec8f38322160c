"""The files in deploy/ work with the real programs, and pass their own tools where those exist."""

import grp
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import textwrap
import tomllib
from pathlib import Path

import pytest

from .harness import reference, slurm
from .harness.monitor import fetch, monitored
from .harness.programs import BIN, PATIENCE_SECONDS

DEPLOY = Path(__file__).parents[2] / "deploy"
PROLOG = DEPLOY / "slurm/prolog.sh"


def require(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"not on PATH: {', '.join(missing)}")


def require_root():
    if os.geteuid() != 0:
        pytest.skip("Slurm's daemons and its prolog run as root")


def check(*words, **options):
    require(words[0])
    result = subprocess.run(
        words, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture
def daemon(programs, tiny):
    programs.run("shardctl import", tiny)
    with monitored(programs) as running:
        yield running


def is_warm(programs):
    return programs.attempt("shardctl status", warm="tiny").returncode == 0


def prolog_settings(daemon):
    return {"SHARDCTL": str(BIN / "shardctl"), "SHARDD_ADDRESS": daemon.address}


def run_prolog(daemon, comment, **settings):
    """What the prolog logs, when it is started as slurmd starts it. It must succeed."""
    require_root()
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_UID": "0", "SLURM_JOB_GID": "0"}
    variables = job | {"SLURM_JOB_COMMENT": comment} | prolog_settings(daemon) | settings
    return check(PROLOG, env=variables, cwd=daemon.state).stderr


def test_the_prolog_takes_nothing_but_a_model_name_from_the_comment(programs, daemon):
    for name in ("$(touch ran)", "tiny;touch ran", "--help", "tiny\nx", "tïny", 201 * "a", ""):
        assert "not a model name" in run_prolog(daemon, f"shardd:{name}")
    for comment in ("", "tiny", "notshardd:tiny"):
        assert run_prolog(daemon, comment) == ""
    assert not (daemon.state / "ran").exists()
    assert not is_warm(programs)
    assert "tiny is warm" in run_prolog(daemon, "nightly shardd:tiny run")
    assert is_warm(programs)


def test_the_prolog_succeeds_whatever_goes_wrong(daemon):
    assert "cannot warm absent" in run_prolog(daemon, "shardd:absent")
    assert "cannot warm tiny" in run_prolog(daemon, "shardd:tiny", SHARDCTL="/nowhere")
    os.kill(daemon.process.pid, signal.SIGSTOP)
    try:
        assert "not warm after 1 s" in run_prolog(daemon, "shardd:tiny", SHARDD_WARM_SECONDS="1")
    finally:
        os.kill(daemon.process.pid, signal.SIGCONT)


@pytest.fixture(scope="module")
def cluster():
    require(*slurm.PROGRAMS)
    require_root()
    with slurm.one_node() as running:
        yield running


def submit(cluster, programs, daemon, *words):
    settings = [f"{name}={value}" for name, value in prolog_settings(daemon).items()]
    cluster.set_prolog(shlex.join(["/usr/bin/env", *settings, str(PROLOG)]))
    return cluster.batch(*words, environment=programs.environment | {"PATH": f"{BIN}:/usr/bin"})


def test_under_slurm_a_job_starts_with_its_model_warm(cluster, programs, daemon):
    job = "--wrap=shardctl status --warm tiny"
    assert submit(cluster, programs, daemon, "--comment=shardd:absent", job).returncode == 1
    # A drained node would never run this one.
    assert submit(cluster, programs, daemon, "--comment=shardd:tiny", job).returncode == 0


def test_under_slurm_the_job_script_warms_and_generates(cluster, programs, daemon, tiny):
    work = ("--tokens", "1,7", "--max-tokens", "4", "--ignore-eos", "--json")
    result = submit(cluster, programs, daemon, DEPLOY / "slurm/job.sh", "tiny", *work)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["tokens"] == reference.greedy(tiny, [1, 7], 4)
    assert "not wholly warm" not in result.stderr
    assert is_warm(programs)


def test_the_sample_configuration_starts_a_daemon(programs):
    # A flag overrides its key, and these keys name things that only a real node has.
    local = {"socket": "socket", "socket_group": grp.getgrgid(os.getegid()).gr_name}
    with monitored(programs, config=DEPLOY / "shardd.toml", disk=(), **local) as daemon:
        assert json.loads(fetch(daemon, "/status.json").text)["disk_capacity"] == 1 << 40


def test_every_key_in_the_samples_is_a_flag(programs):
    sample = re.sub(r"^# (?=[a-z-]+ = )", "", (DEPLOY / "shardd.toml").read_text(), flags=re.M)
    manifest = (DEPLOY / "kubernetes/daemonset.yaml").read_text()
    embedded = textwrap.dedent(manifest.split("shardd.toml: |\n")[1].split("---")[0])
    flags = re.findall(r"--([a-z-]+)", programs.run("shardd", help=True).stdout)
    for text in (sample, embedded):
        assert {"store", "peer"} <= set(tomllib.loads(text)) <= set(flags)


def test_the_alerts_use_metrics_that_the_daemon_has(daemon):
    exposed = fetch(daemon, "/metrics").text
    used = set(re.findall(r"shardd_\w+", (DEPLOY / "prometheus/alerts.yml").read_text()))
    assert used
    assert used <= set(re.findall(r"^# TYPE (\w+)", exposed, re.M))
    check("promtool", "check", "metrics", input=exposed)


def test_promtool_finds_that_each_alert_fires():
    check("promtool", "check", "rules", DEPLOY / "prometheus/alerts.yml")
    check("promtool", "test", "rules", DEPLOY / "prometheus/alerts_test.yml")


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "shardd.service"
    unit.write_text(
        (DEPLOY / "systemd" / unit.name).read_text().replace("/usr/local/bin", str(BIN))
    )
    assert unit.name not in check("systemd-analyze", "verify", unit).stderr


def test_shellcheck_accepts_the_scripts():
    check("shellcheck", *DEPLOY.glob("slurm/*.sh"))
