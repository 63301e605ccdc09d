"""What the sandbox remembers. Each change queues the webhooks that GitHub would send."""
