"""The state folder, where the outbox and the idempotency store keep their files."""
