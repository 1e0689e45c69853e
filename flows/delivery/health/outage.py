"""The rules of one far end's outage. Nothing here reads a clock or a table.

Each flow is shut and reopened by itself, since one origin may serve several applications, and only one be broken.
"""

from msgspec import Struct
from msgspec.structs import replace

FIRST_PROBE, LONGEST_PROBE = 1.0, 8.0
# The first pause between two real messages: when the far end answers probes, and when it does not.
FIRST_TRIAL, FIRST_BLIND_TRIAL, LONGEST_TRIAL = 1.0, 30.0, 600.0
# Messages wake in batches that double, so that no commit is large, and a relapse puts few back.
FIRST_BATCH, LARGEST_BATCH = 64, 4096
# A flow that no longer calls the far end is forgotten: in the end, and soon after it was changed.
FORGET_SECONDS, FORGET_CHANGED_SECONDS = 3600.0, 10.0


class Probe(Struct, frozen=True):
    """How to ask harmlessly: HEAD or OPTIONS at a URL, or CONNECT to `HOST:PORT`. With no `method` nobody can.

    `revision` is that of a connection whose address is known only once it has been dialled.
    """

    method: str = ""
    target: str = ""
    connection: tuple[str, str] | None = None
    revision: str = ""


class Use(Struct, frozen=True):
    """How a flow calls the far end. `setting` changes with its version, config and connections.

    With `always`, each of its messages needs this far end first, so workers leave them in the queue untouched.
    """

    flow: str
    step: str
    probe: Probe
    setting: str
    always: bool


class FlowState(Struct):
    """`answers` is the last probe's result. `failures` counts the trials that failed with a message's first attempt,
    and `repeats` the others, which may only show that those messages are bad. `batch` is how many to wake next.
    """

    use: Use
    forget_at: float
    shut: bool = False
    waiting: bool = False
    answers: bool | None = None
    was_silent: bool = False
    probed: float = 0.0
    tried: float = 0.0
    not_before: float = 0.0
    failures: int = 0
    repeats: int = 0
    trial: str = ""
    batch: int = 0

    @property
    def active(self) -> bool:
        """One that answers and has nothing to try stays shut, but is no trouble until its next message comes."""
        return self.shut and (self.waiting or not self.answers)

    def trial_at(self, first_attempt: bool) -> float:
        level = self.failures + self.repeats * (not first_attempt)
        return max(self.not_before, self.tried + _doubled(FIRST_TRIAL, level, LONGEST_TRIAL))


