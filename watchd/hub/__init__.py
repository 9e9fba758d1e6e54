"""Several machines through one PostgreSQL database. specs/hub.md has the design."""
