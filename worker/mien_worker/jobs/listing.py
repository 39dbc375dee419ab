"""The job list. Its indexes make the cost of a page independent of the number of stored jobs."""

import heapq
import re
import unicodedata
import zlib
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import batched, groupby
from typing import Any, get_args

from mien.core.errors import MienError
from mien.tasks.jobs import Job, Status
from mien_worker.jobs.records import RecordStore
from mien_worker.jobs.schema import JobRequest, StoredJob, summarize_result
from mien_worker.jobs.script import decode_all

_BATCH_SIZE = 64
_MIGRATION_BATCH_SIZE = 200
_MAX_TERM_LENGTH = 32
# A term with more matches is so frequent that a scan of the list fills a page sooner.
_MAX_CANDIDATE_COUNT = 2000
# Thai, kana and Han are written without spaces, so each of their characters is a term.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TERM_PATTERN = re.compile(rf"\d+|[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")
_WORD_START_PATTERN = re.compile("(?<=[a-z])(?=[A-Z])")

type _Entry = tuple[int, str]
"""A job's sequence number and id."""


@dataclass(frozen=True)
class JobQuery:
    """The conditions that a listed job meets. An empty one allows every job."""

    statuses: Collection[str] = ()
    kinds: Collection[str] = ()
    created_after: datetime | None = None
    created_before: datetime | None = None
    text: str = ""
    """Each of its terms must be the prefix of a term of the job's file names, model or metadata."""

    def matches_job(self, job: Job) -> bool:
        """Test every condition except `text`."""
        return (
            (not self.statuses or job.status in self.statuses)
            and (not self.kinds or job.kind in self.kinds)
            and (not self.created_after or job.created_at > self.created_after)
            and (not self.created_before or job.created_at < self.created_before)
        )


def split_terms(text: str) -> set[str]:
    """Return the runs of letters and of digits in `text`, without case and accents."""
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    plain = "".join(character for character in decomposed if not unicodedata.combining(character))
    return {term[:_MAX_TERM_LENGTH] for term in _TERM_PATTERN.findall(plain)}


def extract_request_terms(request: JobRequest) -> str:
    """Return the terms under which a job is found, separated by spaces."""
    text = " ".join(_iter_strings([list(request.files.values()), request.model, request.metadata]))
    terms = split_terms(text) | split_terms(_WORD_START_PATTERN.sub(" ", text))
    # "7" also finds "007".
    return " ".join(sorted(terms | {term.lstrip("0") or term for term in terms}))


def _iter_strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _iter_strings(item)
    elif value is not None:
        yield str(value)


