"""The admin behind nginx, with the settings and the proxy's configuration that docs/operating/settings.md gives."""

import re
import shutil
import ssl

import httpx
import pytest

from tests.certificates import self_signed
from tests.far_end.installation import Process
from tests.support import ROOT, eventually, free_port

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
MANUAL = (ROOT / "docs/operating/settings.md").read_text().partition("## Behind a TLS proxy")[2]
SETTINGS = dict(re.findall(r"(?m)^export (\w+)=(\S+)", MANUAL.partition("\n## ")[0]))
TEMPORARY = "".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))


def test_the_production_settings_pass_djangos_checks(new_installation):
    result = new_installation(**SETTINGS).run("check", "--deploy", "--fail-level", "WARNING")
    assert "no issues (0 silenced)" in result.stdout


@pytest.mark.database
@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_logins_work_behind_the_proxy_and_are_throttled_by_the_real_address(new_installation, tmp_path):
    port = free_port()
    public = f"https://localhost:{port}"
    site = new_installation(**SETTINGS | {"FAREND_PUBLIC_URL": public})
    site.run("tenant", "add", "acme")
    password = site.run("member", "add", "acme", "night-shift", "--role", "operator").stdout.split()[-1]
    server = site.start("run_web")

    certificate, key = self_signed("localhost")
    (tmp_path / "farend.crt").write_text(certificate)
    (tmp_path / "farend.key").write_text(key)
    block = re.search(r"(?s)```nginx\n(.*?)```", MANUAL)[1].replace("/etc/ssl/", f"{tmp_path}/")
    block = block.replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8000", f":{server.port}")
    main = "daemon off; master_process off; pid nginx.pid; events {}"
    (tmp_path / "nginx.conf").write_text(f"{main} http {{ access_log off; {TEMPORARY} {block} }}")
    site.processes.append(
        Process([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"], {}, tmp_path / "log", None)
    )
    eventually((tmp_path / "nginx.pid").exists, what="nginx to start")

    def log_in(address, password, claimed="192.0.2.1"):
        transport = httpx.HTTPTransport(ssl.create_default_context(cadata=certificate), local_address=address)
        headers = {"Origin": public, "X-Forwarded-For": claimed}
        with httpx.Client(base_url=public, transport=transport, headers=headers, follow_redirects=True) as browser:
            form = browser.get("/")
            token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', form.text)[1]
            fields = {"username": "night-shift", "password": password, "csrfmiddlewaretoken": token}
            return browser.post(form.url, data=fields)

    statuses = [log_in("127.0.0.2", "wrong", f"192.0.2.{number}").status_code for number in range(5)]
    assert statuses == [200, 200, 200, 200, 429]
    assert "Too many failed logins" in log_in("127.0.0.2", password).text
    page = log_in("127.0.0.3", password)
    assert (str(page.url), "No flow is live yet" in page.text) == (f"{public}/admin/", True)
    assert "max-age" in page.headers["Strict-Transport-Security"]
    assert all("Secure" in cookie for cookie in page.history[0].headers.get_list("Set-Cookie"))
    assert site.client.get(f"{server.url}/admin/").headers["Location"] == f"{public}/admin/"

    site.run("axes_reset_username", "night-shift")
    site.run("member", "remove", "acme", "night-shift")
    assert "not a member of any tenant" in log_in("127.0.0.2", password).text
