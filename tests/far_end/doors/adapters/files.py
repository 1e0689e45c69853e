"""A file has no caller: its sender learns the outcome from failed/, or from the journal."""

import itertools
import json

from tests.far_end.doors.door import Door, Told
from tests.far_end.folders import Directory
from tests.support import eventually

ENDS = {"delivered": "delivered", "replayed": "delivered", "rejected": "rejected", "failed": "failed"}


class Adapter(Door):
    name = "files"
    frontmatter = "files: { dir: inbox, settle: 10ms }"

    def __init__(self, tenant, server):
        super().__init__(tenant, server)
        self._numbers = itertools.count()

    def send(self, message, key):
        if key != self.tenant.key:
            return self._ask_remotely(key)
        inbox, name = Directory.of(self.tenant, "inbox"), f"{next(self._numbers)}.json"
        before = len(self._ends())
        inbox.drop(name, json.dumps(message))
        eventually(lambda: name in inbox.names("done") + inbox.names("failed"))
        if name in inbox.names("failed"):
            return Told("too_large" if "max_size" in inbox.note(name) else "rejected", inbox.note(name))
        [(delivery, outcome)] = eventually(lambda: self._ends()[before:])
        verdict = ENDS[outcome]
        return Told(verdict, "" if verdict == "delivered" else json.dumps(self.tenant.show(delivery)))

    def _ends(self):
        query = f"SELECT id, outcome FROM flows_delivery WHERE tenant = '{self.tenant.slug}' AND outcome != 'queued'"
        return self.tenant.installation.sql(f"{query} ORDER BY id")

    def _ask_remotely(self, key):
        """Only a connector on another machine has a key to show. The gate comes before its offer is read."""
        url = f"{self.server.url}/files/{self.tenant.slug}/orders"
        answer = self.tenant.installation.client.post(url, headers={"Authorization": f"Bearer {key}"} if key else {})
        return Told({401: "unauthorized", 403: "forbidden"}[answer.status_code], answer.text)
