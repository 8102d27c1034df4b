"""The one way to run a job: guarded, with progress, past bad items, and so that it can be stopped and resumed."""

import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from facefit._util import signals
from facefit._util.files import exists, is_disk_full
from facefit._util.progress import Progress, complain
from facefit.batch.export import write_export
from facefit.batch.inputs import Item
from facefit.batch.job import Job, Part
from facefit.batch.journal import Journal
from facefit.batch.plan import make_plan
from facefit.batch.summary import Summary
from facefit.batch.table import Table
from facefit.errors import FacefitError, require
from facefit.executors import in_order, open_executor


class _Failure(NamedTuple):
    """The last thing that a failed item gives."""

    text: str


class _Attempt(NamedTuple):
    item: Item
    stamp: str | None
    parts: Iterable[Part | _Failure]


def run_job(
    job: Job,
    items: Iterable[Item],
    *,
    overwrite: bool = False,
    resume: bool = False,
    list_faceless: bool = False,
    cluster: str | None = None,
    spared: Sequence[Path] = (),
    repeatable: bool = True,
) -> int:
    """Do a job's items, and report on standard error.

    Args:
        items: is read several times, and must give the same each time.
        overwrite: replace outputs that exist. Inputs are never replaced.
        resume: do only what the journal of an earlier run lacks.
        list_faceless: name the items without a face.
        cluster: a Dask scheduler's address, for a job that is not streamed.
        spared: other files that the job reads, besides the model.
        repeatable: False for a camera, a stream or a pipe, which cannot be resumed.

    Returns:
        The exit status: 1 if some items failed, and otherwise 0.

    Raises:
        FacefitError: the run was refused, or could not go on, as on a full disk.
        KeyboardInterrupt: a signal stopped it. Every file is whole.
    """
    spared = [*spared, *job.fitter.files()]
    settings = cache(partial(_settings, job, repeatable))
    with ExitStack() as stack:
        journal = _journal(job)
        require(repeatable or not resume, "--resume does not go with a camera, a stream or a pipe")
        require(journal or not resume, "--resume needs files to continue: give -o")
        if journal:
            stack.enter_context(journal)
        if journal and resume:
            journal.resume(settings())
            require(
                journal.is_resumed or overwrite or not journal.output.is_file(),
                f"{journal.output}: cannot resume: it has no journal; pass --overwrite to replace it",
            )
        plan = make_plan(job, items, journal, spared, overwrite=overwrite)
        summary = Summary(job.media.noun, job.fitter.model.noun, plan, list_faceless)
        table = Table(job, items, journal, settings, keeps_rows=repeatable)
        executor = None if job.is_streamed else stack.enter_context(open_executor(cluster))
        progress = Progress(
            f"{job.media.noun.capitalize()}s",
            plan.done + len(plan),
            done=plan.done,
            plain=job.prints_rows and sys.stdout.isatty(),
        )
        try:
            with signals.deferred(), table, progress:
                if executor or plan.done:
                    table.open()
                if executor:
                    attempts = in_order(executor, partial(_attempt_whole, job), _claimed(plan, table))
                else:
                    attempts = _attempt_streamed(job, plan, table)
                with closing(attempts):
                    for attempt in attempts:
                        _record(attempt, table, summary, progress)
                        signals.check()
            if job.export and journal:
                inputs = chain(spared, (item.path for item in items))
                write_export(job.export, journal, inputs, overwrite=overwrite)
        except KeyboardInterrupt:
            if summary.items:
                summary.report()
            complain("interrupted" + ("; add --resume to go on" if journal and repeatable else ""))
            raise
    summary.report()
    return 1 if summary.failures else 0


def _settings(job: Job, repeatable: bool) -> dict[str, object]:
    source = "files" if repeatable else "a camera or a stream"
    return {"input from": source, **job.settings(), **job.fitter.settings(), "--format": job.kind}


def _journal(job: Job) -> Journal | None:
    if job.table and exists(job.table) and not job.table.is_file():
        return None  # a device or a pipe
    if file := job.table or (job.export and job.export.files[0]):
        return Journal(file, job.table)
    return job.home and Journal(job.home.path, None, is_folder=job.home.is_folder)


def _claimed(items: Iterable[Item], table: Table) -> Iterator[Item]:
    for item in items:
        table.claim(item)
        yield item


def _parts(job: Job, item: Item) -> Generator[Part | _Failure, None, None]:
    """The item's parts, and then its failure if it has one. A full disk would fail every item, and is raised."""
    # Closed outside the `try`, since a fault in the clean-up of a stopped item cannot be yielded any more.
    with closing(job.process(item)) as parts:
        try:
            for part in parts:  # noqa: UP028
                yield part
        except MemoryError:
            yield _Failure(f"{item.path}: not enough memory")
        except FacefitError as error:
            if is_disk_full(error):
                raise
            yield _Failure(str(error))


def _attempt_whole(job: Job, item: Item) -> _Attempt:
    stamp = item._replace(path=job.fitter.folder / item.path).stamp()
    return _Attempt(item, stamp, list(_parts(job, item)))


def _attempt_streamed(job: Job, items: Iterable[Item], table: Table) -> Generator[_Attempt, None, None]:
    for item in items:
        stamp = item.stamp()
        with closing(_parts(job, item)) as parts:
            # Until a source has opened, an old output is not given up for it.
            first = next(parts)
            if isinstance(first, Part):
                table.claim(item)
            yield _Attempt(item, stamp, chain([first], _until_stopped(parts)))


def _until_stopped(parts: Iterator[Part | _Failure]) -> Iterator[Part | _Failure]:
    for part in parts:
        yield part
        signals.check()


def _record(attempt: _Attempt, table: Table, summary: Summary, progress: Progress) -> None:
    faces = files = 0
    failure = None
    try:
        for part in attempt.parts:
            if isinstance(part, _Failure):
                failure = part.text
                continue
            if part.rows:
                table.write(part.rows)
            if part.min_face:
                summary.add_search(part.min_face)
            faces += part.faces
            files += part.files
            progress.advance(0, part.detail)
    except KeyboardInterrupt:
        table.finish(attempt.item, None, faces, files)  # its rows stay until a later run does it again
        raise
    table.finish(attempt.item, None if failure else attempt.stamp, faces, files)
    summary.add(str(attempt.item.path), faces, failure)
    progress.advance()
