"""Parses a run's job list, as the API returns it or as `gh api --paginate` saves it."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from pydantic import ValidationError

from bot.errors import BadInput, first_problem
from bot.files import check_json_size
from bot.gate.facts import Job, RunFacts
from bot.model import Model
from bot.plain import Many

MAX_PAGES = 10_000
MAX_JOBS = 50_000
MAX_STEPS = 500_000

_NOT_SPACE = re.compile(r"\S")


class JobPage(Model):
    total_count: int = 0
    jobs: Many[Job]


def merge_pages(pages: Sequence[Any]) -> tuple[tuple[Job, ...], int]:
    """Return the distinct jobs of all pages, and how many jobs GitHub counted but did not list."""
    parsed = [JobPage.model_validate(page) for page in pages]
    jobs = {(job.id, job.run_attempt): job for page in parsed for job in page.jobs}
    counted = max((page.total_count for page in parsed), default=0)
    return tuple(jobs.values()), max(counted - len(jobs), 0)


def saved_facts(text: str, name: str) -> RunFacts:
    """Parse a saved job list into the gate's input. The run is finished if all its jobs are."""
    check_json_size(text, name)
    try:
        pages = _saved_pages(text, name)
        jobs, missing = merge_pages(pages)
    except json.JSONDecodeError as error:
        raise BadInput(f"{name}:{error.lineno}: not valid JSON: {error.msg}.") from None
    except ValidationError as error:
        raise BadInput(f"{name} is not a run's job list: {first_problem(error)}.") from None
    except (RecursionError, ValueError):
        raise BadInput(f"{name} is not a run's job list: a value is too deep or long.") from None
    if not pages:
        raise BadInput(f"{name} is empty. Save the run's jobs with `gh api --paginate`.")
    run_ids = sorted({job.run_id for job in jobs})
    if len(run_ids) > 1:
        raise BadInput(
            f"{name} holds jobs of runs {run_ids[0]} and {run_ids[1]}. Runs never combine."
        )
    return RunFacts(
        jobs=jobs,
        finished=all(job.done for job in jobs),
        run_id=run_ids[0] if run_ids else 0,
        attempt=max((job.run_attempt for job in jobs), default=1),
        jobs_missing=missing,
    )


def _saved_pages(text: str, name: str) -> list[Any]:
    values = list(islice(_json_values(text), MAX_PAGES + 1))
    pages = [page for value in values for page in _as_pages(value)]
    _check_count(name, max(len(values), len(pages)), MAX_PAGES, "pages")
    for page in pages:
        _check_is_page(page, name)
    jobs = [job for page in pages for job in _listed(page, "jobs")]
    _check_count(name, len(jobs), MAX_JOBS, "jobs")
    _check_count(name, sum(len(_listed(job, "steps")) for job in jobs), MAX_STEPS, "steps")
    return pages


def _listed(value: Any, key: str) -> list[Any]:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, list) else []


def _check_count(name: str, number: int, limit: int, what: str) -> None:
    if number > limit:
        raise BadInput(
            f"{name} has more than the limit of {limit:,} {what}. "
            "Save one run's jobs with `gh api --paginate`."
        )


def _check_is_page(page: Any, name: str) -> None:
    """Raise BadInput unless `page` is a page of jobs. It may be an error that `gh api` saved."""
    if isinstance(page, dict) and "jobs" in page:
        return
    said = page.get("message") if isinstance(page, dict) else None
    cause = f"it holds the error {str(said)[:100]!r}" if said else "it has no `jobs`"
    raise BadInput(f"{name} is not a run's job list: {cause}. Check the `gh api` command.")


def _json_values(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, position):
        value, position = decoder.raw_decode(text, start.start())
        yield value


def _as_pages(value: Any) -> list[Any]:
    """Return the pages in a JSON value: one page, a list of pages, or a bare list of jobs."""
    if not isinstance(value, list):
        return [value]
    return value if all(isinstance(v, dict) and "jobs" in v for v in value) else [{"jobs": value}]
