"""The shipped configuration, read by the tools that it is for. No container is run."""

import os
import re
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from mpcloop.cli import learner, solver
from tests.servers import require

ROOT = Path(__file__).parents[2]
SECRETS = {
    "REDIS_PASSWORD": "redis-password",
    "MPCLOOP_PLANT_TOKEN": "plant-token",
    "MPCLOOP_OPERATOR_TOKEN": "operator-token",
}
COMMANDS = {"solver": solver.command, "learner": learner.command}


def run(program, *arguments, **environment):
    environment["PATH"] = os.environ["PATH"]
    command = [require(program), *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def compose(**environment):
    return run("docker-compose", "--env-file", os.devnull, "--profile=*", "config", **environment)


def check_variables(name, variables):
    """A misspelt variable would be ignored in silence."""
    known = {parameter.envvar for parameter in COMMANDS[name].params}
    assert {"MPCLOOP_FILES", "MPCLOOP_STORE"} <= set(variables)
    assert {variable for variable in variables if variable.startswith("MPCLOOP_")} <= known


def test_compose_names_real_files_targets_and_settings():
    services = yaml.safe_load(compose(**SECRETS).stdout)["services"]
    assert set(services) == {"redis", "solver", "learner", "nginx", "plant", "prometheus"}
    targets = re.findall(r"^FROM .* AS (.+)", (ROOT / "deploy/Dockerfile").read_text(), re.M)
    for name, service in services.items():
        assert all(Path(v["source"]).is_file() for v in service["volumes"] if v["type"] == "bind")
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert "build" not in service or service["build"]["target"] in targets
        assert service.get("read_only") or name == "prometheus"
    for name in COMMANDS:
        check_variables(name, services[name]["environment"])


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(missing):
    result = compose(**SECRETS | {missing: ""})
    assert result.returncode and missing in result.stderr


def test_the_manifests_fit_the_schemas_and_each_other():
    built = list(yaml.safe_load_all(run("kustomize", "build", "deploy").stdout))
    for resource in built:
        kubernetes_validate.validate(resource, "1.34", strict=True)
    found = {(resource["kind"], resource["metadata"]["name"]): resource for resource in built}
    pods = {name: found["Deployment", name]["spec"]["template"] for name in COMMANDS}
    (rule,) = found["NetworkPolicy", "redis"]["spec"]["ingress"]
    for name, pod in pods.items():
        (container,) = pod["spec"]["containers"]
        check_variables(name, [variable["name"] for variable in container["env"]])
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert ("ConfigMap", pod["spec"]["volumes"][0]["configMap"]["name"]) in found
        admitted = rule["from"][0]["podSelector"]["matchLabels"]
        assert admitted.items() <= pod["metadata"]["labels"].items()

    labels, spec = pods["solver"]["metadata"]["labels"].items(), pods["solver"]["spec"]
    assert found["Service", "solver"]["spec"]["selector"].items() <= labels
    assert (
        found["PodDisruptionBudget", "solver"]["spec"]["selector"]["matchLabels"].items() <= labels
    )
    variables = {
        variable["name"]: variable.get("value") for variable in spec["containers"][0]["env"]
    }
    assert float(variables["MPCLOOP_DRAIN"]) + 10 <= spec["terminationGracePeriodSeconds"]


def test_prometheus_accepts_its_configuration_and_the_alerts_fire():
    for arguments in (
        ("check", "config", "--syntax-only", "deploy/prometheus.yml"),
        ("test", "rules", "tests/deploy/alerts_test.yml"),
    ):
        result = run("promtool", *arguments)
        assert result.returncode == 0, result.stdout + result.stderr
