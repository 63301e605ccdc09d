"""The JSON that GitHub uses for each kind of state, in answers and in webhooks."""
