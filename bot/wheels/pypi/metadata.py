"""PyPI's rules for core metadata, beyond those of the specification."""

import io
import re
from collections.abc import Iterator
from email.utils import parseaddr
from typing import Any, cast

import rfc3986  # type: ignore[import-untyped]
from email_validator import EmailNotValidError, validate_email
from packaging.metadata import Metadata, RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from readme_renderer import rst
from trove_classifiers import classifiers, deprecated_classifiers

VERSIONS = ("1.0", "1.1", "1.2", "2.1", "2.2", "2.3", "2.4", "2.5")
MAX_SUMMARY = 512
MAX_LABEL = 32
_BEFORE_LICENSE_FILES = VERSIONS[: VERSIONS.index("2.4")]


def read_fields(data: bytes) -> tuple[RawMetadata, list[str]]:
    """Parse core metadata as twine would send it. Also returns the unreadable fields' names."""
    fields, unreadable = parse_email(data)
    if fields.get("metadata_version") in _BEFORE_LICENSE_FILES:
        # setuptools wrote this field long before it was specified, and twine leaves it out.
        fields.pop("license_files", None)
        unreadable.pop("license-file", None)
    return fields, sorted(unreadable)


def metadata_faults(fields: RawMetadata) -> Iterator[str]:
    if (version := fields.get("metadata_version")) not in VERSIONS:
        yield f"Metadata-Version {version} is not accepted. Build it with other tools."
    try:
        Metadata.from_raw(fields)
    except ExceptionGroup as group:
        yield from (f"Its metadata is invalid: {error}." for error in group.exceptions)
    given = cast(RawMetadata, {k: v for k, v in fields.items() if not _is_blank(v)})
    if len(given.get("summary", "")) > MAX_SUMMARY:
        yield f"Its Summary is longer than {MAX_SUMMARY} characters."
    if "license" in given and "license_expression" in given:
        yield "It has both License and License-Expression. Drop License."
    for check in (_requirements, _classifiers, _addresses, _urls, _description):
        yield from check(given)


def _is_blank(value: Any) -> bool:
    """Whether PyPI ignores a field's value: it is empty, or the UNKNOWN that distutils wrote."""
    return isinstance(value, str) and value.strip() in ("", "UNKNOWN")


def _requirements(fields: RawMetadata) -> Iterator[str]:
    unchecked = [*fields.get("provides_dist", []), *fields.get("obsoletes_dist", [])]
    for line in [*fields.get("requires_dist", []), *unchecked]:
        try:
            if (requirement := Requirement(line)).url:
                yield f"It names {requirement.name} by URL. Name a version of it."
        except InvalidRequirement:
            if line in unchecked:
                yield f"{line!r} is not a valid requirement."


def _classifiers(fields: RawMetadata) -> Iterator[str]:
    for name in sorted(set(fields.get("classifiers", [])) - classifiers):
        if name in deprecated_classifiers:
            instead = " or ".join(map(repr, deprecated_classifiers[name]))
            advice = f"Use {instead}." if instead else "Drop it."
            yield f"Classifier {name!r} is deprecated. {advice}"
        else:
            yield f"Classifier {name!r} is unknown. Drop it, or upgrade trove-classifiers."


def _addresses(fields: RawMetadata) -> Iterator[str]:
    for text in (fields.get("author_email", ""), fields.get("maintainer_email", "")):
        if address := parseaddr(text)[1]:
            try:
                validate_email(address, check_deliverability=False)
            except EmailNotValidError as error:
                yield f"{address!r} is not an e-mail address. {error}"


def _urls(fields: RawMetadata) -> Iterator[str]:
    labelled = fields.get("project_urls", {})
    for label in labelled:
        if not 0 < len(label) <= MAX_LABEL:
            yield f"The Project-URL label {label!r} must have 1 to {MAX_LABEL} characters."
    plain = filter(None, (fields.get("home_page"), fields.get("download_url")))
    validator = rfc3986.validators.Validator().allow_schemes("http", "https")
    validator.require_presence_of("scheme").check_validity_of("host", "port", "path", "query")
    for url in (*plain, *labelled.values()):
        try:
            validator.validate(rfc3986.uri_reference(url).normalize())
        except rfc3986.exceptions.ValidationError:
            yield f"{url!r} in its metadata is not an http or https URL."


def _description(fields: RawMetadata) -> Iterator[str]:
    """Check that a description in reStructuredText renders. Markdown and plain text always do."""
    kind = fields.get("description_content_type", "text/x-rst").partition(";")[0].strip().lower()
    if kind == "text/x-rst" and (text := fields.get("description")):
        warnings = io.StringIO()
        if rst.render(text, stream=warnings) is None:
            first = re.sub("^<string>:", "line ", warnings.getvalue().partition("\n")[0])
            yield (
                f"Its description does not render as reStructuredText ({first}). "
                "Fix it, or set its content type."
            )
