-- Every write is one statement, so a connection that goes silent never holds a lock.

CREATE TABLE meta (
    version integer NOT NULL,
    -- The oldest version of the schema whose code may still use this one.
    oldest_user integer NOT NULL,
    -- Cursors carry it. It changes when the database is seen to have been restored.
    identity text NOT NULL,
    birthplace text NOT NULL
);

CREATE FUNCTION new_identity() RETURNS text LANGUAGE sql
    AS $$ SELECT left(md5(gen_random_uuid()::text), 12) $$;

-- A table that is loaded from a dump gets another number.
CREATE FUNCTION birthplace() RETURNS text LANGUAGE sql AS $$
    SELECT oid || ':' || 'meta'::regclass::oid FROM pg_database WHERE datname = current_database()
$$;

INSERT INTO meta VALUES (0, 1, new_identity(), birthplace());

CREATE TABLE hosts (
    name text COLLATE "C" PRIMARY KEY,
    -- The random id of the machine that has the name; null once it has left.
    machine text,
    release text,
    check_ins bigint NOT NULL DEFAULT 0,
    -- When it last vouched for its sessions' states.
    heard_at timestamptz,
    unsent integer
);

-- A channel, `hub:NAME`, or a session, `ID@HOST`. Its row's lock orders its events.
CREATE TABLE streams (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    last bigint NOT NULL DEFAULT 0,
    expired bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 50);

CREATE TABLE events (
    stream bigint REFERENCES streams ON DELETE CASCADE,
    sequence bigint,
    -- signal, message, turn_end or gap
    kind text NOT NULL,
    key text COLLATE "C",
    event jsonb NOT NULL,
    stored_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (stream, sequence)
);
CREATE UNIQUE INDEX ON events (stream, key) WHERE key IS NOT NULL;
CREATE INDEX ON events (stored_at);

CREATE TABLE sessions (
    id bigint PRIMARY KEY REFERENCES streams ON DELETE CASCADE,
    host text COLLATE "C" NOT NULL REFERENCES hosts,
    name text COLLATE "C" NOT NULL,
    provider text NOT NULL,
    cwd text,
    project text,
    project_key text,
    parent_id text
);
CREATE INDEX ON sessions (name);

-- How far a session's events have been sent, and how it stands.
CREATE TABLE followings (
    session bigint PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    revision text,
    target text,
    -- The transcript's size and time when its machine stopped following it.
    rested_at text,
    is_ready boolean NOT NULL DEFAULT false,
    is_live boolean NOT NULL DEFAULT false,
    status jsonb
) WITH (fillfactor = 50);

-- How far its prose has been sent. Apart from the above, so that neither waits for the other.
CREATE TABLE histories (
    session bigint PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    revision bigint,
    through integer NOT NULL DEFAULT 0,
    digest text NOT NULL DEFAULT '',
    title text,
    given_name text,
    started_at double precision,
    updated_at double precision,
    message_count integer NOT NULL DEFAULT 0,
    details jsonb NOT NULL DEFAULT '{}',
    is_title_pruned boolean NOT NULL DEFAULT false
);

CREATE TABLE messages (
    session bigint REFERENCES sessions ON DELETE CASCADE,
    sequence integer,
    role text NOT NULL,
    at double precision,
    identity bigint NOT NULL,
    words tsvector NOT NULL,
    -- All its tokens in order, only if there are more than a tsvector has positions for.
    overflow text,
    text text NOT NULL,
    PRIMARY KEY (session, sequence)
);
ALTER TABLE messages ALTER words SET STORAGE MAIN;
CREATE INDEX message_words ON messages USING gin (words);

CREATE TABLE pruned (
    session bigint REFERENCES sessions ON DELETE CASCADE,
    identity bigint,
    PRIMARY KEY (session, identity)
);

