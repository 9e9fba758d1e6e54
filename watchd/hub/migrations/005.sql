-- Its live sessions that have no transcript yet, as `ps` shows them. Most never get one, or get
-- one within moments, so they have no rows in `sessions`.
ALTER TABLE hosts ADD unwritten jsonb;
