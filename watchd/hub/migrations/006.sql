-- When its process ended, apart from the status so that `ps` need not read every status.
ALTER TABLE followings
    ADD ended_at double precision GENERATED ALWAYS AS ((status->>'ended_at')::float) STORED;

-- `details` has the session's task, which goes with its title, and why its turns failed.
CREATE FUNCTION prune_details() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.is_title_pruned THEN NEW.details := NEW.details - 'task'; END IF;
    IF EXISTS (SELECT FROM session_tombstones WHERE session = NEW.session) THEN
        NEW.details := unpruned(NEW.session, NEW.details);
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER prune_details BEFORE UPDATE ON histories
FOR EACH ROW EXECUTE FUNCTION prune_details();
