"""Decides about parked messages as a person would: by asking the far end whether the write arrived, and its reply."""

import json
from collections import Counter

from tests.far_end.chaos.traffic import step_at


class Person:
    def __init__(self, tenant, far_end):
        self.tenant = tenant
        self.far_end = far_end
        self.decisions = Counter()

    def decide(self):
        for letter in self.tenant.dead_letters():
            number = letter["writes"] and self._number(letter)
            self.decisions["several"] += len(letter["writes"]) > 1
            for write in letter["writes"]:
                reply, about = self.far_end.applied.get((number, step_at(write["step"]))), ("--step", write["step"])
                action = "resolve" if reply else "retry"
                given = ("--reply", "-") * (write["kind"] == "reply")
                self.tenant.installation.run(
                    "dead_letters", action, letter["id"], *about, *given, stdin=json.dumps(reply)
                )
                self.decisions[action] += not given

    def dead_letters(self):
        return {self._number(letter) for letter in self.tenant.dead_letters()}

    def _number(self, letter):
        delivery = self.tenant.show(letter["delivery"])
        # A fork has no dedup key, and its message is always JSON.
        return int(delivery["dedup_key"] or json.loads(delivery["received"]["body"])["number"])
