"""The audit: gather all inputs, then judge each under what the whole run has shown."""

import pickle
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import repeat
from operator import contains
from typing import TYPE_CHECKING

from .._errors import Reason, VerificationError
from .._kel import KeyHistory, KeyState
from .._keyring import Kels, Keyring, as_keyring
from .._policy import NO_EXPECTATIONS, Policy
from .batches import Document, Outcome, Rows, Terms, check_again
from .compare import Comparison, slots_of
from .finding import Finding, Summary, Tally, summarise
from .gather import Input, gather
from .others import Knowledge, Other, check_others, document
from .schedule import Job, Scheduler

if TYPE_CHECKING:
    from concurrent.futures import Executor

_HISTORIES_SENT = 2000

Fetch = Callable[[set[str]], Iterable[KeyHistory | Finding]]


def audit(
    inputs: Iterable[Input],
    kel: Kels = None,
    *,
    policy: Policy = NO_EXPECTATIONS,
    head: str | None = None,
    executor: "Executor | None" = None,
    in_flight: int = 6,
    keep_content: bool = False,
    fetch: Fetch | None = None,
    progress: Callable[[int], None] = lambda size: None,
) -> "Audit":
    """Check every item in every input, and the items against each other. Bad evidence raises nothing.

    An input is a path, or a name paired with bytes, records, ExportFiles or an OpenFang table's rows.
    A Finding of your own, on something that you could not read, is counted with the rest.
    Records are checked on `executor`, at most `in_flight` batches at a time. `keep_content` keeps
    proved results and goals for the findings. `fetch` is called once with the signers' AIDs, and returns
    more histories or findings on why it could not. `progress` is told each number of bytes dealt with.
    A `kel` that does not replay is no input, and raises VerificationError.
    """
    given = as_keyring(kel)
    run = _Run(given.copy())
    # Every batch carries these. A record that needs one of the others gets it in the second pass.
    terms = Terms(policy, keep_content, pickle.dumps(given.copy(sorted(given)[:_HISTORIES_SENT])))
    scheduler = Scheduler(executor, in_flight)
    with ExitStack() as open_streams:
        for item in scheduler.results(gather(inputs, terms, progress, open_streams), progress):
            run.parts += run.absorb(item)
        if fetch:
            run.fetch_histories(fetch)
        only_histories = all(not isinstance(part, Rows) and part.kind == "kel" for part in run.parts)
        parts = run.finish(Knowledge(given, run.longest, policy, head, [], only_histories), terms, scheduler)

    parts += _untested(policy, head, parts, run.checks)
    rows = [part for part in parts if isinstance(part, Rows)]
    comparison = Comparison(rows, run.slots, run.keys_used, run.longest, policy.at)
    tallies, duplicates = (run.tallies, 0) if comparison.verdicts_stand else comparison.recount()
    tallies.update((None, part.reason, False) for part in parts if isinstance(part, Finding))
    return Audit(summarise(+tallies, duplicates), run.longest, parts, comparison)


class Audit:
    """The outcome of `audit`. Iterating gives one Finding for each item, in input order.

    It is true only if `summary.ok` is. `keyring` holds the longest history of every AID in the run.
    """

    def __init__(
        self, summary: Summary, keyring: Keyring, parts: list[Rows | Finding], comparison: Comparison
    ) -> None:
        self.summary, self.keyring = summary, keyring
        self._parts, self._comparison = parts, comparison

    def __bool__(self) -> bool:
        return self.summary.ok

    def __iter__(self) -> Iterator[Finding]:
        return self._findings(only_failures=False)

    def notable(self) -> Iterator[Finding]:
        """Every finding but the verified receipts. Much quicker than filtering all of them."""
        return self._findings(only_failures=True)

    def retired_keys(self) -> Iterator[tuple[str, KeyState]]:
        """Each retired key that signed in an evidence record, with its AID. A receipt may pass under one."""
        return self._comparison.retired_keys()

    def _findings(self, only_failures: bool) -> Iterator[Finding]:
        seen: set[object] = set()
        for part in self._parts:
            if isinstance(part, Finding):
                yield part
            elif not (only_failures and self.summary.ok):
                yield from self._comparison.findings(part, seen, only_failures)


