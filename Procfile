web: HOST="${HOST:-0.0.0.0}" exec wheelgate serve
