"""The life of the installation, through its commands and doors. A message's id tells what it is there for."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from tests.far_end.installation import Tenant
from tests.far_end.receiver import Answer
from tests.released.outside import SOURCES, Admin
from tests.support import eventually

LATER = Answer(503, headers={"Retry-After": "3600"})
LOST = Answer(reset=True)
NEVER = Answer(hold=True)
USUAL = Answer(body={"said": "then"})


class History:
    """`notes` gathers what the tests must know and cannot read from the installation."""

    def __init__(self, site, receiver):
        self.site, self.receiver = site, receiver
        self.script, self.ids = {}, {}
        self.notes = {"messages": self.ids}
        self.threads = ThreadPoolExecutor()
        receiver.answer(self.answer)

    def live(self, backup):
        self.set_up()
        self.site.run("rotate_key")
        server = self.site.start()
        self.publish()
        self.journal_rows()
        self.stored_values()
        self.ledgers()
        self.correlations()
        self.connectors()
        self.canary()
        self.quiet()
        server.stop()
        self.half_a_rotation()

        self.site.start("run_web")
        self.paused_tenant()
        worker = self.site.start("run_worker")
        self.orders()
        self.files()
        self.admin()
        self.quiet()
        self.killed_after(backup, worker)
        # A repeated write must have the same key, and the same uuid() and now().
        self.notes["shipped"] = {
            id_of(each): {name: each.header(name) for name in ("Idempotency-Key", "X-Parcel")}
            for each in self.receiver.seen("/ship")
            if id_of(each) in ("o-waiting", "o-moved", "o-killed")
        }

    def set_up(self):
        run, url = self.site.run, self.receiver.url
        for slug, days in (("acme", 36500), ("brief", 1), ("paused", 36500)):
            run("tenant", "add", slug, "--allow", "127.0.0.1", "--retention-days", days)
            run("config", "set", slug, "RECEIVER", url)
        run("config", "set", "acme", "TOKEN", "a-secret-of-the-config", "--secret")
        run("config", "set", "acme", "SITE", "--from-env", "SITE_NAME")
        added = run("member", "add", "acme", "owner", "--role", "owner").stdout
        self.notes["password"] = re.search(r"once: (\w+)", added)[1]
        options = {
            "acme": ["--expires", "2125-01-01"],
            "reader": ["--can", "read"],
            "narrow": ["--flow", "recall"],
            "revoked": [],
            "expired": ["--expires", (datetime.now(UTC) + timedelta(seconds=10)).isoformat()],
        }
        keys = {name: run("key", "add", "acme", "--name", name, *more).stdout.strip() for name, more in options.items()}
        run("key", "revoke", "acme", "revoked")
        self.notes["keys"] = keys
        self.acme = Tenant(self.site, "acme", keys["acme"])
        self.brief, self.paused = (
            Tenant(self.site, slug, run("key", "add", slug).stdout.strip()) for slug in ("brief", "paused")
        )

        catalog = SOURCES / "catalog"
        run("connector", "add", catalog / "tax.yaml")
        run("connector", "add", catalog / "manifest.yaml", "--binding", catalog / "binding.yaml", "--tenant", "acme")
        connections = [
            "depot main --default --set region=eu --secret token=a-token-of-the-depot --rate-limit 100/s",
            "http erp --secret username=farend --secret password=a-password-of-the-erp",
            f"http crm --auth oauth2 --set token_url={url}/token --scope contacts --secret client_id=farend"
            " --secret client_secret=a-client-secret"
            " --secret token=access-token-0 --secret refresh_token=refresh-token-0",
        ]
        for connection in connections:
            run("connection", "add", "acme", *connection.split(), "--base-url", url)

    def publish(self):
        self.script["/moves", None] = [Answer(body=[{"id": "m-1"}, {"id": "m-2"}])]
        self.script["/eu/note", "m-2"] = [LATER]
        self.site.run("publish", *(SOURCES / slug for slug in ("acme", "brief", "paused")))
        self.site.run("tenant", "alerts", "acme", "alerts")
        self.site.settle()

    def journal_rows(self):
        self.post("quotes", "q-masked", 201, iban="DE02120300000000202051")
        self.post("quotes", "q-compressed", 201, text="ab" * 1500)
        self.post("quotes", "q-masked", 201)
        self.post("quotes", "q-cut", 201, text="cd" * 3000)
        self.post("quotes", "invalid", 422)
        self.script["/trouble", "slow"] = [NEVER]
        self.script["/trouble", "long"] = [Answer(203, "x" * 200)]
        self.post("troubles", "slow", 504)
        self.post("troubles", "long", 502)
        self.post("troubles", "many", 200, items=[0] * 203)
        assert self.acme.post("quotes", {}, key=self.notes["keys"]["revoked"]).status_code == 401

    def stored_values(self):
        numbers = '"numbers":[12345678901234567890123,12.50,1.5e3]'
        self.acme.post("remember", f'{{"rate":0.19,{numbers},"long":"{"x" * 5000}"}}').raise_for_status()
        self.acme.post("remember", f'{{"rate":0.19,{numbers}}}').raise_for_status()

    def ledgers(self):
        for name in ("c-resolve", "c-retry", "c-discard", "c-asked", "c-given"):
            self.script["/charge", name] = [LOST]
        self.script["/ship", "c-given"] = [LATER]
        self.script["/ship", "c-dead"] = [Answer(400)]
        for name in ("c-resolve", "c-retry", "c-discard", "c-asked", "c-given", "c-dead"):
            self.post("charges", name, 202)
        self.quiet()
        self.site.run("dead_letters", "resolve", self.ids["c-asked"])
        self.site.run(
            "dead_letters", "resolve", self.ids["c-given"], "--reply", "-", stdin='{"said":"by a person then"}'
        )

        for name in ("p-open", "p-changed", "b-open", "b-renamed", "b-anew"):
            self.script["/ship", name] = [Answer(400)]
        self.post("payments", "p-open", 502)
        self.post("payments", "p-changed", 502, amount=5)
        self.post("payments", "p-changed", 409, amount=6)

        self.republish("bills", {"Step: bill": "Step: charge", '/bill"': '/charge"'})
        for name in ("b-open", "b-renamed", "b-anew"):
            self.post("bills", name, 502)
        self.site.run("rollback", "acme/bills")
        self.site.settle()
        for name in ("b-renamed", "b-anew"):
            self.post("bills", name, 409)
        self.script["/bill", "b-anew"] = [LATER]
        self.quiet()
        self.site.run("dead_letters", "retry", self.ids["b-anew"])

        self.script["/reserve", "r-forked"] = [Answer(400)]
        self.post("refunds", "r-forked", 502)

    def correlations(self):
        self.script["/book", "k-cancelled"] = [Answer(400)]
        self.script["/late", "k-overdue"] = self.script["/confirm", "k-replied"] = [LATER]
        self.script["/label", "k-settled"] = [LATER]
        waits = {"k-open": "decade", "k-replied": "decade", "k-settled": "decade", "k-due": "day", "k-overdue": ""}
        for name, wait in waits.items():
            self.acme.post("bookings", f'{{"id":"{name}","wait":"{wait}","price":9.90}}').raise_for_status()
        self.post("bookings", "k-cancelled", 502, wait="decade")
        for name, parcels in (("k-settled", ["box", "tube"]), ("k-replied", ["crate"])):
            body = {"id": name, "parcels": parcels}
            self.acme.post("arrivals/north?van=7", body, headers={"X-Driver": "night"}).raise_for_status()
        self.receiver.wait_for(1, "/late")

    def connectors(self):
        tokens = {"access_token": "access-token-1", "refresh_token": "refresh-token-1", "expires_in": 3600}
        self.script["/token", None] = [Answer(body=tokens | {"token_type": "Bearer"})]
        self.script["/contact", "oauth"] = [Answer(401), USUAL]
        self.post("contacts", "oauth", 200)
        self.receiver.wait_for(2, "/eu/note")
        # The flow has pinned the earlier version, and must never use this one.
        files = {name: (SOURCES / "catalog" / name).read_text() for name in ("manifest.yaml", "binding.yaml")}
        later = {name: text.replace("1.0.0", "1.1.0").replace('/note"', '/unpinned"') for name, text in files.items()}
        folder = self.acme.write(files=later)
        self.site.run("connector", "add", "manifest.yaml", "--binding", "binding.yaml", "--tenant", "acme", cwd=folder)

    def canary(self):
        self.republish("greetings", {"Step: greet": "Step: welcome"}, "--canary", 50)
        self.notes["canary"] = {f"g-{n}": self.post("greetings", f"g-{n}", 200).json()["version"] for n in range(12)}
        assert set(self.notes["canary"].values()) == {1, 2}

    def half_a_rotation(self):
        """Leaves two keys in the key file, and values under each."""
        self.site.sql("ALTER TABLE flows_effect RENAME TO away")
        self.site.refused("rotate_key")
        self.site.sql("ALTER TABLE away RENAME TO flows_effect")

    def paused_tenant(self):
        self.paused.post("notes", "id;name\r\nn-1;Müller\r\n".encode("cp1252"), content_type="text/csv")
        self.site.run("tenant", "disable", "paused")

    def orders(self):
        self.script["/ship", "o-waiting"] = [LATER]
        for name in ("o-done", "o-waiting", "o-blocked"):
            self.order(name, customer="one")

    def files(self):
        folder = self.site.home / "files" / "acme"
        self.script["/row", "f-waiting"] = self.script["/stock", "s-taken"] = [LATER]
        (folder / "inbox" / "monday.csv").write_text("id,price\nf-done,1.10\nf-waiting,2.20\n,3.30\n")
        (folder / "inbox" / "ragged.csv").write_text("id,price\nf-ragged,1,2\n")
        # With a file in the place of done/, this one stays in processing/ although its row is queued.
        (folder / "stock" / "done").touch()
        (folder / "stock" / "half.csv").write_text("id,count\ns-taken,4\n")
        watcher = self.site.start("run_files")
        watcher.wait_for("cannot take files from stock")
        eventually(lambda: all((folder / "inbox" / name).exists() for name in ("done/monday.csv", "failed/ragged.csv")))
        watcher.stop()
        (folder / "stock" / "done").unlink()
        (folder / "inbox" / "tuesday.csv").write_text("id,price\nf-done,9.99\nf-new,4.40\n")

    def admin(self):
        """No cluster runs, so the bulk retry stops after its first 100 and leaves a task for the last."""
        self.script["/report", "full"] = [LATER]
        for number in range(101):
            self.script["/letter", number] = [Answer(400), USUAL]
            self.brief.post("letters", {"id": number}).raise_for_status()
        self.quiet()
        self.site.run("member", "add", "brief", "owner", "--role", "operator")
        [(yearly,)] = self.site.sql("SELECT id FROM flows_flow WHERE name = 'yearly'")
        [(tenant,)] = self.site.sql("SELECT id FROM tenants_tenant WHERE slug = 'acme'")
        with Admin(self.site) as admin:
            assert admin.log_in("owner", self.notes["password"])
            page = f"/flows/flow/{yearly}"
            assert admin.submit(f"{page}/change/", f"{page}/run/", line=0).is_redirect
            page = "/flows/deadletter/?tenant=brief"
            action = re.search(r'action="/admin([^"]*/bulk/[^"]*)"', admin.get(page).text)[1].replace("&amp;", "&")
            assert admin.submit(page, action, action="retry").is_redirect
            page = "/tenants/configvalue/add/"
            assert admin.submit(page, page, tenant=tenant, name="NOTE", value="set in the admin").is_redirect
        with Admin(self.site) as stranger:
            assert not stranger.log_in("stranger", "a wrong password")

    def killed_after(self, backup, worker):
        """Some messages move on while the backup is taken, and others are on the wire until the processes die."""
        snapshot = threading.Event()
        during = [("/ship", "o-ended"), ("/ship", "c-ended"), ("/ship", "p-ended"), ("/charge", "o-moved")]
        killed = [("/ship", "o-killed"), ("/charge", "c-killed"), ("/charge", "p-killed")]
        self.script |= {call: [lambda: snapshot.wait() and USUAL] for call in during}
        self.script |= {call: [NEVER] for call in killed} | {("/ship", "o-moved"): [LATER]}
        for name in ("o-ended", "o-moved", "o-killed"):
            self.order(name, customer=name)
        self.post("charges", "c-ended", 202)
        self.post("charges", "c-killed", 202)
        for name in ("p-ended", "p-killed"):
            self.threads.submit(self.post, "payments", name, 200)
        eventually(lambda: {*during, *killed} <= {(each.path, id_of(each)) for each in self.receiver.seen()})

        taking = self.threads.submit(self.site.run, "backup", backup)
        eventually(lambda: any(draft.stat().st_size for draft in backup.parent.glob(f".{backup.name}-*")))
        snapshot.set()
        taking.result()
        for process in (worker, *self.site.servers):
            process.kill()
        [(self.ids["p-killed"],)] = self.site.sql(
            "SELECT id FROM flows_message WHERE state = 'running' AND mode = 'sync'"
        )

    def answer(self, request):
        answers = self.script.get((request.path, id_of(request)), [USUAL])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        return answer() if callable(answer) else answer

    def post(self, flow, name, status, **fields):
        answer = self.acme.post(flow, {"id": name, **fields})
        assert answer.status_code == status, (name, answer.text)
        self.ids.setdefault(name, answer.headers["Farend-Delivery-Id"])
        return answer

    def order(self, name, customer):
        body, headers = {"id": name, "customer": customer}, {"X-Dock": "7"}
        answer = self.acme.post("orders/north?speed=fast", body, method="PUT", headers=headers).raise_for_status()
        self.ids[name] = answer.json()["id"]

    def republish(self, flow, replacements, *arguments):
        text = (SOURCES / "acme" / f"{flow}.flow.md").read_text()
        for old, new in replacements.items():
            text = text.replace(old, new)
        self.acme.publish(text, arguments=arguments)

    def quiet(self):
        """Wait until nothing runs or is due, and every dead letter has had its alert."""
        soon = datetime.now(UTC).timestamp() + 600
        due = f"due < {soon} AND tenant != 'paused'"
        unalerted = "tenant = 'acme' AND given_up > coalesce(alerted, 0)"
        eventually(lambda: not self.site.sql(f"SELECT 1 FROM flows_message WHERE ({due}) OR ({unalerted})"))


def id_of(request):
    if request.body.startswith(b"{"):
        return json.loads(request.body)["id"]
    return parse_qs(urlsplit(request.target).query).get("id", [None])[0]