class ListingStore(RecordStore):
    """Queries over an owner's jobs. Children are not listed."""

    def list_jobs(
        self, owner: str, query: JobQuery | None = None, before: int | None = None
    ) -> Iterator[tuple[int, Job]]:
        """Yield `(sequence_number, job)`, newest first, for sequence numbers below `before`.

        An unreadable record is logged and skipped.
        """
        query = query or JobQuery()
        prefixes = split_terms(query.text)
        if query.text.strip() and not prefixes:
            return
        self._index_legacy_jobs(owner)
        entries = self._iter_candidates(owner, query, prefixes, before)
        for batch in batched(entries, _BATCH_SIZE, strict=False):
            matches = self._filter_by_terms(batch, prefixes) if prefixes else batch
            sequence_numbers = {job_id: number for number, job_id in matches}
            for stored in self.get_jobs(list(sequence_numbers)):
                if query.matches_job(stored.job):
                    yield sequence_numbers[stored.job.id], stored.job

    def _iter_candidates(
        self, owner: str, query: JobQuery, prefixes: set[str], before: int | None
    ) -> Iterator[_Entry]:
        """Return a superset of the matching entries, newest first, from the best index."""
        lowest, highest = 0, before - 1 if before is not None else 2**53
        if query.created_after:
            lowest = self._find_sequence_number(owner, query.created_after)
        if query.created_before:
            highest = min(highest, self._find_sequence_number(owner, query.created_before))
        keys = [f"mien:owner:{owner}"]
        if prefixes and (numbers := self._find_rarest_prefix(owner, prefixes)) is not None:
            numbers = [number for number in numbers if lowest <= number <= highest]
            return self._iter_entries_by_number(keys[0], numbers)
        if query.statuses or query.kinds:
            kinds = set(query.kinds or decode_all(self._redis.smembers("mien:kinds")))
            statuses = set(query.statuses or get_args(Status))
            keys = [f"mien:index:{status}:{kind}:{owner}" for status in statuses for kind in kinds]
        merged = heapq.merge(
            *(self._iter_entries(key, lowest, highest) for key in keys), reverse=True
        )
        # A job whose status changes during the scan can be in two of the indexes.
        return (entry for entry, _ in groupby(merged))

    def _iter_entries(self, key: str, lowest: int, highest: int) -> Iterator[_Entry]:
        while batch := self._redis.zrevrangebyscore(
            key, highest, lowest, start=0, num=_BATCH_SIZE, withscores=True
        ):
            yield from ((int(number), job_id.decode()) for job_id, number in batch)
            highest = int(batch[-1][1]) - 1

    def _iter_entries_by_number(self, key: str, numbers: list[int]) -> Iterator[_Entry]:
        for batch in batched(numbers, _BATCH_SIZE, strict=False):
            pipeline = self._redis.pipeline(transaction=False)
            for number in batch:
                pipeline.zrangebyscore(key, number, number)
            for number, job_ids in zip(batch, pipeline.execute(), strict=True):
                yield from ((number, job_id) for job_id in decode_all(job_ids))

    def _find_rarest_prefix(self, owner: str, prefixes: set[str]) -> list[int] | None:
        """Return the descending sequence numbers of its matches, or None if all are frequent."""
        key = f"mien:terms:{owner}"
        # No UTF-8 sequence contains the byte 0xff.
        ranges = [(b"[" + prefix.encode(), b"(" + prefix.encode() + b"\xff") for prefix in prefixes]
        count, bounds = min((self._redis.zlexcount(key, *bounds), bounds) for bounds in ranges)
        if count > _MAX_CANDIDATE_COUNT:
            return None
        members = self._redis.zrangebylex(key, *bounds)
        return sorted({int(member.rpartition(b" ")[2]) for member in members}, reverse=True)

    def _filter_by_terms(self, entries: Sequence[_Entry], prefixes: set[str]) -> list[_Entry]:
        pipeline = self._redis.pipeline(transaction=False)
        for _, job_id in entries:
            pipeline.hget(f"mien:job:{job_id}", "terms")
        return [
            entry
            for entry, terms in zip(entries, pipeline.execute(), strict=True)
            if all(f" {prefix}".encode() in b" " + (terms or b"") for prefix in prefixes)
        ]

    def _find_sequence_number(self, owner: str, time: datetime) -> int:
        """Return the sequence number of the owner's first job since `time`, or a greater one."""
        key = f"mien:owner:{owner}"

        def is_since_time(sequence_number: int) -> bool:
            for job_id in self._redis.zrangebyscore(key, sequence_number, "+inf", start=0, num=1):
                created_at = self._redis.hget(b"mien:job:" + job_id, "created_at")
                return float(created_at or 0) >= time.timestamp()
            return True

        arrival_count = int(self._redis.get("mien:arrivals") or 0)
        return bisect_left(range(arrival_count + 1), True, key=is_since_time)

    def _index_legacy_jobs(self, owner: str) -> None:
        """Index and summarise the jobs that release 0.1 stored, once."""
        last_indexed = int(self._redis.hget("mien:indexed", owner) or 0)
        while batch := self._redis.zrangebyscore(
            f"mien:owner:{owner}",
            f"({last_indexed}",
            "+inf",
            start=0,
            num=_MIGRATION_BATCH_SIZE,
            withscores=True,
        ):
            job_ids, last_indexed = [job_id.decode() for job_id, _ in batch], int(batch[-1][1])
            jobs = [self._describe_legacy_job(stored) for stored in self.get_jobs(job_ids)]
            self._run_action("index_jobs", owner=owner, jobs=jobs, sequence_number=last_indexed)

    def _describe_legacy_job(self, stored: StoredJob) -> dict[str, str]:
        fields = {"id": stored.job.id, "terms": extract_request_terms(stored.request)}
        with suppress(MienError, ValueError, zlib.error):
            result = self.get_result(stored.job.id)
            if result and (summary := summarize_result(stored.job.kind, result)):
                fields["summary"] = summary
        return fields
