"""boto3 clients, their errors, and CloudFront."""

import io
import os
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from bot.errors import Unavailable

_PATHS_PER_INVALIDATION = 1000
SILENCE_SECONDS = 20
"""The read timeout of one attempt at an AWS call. Each call gets three attempts."""
TRANSFER_SILENCE_SECONDS = 300
"""The read timeout of a call that transfers a wheel, which S3 answers only when it is done."""
_TRANSFERS = ("UploadPart", "UploadPartCopy", "CompleteMultipartUpload", "DeleteObjects")
_SMALL_BODY = 64 * 1024
_creating = threading.Lock()


def client(service: str) -> Any:
    """Return a cached, thread-safe boto3 client for the current AWS_* variables."""
    settings = tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))
    with _creating, translated(service):
        try:
            return _client(service, settings)
        except ValueError as error:
            raise Unavailable(f"Cannot reach {service}: {error}. Check AWS_*.") from None


@lru_cache(maxsize=8)
def _client(service: Any, settings: object) -> Any:
    config = Config(
        max_pool_connections=64,
        connect_timeout=10,
        read_timeout=TRANSFER_SILENCE_SECONDS,
        retries={"mode": "standard"},
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    # boto3 itself reads only AWS_DEFAULT_REGION.
    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    made = session.client(service, config=config)
    made.meta.events.register("before-parameter-build", _set_deadline)
    made.meta.events.register("before-sign.s3.PutObject", _send_small_body_at_once)
    return made


def _set_deadline(params: dict[str, Any], model: Any, context: dict[str, Any], **_: Any) -> None:
    """Shorten the timeout of calls that transfer no wheel, since threads cannot be cancelled."""
    sends_file = hasattr(params.get("Body"), "read") and not isinstance(params["Body"], io.BytesIO)
    if not (sends_file or model.name in _TRANSFERS):
        context["read_timeout"] = SILENCE_SECONDS


def _send_small_body_at_once(request: Any, **_: Any) -> None:
    """Drop `Expect: 100-continue` for a small body, which saves a round trip."""
    if isinstance(request.data, io.BytesIO) and len(request.data.getvalue()) <= _SMALL_BODY:
        del request.headers["Expect"]


def code_of(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def translated(subject: str) -> Iterator[None]:
    """Turn boto3's errors into Unavailable, with a one-line message that names the subject."""
    try:
        yield
    except ClientError as error:
        code = code_of(error)
        advice = "Try again."
        if code in ("403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch"):
            advice = "Check the AWS credentials and their permissions, s3:ListBucket included."
        elif code.startswith("NoSuch"):
            advice = "Check its name."
        raise Unavailable(f"{error.operation_name} on {subject} failed: {code}. {advice}") from None
    except BotoCoreError as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise Unavailable(f"Cannot reach {subject}: {cause}.") from None


def invalidate(distribution: str, paths: Sequence[str]) -> None:
    """Invalidate these paths in a CloudFront distribution's cache."""
    for start in range(0, len(paths), _PATHS_PER_INVALIDATION):
        batch = paths[start : start + _PATHS_PER_INVALIDATION]
        with translated(f"the CloudFront distribution {distribution}"):
            client("cloudfront").create_invalidation(
                DistributionId=distribution,
                InvalidationBatch={
                    "Paths": {"Quantity": len(batch), "Items": list(batch)},
                    "CallerReference": uuid.uuid4().hex,
                },
            )
