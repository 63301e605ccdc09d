"""The Prometheus metrics of one process. Labels never hold repository names or users' text."""

from prometheus_client import Counter, Gauge, Histogram

WEBHOOKS = Counter("wheelgate_webhooks", "Deliveries, by the status of the answer.", ["status"])
RECOVERED = Counter("wheelgate_recovered_deliveries", "Lost deliveries fetched from GitHub.")
GITHUB_CALLS = Counter(
    "wheelgate_github_calls", "Calls to GitHub. Status 0 is no answer.", ["method", "status"]
)
GITHUB_QUOTA = Gauge(
    "wheelgate_github_quota_remaining", "Calls left this hour, as last told.", ["installation"]
)
REPAIRS = Counter("wheelgate_repaired_links", "Links and yank marks that a sweep put back.")
TURNS = Counter("wheelgate_turns", "Turns of work, by how they ended.", ["kind", "outcome"])
TURN_SECONDS = Histogram(
    "wheelgate_turn_seconds",
    "How long a turn of work took.",
    ["kind"],
    buckets=(0.05, 0.25, 1, 5, 30, 120, 600),
)
