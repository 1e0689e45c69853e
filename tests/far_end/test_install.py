"""Farend as its users install it. The dependencies are borrowed from this environment, so nothing is downloaded."""

import re
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests.support import ROOT

OFFLINE = [
    "--quiet",
    "--no-deps",
    "--no-index",
    "--no-build-isolation",
    "--no-cache-dir",
    "--disable-pip-version-check",
]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, ROOT], check=True)
    return next(folder.glob("farend-*.whl"))


def repository(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, repository])
def test_an_installed_copy_runs_the_demo_with_a_styled_admin(new_installation, tmp_path, source):
    prefix = tmp_path / "venv"
    venv.create(prefix, symlinks=True)
    # Python does not follow the .pth files of a borrowed folder, so the checkout itself stays out of sight.
    (next(prefix.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    site = new_installation(migrated=False, PYTHONPATH="")
    options = [*OFFLINE, "--ignore-installed", "--no-compile"]
    install = [prefix / "bin/python", "-m", "pip", "install", *options, source(tmp_path)]
    subprocess.run(install, env=site.env, cwd=tmp_path, check=True)

    up = site.start("up", "--demo", program=[prefix / "bin/farend"])
    curl = up.wait_for(r"curl (?:.*\\\n)*.*")[0]
    subprocess.run(f"{curl} --fail --silent --noproxy '*'", shell=True, check=True)
    assert "delivered" in [row["outcome"] for row in site.run("journal", "list", "--json").rows()]

    assets = re.findall(r'(?:href|src)="(/static/[^"]+)"', site.client.get(f"{up.url}/admin/login/").text)
    assert any(asset.endswith("unfold/css/styles.css") for asset in assets)
    assert {site.client.get(up.url + asset).status_code for asset in assets} == {200}
    assert up.stop() == 0