-- A database that has fewer of a machine's check-ins than the machine remembers was wound back.
CREATE FUNCTION check_in(
    who text, own text, its_release text, known_identity text, known_count bigint, left_to_send integer,
    OUT present_identity text, OUT present_count bigint
) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO hosts (name, machine) VALUES (who, own) ON CONFLICT DO NOTHING;
    UPDATE hosts SET check_ins = check_ins + 1, release = its_release,
        heard_at = CASE WHEN left_to_send IS NULL THEN heard_at ELSE now() END,
        unsent = coalesce(left_to_send, unsent)
    WHERE name = who AND machine = own RETURNING check_ins INTO present_count;
    UPDATE meta SET identity = new_identity(), birthplace = birthplace()
    WHERE birthplace <> birthplace() OR (identity = known_identity AND present_count <= known_count);
    SELECT identity INTO present_identity FROM meta;
END $$;

-- Each entry has an `event`, and a signal also a `key`.
CREATE FUNCTION append(target bigint, entries jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE before bigint; called text; added integer := jsonb_array_length(entries);
BEGIN
    IF added > 0 THEN
        UPDATE streams SET last = last + added WHERE id = target
        RETURNING last - added, name INTO before, called;
        INSERT INTO events
        SELECT target, before + place, entry#>>'{event,kind}', entry->>'key', entry->'event'
        FROM jsonb_array_elements(entries) WITH ORDINALITY AS given (entry, place);
        PERFORM pg_notify('ccwatch', called);
    END IF;
END $$;

-- For each send, by its place: the id of the first signal with its key, and if the body is the same.
CREATE FUNCTION post(sends jsonb) RETURNS TABLE (place bigint, signal_id text, is_same boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan SET enable_seqscan = off AS $$
DECLARE channel text; own jsonb; target bigint; stamp jsonb;
BEGIN
    -- In order of name, so that two batches cannot deadlock.
    FOR channel, own IN
        SELECT send#>>'{event,channel}' COLLATE "C", jsonb_agg(send || jsonb_build_object('place', n))
        FROM jsonb_array_elements(sends) WITH ORDINALITY AS given (send, n) GROUP BY 1 ORDER BY 1
    LOOP
        SELECT id INTO target FROM streams WHERE name = channel FOR NO KEY UPDATE;
        IF NOT FOUND THEN
            INSERT INTO streams (name) VALUES (channel) ON CONFLICT DO NOTHING;
            SELECT id INTO target FROM streams WHERE name = channel FOR NO KEY UPDATE;
        END IF;
        stamp := to_jsonb(
            to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"'));
        PERFORM append(target, coalesce(jsonb_agg(jsonb_set(send, '{event,at}', stamp) ORDER BY n), '[]'))
        FROM (
            SELECT DISTINCT ON (send->>'key') send, send->'place' AS n
            FROM jsonb_array_elements(own) AS send ORDER BY send->>'key', n) AS firsts
        WHERE (SELECT 1 FROM events WHERE stream = target AND key = send->>'key') IS NULL;
        RETURN QUERY
        SELECT (send->'place')::bigint, event->>'signal_id', event->'body' = send#>'{event,body}'
        FROM jsonb_array_elements(own) AS send CROSS JOIN LATERAL (
            SELECT event FROM events WHERE stream = target AND key = send->>'key' LIMIT 1) AS first;
    END LOOP;
END $$;

-- Null if the machine has left, so that nothing arrives after a purge.
CREATE FUNCTION enrol(who text, own text, whose jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    given sessions := jsonb_populate_record(NULL::sessions, whose);
    called text := given.name || '@' || who;
BEGIN
    PERFORM FROM hosts WHERE name = who AND machine = own FOR KEY SHARE;
    IF NOT FOUND THEN RETURN NULL; END IF;
    SELECT id INTO given.id FROM streams WHERE name = called;
    IF NOT FOUND THEN
        INSERT INTO streams (name) VALUES (called) ON CONFLICT DO NOTHING;
        SELECT id INTO given.id FROM streams WHERE name = called;
        given.host := who;
        INSERT INTO sessions VALUES (given.*) ON CONFLICT DO NOTHING;
        INSERT INTO followings (session) VALUES (given.id) ON CONFLICT DO NOTHING;
        INSERT INTO histories (session) VALUES (given.id) ON CONFLICT DO NOTHING;
    ELSIF given.cwd IS NOT NULL THEN
        UPDATE sessions SET cwd = given.cwd, project = given.project,
            project_key = coalesce(given.project_key, project_key),
            parent_id = coalesce(given.parent_id, parent_id)
        WHERE id = given.id AND (cwd IS NULL OR (project_key IS NULL AND given.project_key IS NOT NULL)
                                 OR (parent_id IS NULL AND given.parent_id IS NOT NULL));
    END IF;
    RETURN given.id;
END $$;

-- Events go in with the position after them, and only on top of the revision that the sender knew.
-- Repeating a delta changes nothing. False tells the sender to ask where it stands.
CREATE FUNCTION publish(who text, own text, deltas jsonb) RETURNS SETOF boolean
LANGUAGE plpgsql AS $$
DECLARE delta jsonb; target_id bigint;
BEGIN
    FOR delta IN SELECT jsonb_array_elements(deltas) LOOP
        target_id := enrol(who, own, delta->'session');
        UPDATE followings SET revision = delta->>'revision', target = delta->>'target',
            rested_at = delta->>'rested_at', is_ready = is_ready OR (delta->'is_ready')::boolean,
            is_live = (delta->'is_live')::boolean, status = delta->'status'
        WHERE session = target_id AND revision IS NOT DISTINCT FROM delta->>'based_on';
        IF FOUND THEN
            PERFORM append(target_id, coalesce(jsonb_agg(jsonb_build_object('event', event) ORDER BY n), '[]'))
            FROM jsonb_array_elements(delta->'events') WITH ORDINALITY AS given (event, n);
            PERFORM pg_notify('ccwatch', (delta#>>'{session,name}') || '@' || who);
        END IF;
        RETURN NEXT EXISTS (
            SELECT FROM followings WHERE session = target_id AND revision = delta->>'revision');
    END LOOP;
END $$;

-- As `publish`, for prose.
CREATE FUNCTION chronicle(who text, own text, parts jsonb) RETURNS SETOF boolean
LANGUAGE plpgsql AS $$
DECLARE part jsonb; target_id bigint;
BEGIN
    FOR part IN SELECT jsonb_array_elements(parts) LOOP
        target_id := enrol(who, own, part->'session');
        PERFORM FROM histories WHERE session = target_id AND digest = part->>'based_on' FOR UPDATE;
        IF FOUND THEN
            DELETE FROM messages WHERE session = target_id
                AND (sequence = 0 OR (part->'restarts')::boolean);
            INSERT INTO messages
            SELECT target_id, sequence, role, at, identity, words::tsvector, overflow, text
            FROM jsonb_to_recordset(part->'messages') AS given (
                sequence integer, role text, at double precision, identity bigint, words text,
                overflow text, text text)
            WHERE NOT EXISTS (
                SELECT FROM pruned WHERE session = target_id AND pruned.identity = given.identity);
            UPDATE histories SET revision = (part->>'revision')::bigint,
                through = (part->>'through')::integer, digest = part->>'digest',
                title = CASE WHEN NOT is_title_pruned THEN part->>'title' END,
                given_name = CASE WHEN NOT is_title_pruned THEN part->>'given_name' END,
                started_at = (part->>'started_at')::double precision,
                updated_at = (part->>'updated_at')::double precision, details = part->'details',
                message_count = (
                    SELECT count(*) FROM messages WHERE session = target_id AND sequence > 0)
            WHERE session = target_id;
        END IF;
        RETURN NEXT EXISTS (
            SELECT FROM histories WHERE session = target_id AND digest = part->>'digest');
    END LOOP;
END $$;
