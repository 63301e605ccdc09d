"""The fake GitHub's in-memory objects. Changing one sends the webhooks that GitHub would send."""
