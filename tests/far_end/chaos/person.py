"""Decides about parked messages as a person would: by asking the far end whether the write arrived, and its reply."""

import json
import re
from collections import Counter

from tests.far_end.chaos.traffic import IDEMPOTENCY

_WRITE = re.compile(rf"\b({'|'.join(IDEMPOTENCY)})\b")


class Person:
    def __init__(self, tenant, far_end):
        self.tenant = tenant
        self.far_end = far_end
        self.decisions = Counter()

    def decide(self):
        choices = {"resolve": [], "retry": []}
        for letter in self.tenant.dead_letters():
            if letter["state"] == "parked":
                step = _WRITE.findall(letter["reason"])[-1]
                reply = self.far_end.applied.get((self._number(letter), step))
                if "--reply" in letter["reason"]:
                    given = ("resolve", letter["id"], "--reply", "-")
                    self.tenant.installation.run("dead_letters", *given, stdin=json.dumps(reply))
                else:
                    choices["resolve" if reply else "retry"].append(letter["id"])
        for action, ids in choices.items():
            if ids:
                self.tenant.installation.run("dead_letters", action, *ids)
                self.decisions[action] += len(ids)

    def dead_letters(self):
        return {self._number(letter) for letter in self.tenant.dead_letters()}

    def _number(self, letter):
        delivery = self.tenant.show(letter["delivery"])
        # A fork has no dedup key, and its message is always JSON.
        return int(delivery["dedup_key"] or json.loads(delivery["received"]["body"])["number"])
