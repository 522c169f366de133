"""A fleet's messages in a database, a page for staff, and exports."""
