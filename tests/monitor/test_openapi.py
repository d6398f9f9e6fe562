"""Every route, called with generated input, answers as the OpenAPI document says."""

import subprocess
import sys

import pytest

from mpcloop.solver.settings import Tokens
from tests.replicas import replica
from tests.store.samples import publish, steps

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "ignored_auth",
]


@pytest.fixture
def served(model):
    with replica(problems=[model], tokens=Tokens(operator="operator-token")) as running:
        yield running


def test_the_service_keeps_to_its_document(served, group, tmp_path):
    group.append(steps(group.schema, 30))
    publish(group, 2, pending=True)
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "tank"\n')
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{served.url}/openapi.json"]
    command += ["--checks", ",".join(CHECKS), "--phases", "coverage,fuzzing", "--seed", "1"]
    command += ["--max-examples", "15", "--suppress-health-check", "all", "--request-timeout", "99"]
    command += ["--header", "Authorization: Bearer operator-token"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert group.head().revision > 1  # so the calls did reach a real problem
