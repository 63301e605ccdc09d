"""Internal: wheelgate's decisions, flows and adapters.

No module in this package is a public API. The public interface is the `wheelgate` command, the
HTTP routes, the policy and config files, the slash commands and the versioned JSON formats.
"""
