"""Commands: their queue and rate limit, their handling, and their idempotency."""
