"""Before any file is touched: which items are left to do, and whether their outputs may be written."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from pathlib import Path

from facefit._util.files import OutputGuard, exists
from facefit.batch.export import is_exported
from facefit.batch.inputs import Item
from facefit.batch.job import Job
from facefit.batch.journal import Entry, Journal
from facefit.errors import require


@dataclass
class Plan:
    """The items to do, when iterated.

    Attributes:
        wanted: for each item, whether it is to be done.
        done: how many items an earlier run finished.
        faceless: the names of those among them that have no face.
        absent: how many items of earlier runs are not among the inputs now.
    """

    items: Iterable[Item]
    wanted: bytearray = field(default_factory=bytearray)
    done: int = 0
    faceless: list[str] = field(default_factory=list)
    absent: int = 0

    def __len__(self) -> int:
        return sum(self.wanted)

    def __iter__(self) -> Iterator[Item]:
        return compress(self.items, self.wanted)


def make_plan(
    job: Job, items: Iterable[Item], journal: Journal | None, spared: Sequence[Path], *, overwrite: bool
) -> Plan:
    """Guard every output, and leave out what the journal shows to be done.

    Args:
        items: is read several times.
        spared: other files that the job reads.

    Raises:
        FacefitError: an output is an input or another output, or exists and may not be replaced.
    """
    entries = journal.entries if journal else {}
    unmatched = set(entries)
    is_input = _input_test(job, items, entries)
    guard = OutputGuard(chain(spared, (item.path for item in items if is_input(item))))
    if job.table:
        guard.check(job.table, overwrite=overwrite or bool(journal and journal.is_resumed))
    if job.export and journal:
        for file in job.export.files:
            guard.check(file, overwrite=overwrite or is_exported(file, journal))

    plan = Plan(items)
    for item in items:
        if not is_input(item):
            plan.wanted.append(False)
            continue
        unmatched.discard(str(item.path))
        entry = _entry_of(job, item, entries)
        outputs = job.outputs(item)
        for output in outputs:
            guard.check(output, overwrite=overwrite or entry is not None)
        is_done = entry is not None and _is_done(item, entry, outputs)
        plan.wanted.append(not is_done)
        plan.done += is_done
        if entry and is_done and not entry.faces:
            plan.faceless.append(entry.name)
    plan.absent = sum(entries[name].stamp is not None for name in unmatched)
    _refuse_respelled(plan, unmatched)
    return plan


def _entry_of(job: Job, item: Item, entries: dict[str, Entry]) -> Entry | None:
    """The item's entry, unless its own files were then written elsewhere."""
    entry = entries.get(str(item.path))
    return None if entry and job.home and entry.place != str(item.place) else entry


def _is_done(item: Item, entry: Entry, outputs: Sequence[Path]) -> bool:
    if entry.stamp is None:
        return False
    stamp = item.stamp()
    # A file that cannot be seen now would only fail, and lose the rows that it has.
    return stamp is None or (stamp == entry.stamp and sum(map(exists, outputs)) >= entry.files)


def _input_test(job: Job, items: Iterable[Item], entries: dict[str, Entry]) -> Callable[[Item], bool]:
    """Tells inputs from the files that an earlier run wrote among them."""
    known = (item for item in items if _entry_of(job, item, entries)) if entries and job.home else ()
    written = {hash(str(output.absolute())) for item in known for output in job.outputs(item)}
    return lambda item: (
        not written or str(item.path) in entries or hash(str(item.path.absolute())) not in written
    )


def _refuse_respelled(plan: Plan, absent: set[str]) -> None:
    """An input under another name would get its rows twice."""

    def resolved(path: Path) -> Path:
        return Path(os.path.realpath(path.parent), path.name)

    earlier = {resolved(Path(name)): name for name in absent}
    for item in plan if earlier else ():
        name = earlier.get(resolved(item.path))
        require(name is None, f"{item.path}: cannot resume: it was named {name} before; name it so again")
