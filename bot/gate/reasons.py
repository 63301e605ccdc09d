"""The reasons why a run is blocked or pending. Never delete a code: stored verdicts use them."""

from enum import StrEnum, auto

from bot.model import Model


class Code(StrEnum):
    # The run
    PARTIAL_JOBS = auto()
    JOB_AMBIGUOUS = auto()
    NO_CELLS = auto()
    ATTEMPT_PENDING = auto()
    REFS_NOT_LISTED = auto()
    FAN_OUT_NOT_SET = auto()
    NOTHING_TESTED = auto()
    WAITING_FOR_RUNNER = auto()
    UNREAD = auto()
    UNSETTLED = auto()
    ARTIFACT_PENDING = auto()
    RUN_PENDING = auto()
    JOB_FAILED = auto()
    # A build
    BUILD_MISSING = auto()
    BUILD_PENDING = auto()
    BUILD_RUNNING = auto()
    BUILD_FAILED = auto()
    BUILD_UNFINISHED = auto()
    MANIFEST_MISSING = auto()
    MANIFEST_UNREADABLE = auto()
    MANIFEST_AMBIGUOUS = auto()
    MANIFEST_FOREIGN = auto()
    FAMILY_NOT_BUILT = auto()
    # A target
    UNTESTED = auto()
    BYPASS_DOUBTED = auto()
    OTHER_JOB_RUNNING = auto()
    TEST_MISSING = auto()
    TEST_PENDING = auto()
    TEST_RUNNING = auto()
    TEST_FAILED = auto()
    TEST_UNFINISHED = auto()
    TEST_VOID = auto()
    STEP_MISSING = auto()
    STEP_SKIPPED = auto()
    STEP_FAILED = auto()
    EVIDENCE_MISSING = auto()
    EVIDENCE_UNREADABLE = auto()
    EVIDENCE_AMBIGUOUS = auto()
    EVIDENCE_FOREIGN = auto()
    EVIDENCE_UNMATCHED = auto()
    UNPROVEN = auto()
    WRONG_WHEEL = auto()
    NOT_INSTALLED = auto()
    DEVICE_NOT_INSTALLED = auto()
    WRONG_PYTHON = auto()
    WRONG_GPU = auto()
    NO_TESTS = auto()
    REPORT_MISSING = auto()
    REPORT_EMPTY = auto()
    REPORT_STALE = auto()
    TOO_FEW_TESTS = auto()
    TOO_MANY_SKIPPED = auto()
    TESTS_FAILED = auto()
    COMMAND_FAILED = auto()
    WRONG_IMPORT = auto()
    NOT_IMPORTED = auto()
    # A run that a pull request needs
    NO_REFS = auto()
    NOT_PLANNED = auto()
    NOT_STARTED = auto()
    NOT_SEEN = auto()
    FORK_CLOSED = auto()
    FORK_WAITS = auto()
    QUEUED = auto()
    NO_RUN = auto()
    OTHER_COMMIT = auto()
    CELLS_MISSING = auto()


OF_BUILD_JOB = {code for code in Code if code.startswith("build_")}
OF_MANIFEST = {code for code in Code if code.startswith("manifest_")}


class Reason(Model):
    """One blocker, or one thing to wait for."""

    code: Code
    message: str
    family: str | None = None
    blocks: bool = True
    """True if the reason blocks the release, False if it only keeps the verdict pending."""
