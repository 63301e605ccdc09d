"""The sandbox's repositories. Each change sends the webhooks that GitHub would."""
