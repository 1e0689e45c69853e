"""One run. Callers send until they are answered, while nodes are killed and a person decides what is parked."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.far_end.chaos import audit, traffic
from tests.far_end.chaos.far_end import FarEnd
from tests.far_end.chaos.person import Person
from tests.far_end.chaos.senders import PARKED, SENDERS
from tests.far_end.installation import FAREND
from tests.far_end.receiver import Answer, Receiver
from tests.support import free_port

CALLERS = 32
LEASE = 2
# A run in which the far end hears nothing for this many seconds is stuck.
PATIENCE = 45
DUPLICATES = 0.1


@dataclass
class Report:
    figures: dict[str, int]
    breaches: list[str]


def run(workshop, messages, kills, seed, cluster=None, program=FAREND):
    """On PostgreSQL there are two nodes. A `cluster`, which must be the workshop's server, crashes once."""
    installation = workshop.installation(FAREND_LEASE=LEASE)
    try:
        with Receiver() as receiver:
            return _Run(installation, receiver, messages, seed, program).report(kills, cluster)
    finally:
        if cluster:
            cluster.start()
        installation.close()


class _Run:
    def __init__(self, installation, receiver, count, seed, program):
        self.installation = installation
        self.program = program
        self.rng = random.Random(seed)
        self.plans = traffic.plan(count, SENDERS, CALLERS, self.rng)
        self.messages = [message for plan in self.plans for message in plan]
        self.far_end = FarEnd({message.number for message in self.messages if message.doomed}, random.Random(seed))
        self.receiver = receiver
        receiver.answer(self.far_end)
        self.tenant = installation.tenant(receiver)
        self.tenant.publish(
            traffic.TALLY,
            *(traffic.flow_text(sender, kind) for sender in SENDERS for kind in sender.kinds),
            files={name: content for sender in SENDERS for name, content in sender.files().items()},
        )
        self.person = Person(self.tenant, self.far_end)
        self.nodes = []
        self.accepted, self.resent, self.breaches = [], [], []
        self._released = 0
        self._tasks = []
        self._over = threading.Event()
        self._database_up = threading.Lock()

    def report(self, kills, cluster):
        self.restarts = kills // 3
        began = time.monotonic()
        for _ in range(2 if self.installation.database else 1):
            self._start_node()
        faults = [self._kill_node] * kills
        for number in range(self.restarts):
            faults[3 * number : 3 * number] = self._restart_node, self._take_far_end_away
        if cluster:
            faults.insert(kills // 2, lambda: self._restart(cluster))
        with ThreadPoolExecutor(CALLERS + 1) as pool:
            try:
                callers = [pool.submit(self._call, plan, random.Random(self.rng.random())) for plan in self.plans]
                self._tasks = [*callers, pool.submit(self._attend)]
                self._kill_during_a_write()
                self._inflict(faults)
                self._wait(lambda: all(caller.done() for caller in callers), "the callers to be answered")
                self._wait(self._drained, "the queue to drain", pause=0.2)
                self._check_tally()
            except _Stuck as stuck:
                self.breaches.append(f"stuck: waited {PATIENCE} s in vain for {stuck}\n{self._state()}")
            finally:
                self._over.set()
                for node in self.nodes:
                    node.kill()
        for task in self._tasks:
            task.result()
        return self._audit(kills, cluster, time.monotonic() - began)

    def _kill_during_a_write(self):
        """The other kills land where they may. This one comes between an unsafe write and its answer."""
        self._released = 1
        self._wait(lambda: self.far_end.holding, "the first write")
        victims, self.nodes = self.nodes, []
        for victim in victims:
            victim.kill()
        for _ in victims:
            self._start_node()

    def _inflict(self, faults):
        """Messages are let out in a wave for each fault, so that every fault finds some under way."""
        count = len(self.messages)
        for wave, fault in enumerate(faults, 1):
            first, self._released = self._released, count * wave // len(faults)
            moment = first + (self._released - first) * self.rng.uniform(0.3, 0.8)
            self._wait(lambda moment=moment: len(self.accepted) >= moment, "messages to be accepted")
            fault()
        self._released = count

    def _start_node(self):
        node = self.installation.start("run_all", program=self.program, grpc_port=free_port())
        self.nodes = [*self.nodes, node]

    def _kill_node(self):
        victim = self.rng.choice(self.nodes)
        self.nodes = [node for node in self.nodes if node is not victim]
        victim.kill()
        self._start_node()

    def _restart_node(self):
        node = self.rng.choice(self.nodes)
        self.nodes = [each for each in self.nodes if each is not node]
        if (status := node.stop()) != 0:
            self.breaches.append(f"restart: a node ended with status {status}")
        self._start_node()

    def _take_far_end_away(self):
        self.far_end.is_down, self.receiver.probe_answer = True, Answer(502)
        time.sleep(self.rng.uniform(0.5, 3))
        self.far_end.is_down, self.receiver.probe_answer = False, Answer()

    def _restart(self, cluster):
        with self._database_up:
            cluster.crash()
            time.sleep(self.rng.uniform(0.5, 2 * LEASE))
            cluster.start()

    def _call(self, plan, rng):
        senders = {sender.door: sender(self.tenant) for sender in SENDERS}
        try:
            for message in plan:
                while message.number >= self._released:
                    if self._over.wait(0.05):
                        return
                if (answer := self._insist(senders[message.door], message, rng)) is None:
                    return
                self.accepted.append(message)
                if answer != PARKED and rng.random() < DUPLICATES:
                    again = self._insist(senders[message.door], message, rng)
                    if again not in (answer, PARKED, None):
                        self.breaches.append(f"duplicate: message {message.number} got {answer}, and then {again}")
        finally:
            for sender in senders.values():
                sender.close()

    def _insist(self, sender, message, rng):
        while not self._over.is_set():
            if nodes := self.nodes:
                if (answer := sender.send(message, rng.choice(nodes))) is not None:
                    return answer
                self.resent.append(message)
            time.sleep(0.05)
        return None

    def _attend(self):
        while not self._over.wait(0.5):
            with self._database_up:
                self.person.decide()

    def _check_tally(self):
        counted, delivered = (
            self.tenant.post("tally", {}).json()["count"],
            sum(not each.doomed for each in self.accepted),
        )
        if counted != delivered:
            self.breaches.append(f"counter: {delivered} messages were delivered, and {counted} counted")

    def _state(self):
        unfinished = "state NOT IN ('done', 'dead')"
        statements = (
            "SELECT flow, state, awaits, count(*), min(due), min(attempts), min(reason) FROM flows_message "
            f"WHERE {unfinished} GROUP BY flow, state, awaits",
            "SELECT name, state, since, error FROM flows_farend",
        )
        rows = [f"{row}" for statement in statements for row in self.installation.sql(statement)]
        latest = [f"resent last: {message}" for message in self.resent[-3:]]
        return "\n".join([f"at {time.time():.0f}", *rows, *latest, *(node.log[-2000:] for node in self.nodes)])

    def _drained(self):
        return not self.installation.sql("SELECT 1 FROM flows_message WHERE state NOT IN ('done', 'dead') LIMIT 1")

    def _wait(self, check, what, pause=0.005):
        heard, deadline = -1, 0.0
        while not check():
            for task in self._tasks:
                if task.done():
                    task.result()
            for node in self.nodes:
                assert node.running, f"a node ended by itself:\n{node.log}"
            if len(self.far_end.arrivals) > heard:
                heard, deadline = len(self.far_end.arrivals), time.monotonic() + PATIENCE
            if time.monotonic() > deadline:
                raise _Stuck(what)
            time.sleep(pause)

    def _audit(self, kills, cluster, seconds):
        dead_letters, arrivals = self.person.dead_letters(), self.far_end.arrivals
        self.breaches += audit.breaches(self.accepted, arrivals, dead_letters)
        self.breaches += [f"traceback: {node.log}" for node in self.installation.processes if "Traceback" in node.log]
        figures = {
            "messages accepted": len(self.accepted),
            "resent for want of an answer": len(self.resent),
            "kills": kills,
            "restarts": self.restarts,
            "outages of the far end": self.restarts,
            "probes": len(self.receiver.probes),
            "database restarts": int(cluster is not None),
            "writes seen": len(arrivals),
            "writes declined": sum(arrival.declined for arrival in arrivals),
            "safe writes repeated": sum(arrival.applied for arrival in arrivals) - len(self.far_end.applied),
            **{f"answered {code}": sum(each.status == code for each in arrivals) for code in (303, 409, 503)},
            "parked for several writes": self.person.decisions["several"],
            "parked, and had arrived": self.person.decisions["resolve"],
            "parked, and had not": self.person.decisions["retry"],
            "dead letters": len(dead_letters),
            "seconds": round(seconds),
        }
        return Report(figures, self.breaches)


class _Stuck(Exception):
    pass
