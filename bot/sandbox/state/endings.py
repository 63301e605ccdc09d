"""The conclusion and annotation that GitHub gives a job for each kind of interruption."""

ENDINGS = {
    "time-out": ("cancelled", "The job has exceeded the maximum execution time of 6h0m0s"),
    "step time-out": ("failure", "The action 'Run tests' has timed out after 60 minutes."),
    "queue": (
        "cancelled",
        "The job has exceeded the maximum execution time while awaiting a runner for 24h0m0s",
    ),
    "not acquired": (
        "cancelled",
        "The job was not acquired by Runner of type self-hosted even after multiple attempts",
    ),
    "lost": ("failure", "The self-hosted runner lost communication with the server."),
    "shut down": ("failure", "The runner has received a shutdown signal."),
    "person": ("cancelled", "The run was canceled by @{}."),
    "forced": ("cancelled", "The run was canceled forcefully by @{}."),
    "concurrency": ("cancelled", "Canceling since a higher priority waiting request for {} exists"),
    "fail-fast": ("cancelled", 'The strategy configuration was canceled because "{}" failed'),
}
STEP_FAILED = "Process completed with exit code 1."
STEP_CANCELLED = "The operation was canceled."