class Outage(Struct):
    """`partly` says that some calls still succeed, so only the flows whose own calls fail are shut.

    `asked` has, by flow, the `seq` of a message that a person wants as the next trial, at once.
    """

    flows: dict[str, FlowState] = {}
    partly: bool = False
    paused_until: float = 0.0
    next_probe: float = 0.0
    probes: int = 0
    next_blind_trial: float = 0.0
    blind_trials: int = 0
    asked: dict[str, int] = {}

    def state(self, now: float) -> str:
        active = [each for each in self.flows.values() if each.active]
        if active:
            return "failing" if all(each.answers for each in active) else "down"
        return "paused" if self.paused_until > now else "up"

    def shuts(self, flow: str) -> bool:
        own = self.flows.get(flow)
        return bool(own and own.shut) or (not self.partly and any(each.active for each in self.flows.values()))

    def holds(self, flow: str, now: float) -> bool:
        return self.paused_until > now or self.shuts(flow)

    def resting(self, now: float) -> list[str]:
        """The flows from which no message need be taken."""
        return [name for name, each in self.flows.items() if each.use.always and each.waiting and self.holds(name, now)]

    def shut(self, use: Use, now: float, partly: bool, retry_after: float = 0.0) -> None:
        """Calls of several messages have failed in a row."""
        if not any(each.active for each in self.flows.values()):
            self.probes, self.blind_trials, self.next_blind_trial = 0, 0, now + FIRST_BLIND_TRIAL
        self.partly = partly
        if not (own := self._entry(use, now)).shut:
            self.flows[use.flow] = FlowState(use, own.forget_at, True, True, tried=now, not_before=now + retry_after)
            self.next_probe = now
        else:
            own.answers, own.tried, self.next_probe = own.answers and None, now, now

    def pause(self, use: Use, now: float, seconds: float) -> None:
        self.paused_until = max(self.paused_until, now + seconds)
        self._entry(use, now).waiting = True
        for each in self.flows.values():
            each.batch = FIRST_BATCH

    def hold(self, use: Use, now: float) -> bool:
        """Whether a message of this flow must wait until it is woken."""
        if not self.holds(use.flow, now):
            return False
        shuts, own = self.shuts(use.flow), self._entry(use, now)
        if shuts and not own.shut:
            # It has not failed itself, so it may try as soon as its own address answers.
            self.flows[use.flow], self.next_probe = FlowState(use, own.forget_at, True, True), now
        elif own.answers and not own.waiting:
            own.answers, own.probed, self.next_probe = None, 0.0, now
        own.waiting, own.batch = True, FIRST_BATCH
        return True

    def succeeded(self, flow: str, now: float) -> None:
        """A real call has worked, of a flow that is shut or of another."""
        self.partly = True
        if (own := self.flows.get(flow)) and own.shut:
            own.shut, own.trial, own.batch, self.next_probe = False, "", FIRST_BATCH, now

    def trial_failed(self, use: Use, now: float, first_attempt: bool, retry_after: float = 0.0) -> None:
        if (own := self.flows.get(use.flow)) and own.shut:
            self._entry(use, now)
            own.failures += first_attempt
            own.repeats += not first_attempt
            own.trial, own.tried, own.not_before = "", now, now + retry_after

    def still_used(self, flow: str, now: float) -> None:
        if own := self.flows.get(flow):
            own.forget_at = now + FORGET_SECONDS

    def changed(self, flow: str, setting: str, now: float) -> None:
        """The flow may be mended, or call another far end. Its messages are woken to find out."""
        own = self.flows[flow]
        own.use, own.forget_at = replace(own.use, setting=setting, always=False), now + FORGET_CHANGED_SECONDS
        own.failures, own.repeats, own.waiting, self.paused_until = 0, 0, False, 0.0

    def take_probe(self, now: float) -> Use | None:
        """The flows take turns, so that their number does not raise the number of probes."""
        active = [each for each in self.flows.values() if each.active]
        if not active or now < max(self.next_probe, self.paused_until):
            return None
        chosen = min(active, key=lambda each: each.probed)
        chosen.probed = now
        if all(each.probed for each in active):
            self.next_probe, self.probes = now + _doubled(FIRST_PROBE, self.probes, LONGEST_PROBE), self.probes + 1
        return chosen.use

    def probed(self, flow: str, now: float, answers: bool) -> None:
        if (own := self.flows.get(flow)) is None or not own.shut:
            return
        if answers and own.answers is False:
            own.failures = own.repeats = 0
            own.tried = own.not_before = 0.0
            self._probe_all(now, but=own)
        elif not answers and own.answers:
            self.next_blind_trial = max(self.next_blind_trial, now + FIRST_BLIND_TRIAL)
        own.answers, own.was_silent = answers, own.was_silent or not answers

    def take_blind_trial(self, now: float) -> FlowState | None:
        """A far end may work and yet never pass a probe."""
        silent = [each for each in self.flows.values() if each.shut and each.waiting and each.answers is False]
        if not silent or now < self.next_blind_trial:
            return None
        self.blind_trials += 1
        self.next_blind_trial = now + _doubled(FIRST_BLIND_TRIAL, self.blind_trials, LONGEST_TRIAL)
        return min(silent, key=lambda each: each.tried)

    def try_now(self, now: float) -> None:
        self.paused_until, self.next_blind_trial = 0.0, now
        self._probe_all(now)
        for each in self.flows.values():
            each.tried = each.not_before = 0.0

    def ask_for(self, flow: str, seq: int) -> None:
        self.paused_until = 0.0
        if self.shuts(flow):
            self.asked[flow] = seq

    def is_due(self, now: float) -> bool:
        """Whether anything may need doing."""
        if self.paused_until > now:
            return False
        for each in self.flows.values():
            may_try = each.waiting and (each.trial_at(True) if each.answers else self.next_blind_trial) <= now
            if not each.shut or may_try or each.use.flow in self.asked or each.forget_at < now:
                return True
        return not self.flows or (self.next_probe <= now and any(each.active for each in self.flows.values()))

    def _entry(self, use: Use, now: float) -> FlowState:
        own = self.flows.setdefault(use.flow, FlowState(use, now))
        # A process that has yet to dial knows no address.
        knows_less = not use.probe.method and use.probe.revision == own.use.probe.revision
        probe = own.use.probe if knows_less else use.probe
        # Only `changed` takes a new setting in, or nobody would wake the messages for it.
        own.use = replace(use, step=own.use.step, probe=probe, setting=own.use.setting)
        own.forget_at = now + FORGET_SECONDS
        return own

    def _probe_all(self, now: float, but: FlowState | None = None) -> None:
        for each in self.flows.values():
            if each is not but and not each.answers:
                each.probed, self.next_probe = 0.0, now


def _doubled(first: float, times: int, most: float) -> float:
    return float(min(first * 2 ** min(times, 20), most))
