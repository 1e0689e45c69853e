import json
import subprocess
import sys

import pytest

from tests.far_end.api.client import Api, furnish

pytestmark = pytest.mark.database

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_failure_and_no_answer_outside_the_schema(tenant, receiver, tmp_path):
    names, api = furnish(tenant, receiver), Api.of(tenant)
    # Without real names nearly every request would end at a 403 or a 404.
    fixed = "".join(f'"path.{name}" = {json.dumps(value)}\n' for name, value in names.items())
    (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{fixed}")
    options = ["--checks", CHECKS, "--phases", "fuzzing", "--max-examples", "8", "--seed", "1", "--no-shrink"]
    address, header = f"{tenant.installation.url}/api/v1/schema", f"Authorization: Bearer {api.key}"

    done = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", "run", address, "--header", header, *options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert any(entry["via"] == "api" for entry in api.all("audit"))
