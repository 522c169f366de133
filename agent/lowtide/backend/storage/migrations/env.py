"""Alembic runs this, on the connection and inside the transaction that `Database` gives it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="lowtide_revision")
with context.begin_transaction():
    context.run_migrations()