class _Run:
    """What has been gathered so far."""

    def __init__(self, longest: Keyring) -> None:
        self.longest = longest
        self.parts: list[Rows | Other | Finding] = []
        self.tallies = Counter[Tally]()
        self.signers: set[str] = set()
        self.keys_used: set[tuple[str, int]] = set()
        self.checks: set[str] = set()
        self.slots = array("q")
        self._last_events: set[str] = set()

    def absorb(self, item: Outcome | Other | Finding) -> list[Rows | Other | Finding]:
        """Take in what an item teaches, and return its parts."""
        if isinstance(item, Other):
            self.signers.update(item.signers)
            if item.history:
                self.longest.add(item.history)
        if not isinstance(item, Outcome):
            return [item]
        for last_event, pickled in item.histories.items():
            if last_event not in self._last_events:
                self._last_events.add(self.longest.add(pickle.loads(pickled)).tip.event_id)
        self.keys_used |= item.keys_used
        counted = (part for part in item.parts if isinstance(part, Rows))
        for part, (providers, reasons, checked, commits, ids) in zip(counted, item.columns, strict=True):
            self.signers |= part.wanted
            if not part.waiting:  # or it comes by again
                has_content = map(contains, checked, repeat("result"))
                self.tallies.update(zip(providers, reasons, has_content, strict=True))
                self.checks.update(*set(checked))
                self.slots.extend(map(hash, slots_of(providers, commits, ids)))
        return [part if isinstance(part, Rows) else self.absorb(_other(part))[0] for part in item.parts]

    def fetch_histories(self, fetch: Fetch) -> None:
        wanted = self.signers | {aid for aid, _ in self.keys_used}
        for fetched in fetch(wanted) if wanted else ():
            if isinstance(fetched, Finding):
                self.parts.append(fetched)
            else:
                self.longest.add(fetched)

    def finish(self, known: Knowledge, terms: Terms, scheduler: Scheduler) -> list[Rows | Finding]:
        """Check what had to wait for the key histories."""
        findings = iter(check_others([part for part in self.parts if isinstance(part, Other)], known))

        def last_step(part: Rows | Other | Finding) -> Job | Rows | Finding:
            if isinstance(part, Rows) and part.waiting:
                work = partial(check_again, part, terms, self.longest.copy(part.wanted))
                return Job(work, len(part.waiting))
            return next(findings) if isinstance(part, Other) else part

        finished: list[Rows | Finding] = []
        for item in scheduler.results(map(last_step, self.parts)):
            if isinstance(item, Outcome):
                [item] = self.absorb(item)
            finished.append(item)
        return finished


def _other(part: Document) -> Other | Finding:
    try:
        return document(*part)
    except VerificationError as fault:
        return Finding.failed(part.source, "input", fault)


def _untested(
    policy: Policy, head: str | None, parts: list[Rows | Finding], checks: set[str]
) -> list[Finding]:
    """An expectation that nothing in the run can meet must not pass for one that was met."""
    kinds = {part.kind if isinstance(part, Finding) else "receipt" for part in parts}
    tested = {
        "provider": policy.providers is None or kinds & {"receipt", "ledger"} or kinds == {"kel"},
        "requester": policy.requesters is None or kinds & {"receipt", "ledger"},
        "interaction": policy.interaction is None or "receipt" in kinds,
        "content": not policy.require_content or "receipt" in kinds,
        "witness": policy.witnesses is None or "witness" in checks or kinds & {"notice", "head_attestation"},
        "head": head is None or kinds & {"ledger", "openfang"},
    }
    details = [f"nothing in the run can show the expected {name}" for name, met in tested.items() if not met]
    details += _unmatched_attestations([part for part in parts if isinstance(part, Finding)])
    faults = [
        VerificationError(Reason.MISSING_INPUT, text) for text in (details if parts else ["nothing to check"])
    ]
    return [Finding.failed("(run)", "input", fault) for fault in faults]


def _unmatched_attestations(findings: list[Finding]) -> list[str]:
    chains = {finding.fields.get("chain_did") for finding in findings if finding.kind == "ledger"}
    if not chains or None in chains:  # given alone, or perhaps about a ledger that has failed
        return []
    return [
        f"{seen.source} attests {seen.fields['chain_did']}, whose ledger is not in the run"
        for seen in findings
        if seen.kind == "head_attestation" and seen.reason is None and seen.fields["chain_did"] not in chains
    ]
