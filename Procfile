web: HOST="${HOST:-0.0.0.0}" exec python -m handlers.cli serve
