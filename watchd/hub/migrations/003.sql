-- The machine that may take the name back, because a copy of its home gave it up.
ALTER TABLE hosts ADD former_machine text;

-- What was pruned. It outlasts the session's rows and names no machine, so that it still holds
-- after a rename or a purge. The functions that store apply it, and so for every release.
CREATE TABLE tombstones (
    -- The digest of the session's id.
    session bigint,
    -- A message's identity, the digest of a text, or 0 for the title and name.
    mark bigint,
    -- A message with that text is a new one if it is later than this.
    through double precision NOT NULL DEFAULT '-infinity',
    -- Copies of the session on other machines, which the prune left out.
    spares bigint[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (session, mark)
);

CREATE FUNCTION digest_of(text) RETURNS bigint LANGUAGE sql IMMUTABLE
    AS $$ SELECT ('x' || encode(substr(sha256(convert_to($1, 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint $$;

CREATE VIEW session_tombstones AS
SELECT id AS session, mark, through FROM sessions
JOIN tombstones ON tombstones.session = digest_of(name) AND id <> ALL (spares);

CREATE FUNCTION add_tombstones(number bigint, marks bigint[], times double precision[], spared bigint[])
RETURNS void LANGUAGE sql AS $$
    INSERT INTO tombstones AS known
    -- An event's time is cut to milliseconds.
    SELECT digest_of(name), mark, coalesce(max(at) + 0.001, '-infinity'), spared
    FROM sessions, unnest(marks, times) AS given (mark, at) WHERE id = number GROUP BY name, mark
    ON CONFLICT (session, mark) DO UPDATE SET through = greatest(known.through, excluded.through),
        spares = ARRAY(SELECT unnest(known.spares) INTERSECT SELECT unnest(excluded.spares))
$$;

-- A message's time, to compare with `through`. Without one, its text alone has to tell it.
CREATE FUNCTION said_at(event jsonb) RETURNS double precision LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN event->>'kind' = 'message'
        THEN coalesce(extract(epoch FROM (event->>'at')::timestamptz)::float, 'infinity') END
$$;

-- Every text of a session that an event or a status holds.
CREATE FUNCTION quotes_in(document jsonb) RETURNS TABLE (field text, quote text)
LANGUAGE sql IMMUTABLE AS $$
    SELECT key, found #>> '{}'
    FROM jsonb_path_query(document, 'strict $.** ? (@.type() == "object")') AS part,
        jsonb_each(part), jsonb_path_query(value, 'lax $[*] ? (@.type() == "string" && @ != "")') AS found
    WHERE key IN ('excerpt', 'last_message', 'name', 'files_changed',
                  'tool', 'summary', 'command', 'description', 'message')
$$;

-- The document without those quotes, each given as `FIELD TEXT`.
CREATE FUNCTION without(document jsonb, quotes text[], field text DEFAULT '') RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE rest jsonb;
BEGIN
    IF cardinality(quotes) = 0 THEN
        RETURN document;
    ELSIF jsonb_typeof(document) = 'array' THEN
        SELECT coalesce(jsonb_agg(kept ORDER BY n) FILTER (WHERE kept IS NOT NULL), '[]') INTO rest
        FROM jsonb_array_elements(document) WITH ORDINALITY AS given (item, n),
            without(item, quotes, field) AS kept;
        RETURN rest;
    ELSIF jsonb_typeof(document) = 'object' THEN
        SELECT coalesce(jsonb_object_agg(key, kept) FILTER (WHERE kept IS NOT NULL), '{}') INTO rest
        FROM jsonb_each(document), without(value, quotes, key) AS kept;
        RETURN rest || CASE WHEN rest ? 'event_id' AND rest - 'name' <> document - 'name'
            THEN '{"truncated": true}' ELSE '{}' END::jsonb;
    ELSIF field || ' ' || (document #>> '{}') = ANY (quotes) THEN  -- Readers require some fields.
        RETURN CASE WHEN field IN ('tool', 'summary', 'command', 'description', 'message')
            THEN '""'::jsonb END;
    END IF;
    RETURN document;
END $$;

-- An event or a status, less what was pruned and has not been said again since.
CREATE FUNCTION unpruned(number bigint, document jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN without(document, ARRAY(
        SELECT field || ' ' || quote FROM quotes_in(document) WHERE CASE
            -- It is cut short, so it has no digest. It stays only if the hub has it whole.
            WHEN field = 'last_message' THEN
                NOT EXISTS (SELECT FROM events WHERE stream = number AND event->>'excerpt' ^@ quote)
                AND NOT EXISTS (SELECT FROM messages WHERE session = number AND text ^@ quote)
            WHEN NOT EXISTS (
                SELECT FROM session_tombstones WHERE session = number
                    AND mark IN (digest_of(quote), CASE WHEN field = 'name' THEN 0 END)
                    AND coalesce(said_at(document) <= through OR field <> 'excerpt', true)) THEN false
            WHEN field = 'excerpt' AND said_at(document) IS NULL THEN NOT EXISTS (
                SELECT FROM events
                WHERE stream = number AND kind = 'message' AND event->>'excerpt' = quote)
            ELSE true END));
END $$;

-- The events themselves stay, so that no waiter misses a turn's end.
CREATE FUNCTION apply_tombstones(number bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- This waits for a delta that is being stored. The next one sees the tombstones.
    PERFORM FROM followings WHERE session = number FOR NO KEY UPDATE;
    UPDATE histories SET is_title_pruned = true, title = NULL, given_name = NULL
    WHERE session = number AND EXISTS (
        SELECT FROM session_tombstones WHERE session = number AND mark = 0);
    IF FOUND THEN DELETE FROM messages WHERE session = number AND sequence = 0; END IF;
    -- Messages go first, since one that stays lets other events quote it.
    UPDATE events SET event = unpruned(number, event)
    WHERE stream = number AND kind = 'message' AND event <> unpruned(number, event);
    UPDATE events SET event = unpruned(number, event)
    WHERE stream = number AND kind <> 'message' AND event <> unpruned(number, event);
    UPDATE followings SET status = unpruned(number, status) WHERE session = number;
    UPDATE histories SET details = unpruned(number, details)
    WHERE session = number AND details <> unpruned(number, details);
END $$;

-- What has no time is only in a span that has no ends.
CREATE FUNCTION is_within(at double precision, span numrange) RETURNS boolean LANGUAGE sql IMMUTABLE
    AS $$ SELECT coalesce(span @> at::text::numeric, lower_inf(span) AND upper_inf(span)) $$;

-- The quotes of a session's events, status and failures that a prune means.
CREATE FUNCTION quotes_fitting(number bigint, pattern text, span numrange)
RETURNS TABLE (quote text, said double precision) LANGUAGE sql STABLE AS $$
    SELECT quote, said_at(document) FROM (
        SELECT event FROM events WHERE stream = number
            AND is_within(extract(epoch FROM (event->>'at')::timestamptz)::float, span)
        UNION ALL
        SELECT status FROM followings WHERE session = number AND is_within(NULL, span)
        UNION ALL
        SELECT failure FROM histories, jsonb_array_elements(details#>'{notes,failures}') AS failure
        WHERE session = number AND is_within((failure->>'at')::float, span)
    ) AS documents (document), quotes_in(document)
    WHERE quote ~* pattern AND (pattern <> '' OR field <> 'tool')  -- Its name alone tells nothing.
$$;

CREATE FUNCTION prune(number bigint, pattern text, span numrange, spared bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE opening integer; first_prompt integer;
BEGIN
    PERFORM FROM followings WHERE session = number FOR NO KEY UPDATE;
    PERFORM FROM histories WHERE session = number FOR NO KEY UPDATE;
    SELECT coalesce(min(sequence) FILTER (WHERE role <> 'assistant'), min(sequence)) INTO opening
    FROM messages WHERE session = number AND sequence > 0;
    SELECT sequence INTO first_prompt FROM messages WHERE session = number AND role = 'user'
    ORDER BY coalesce(ordinal, sequence) LIMIT 1;
    PERFORM add_tombstones(number, array_agg(mark), array_agg(said), spared) FROM (
        SELECT mark, said FROM messages, LATERAL (VALUES
            (identity, NULL),
            (digest_of(text), CASE WHEN sequence > 0 THEN coalesce(at, 'infinity') END),
            -- A title goes with the first prompt and with the user's own first, since it may have
            -- been made from either.
            (CASE WHEN sequence IN (0, opening, first_prompt) THEN 0 END, NULL)) AS marks (mark, said)
        WHERE session = number AND mark IS NOT NULL
            AND text ~* pattern AND is_within(at, span)
        UNION ALL
        SELECT digest_of(quote), said FROM quotes_fitting(number, pattern, span)
    ) AS found;
    IF NOT EXISTS (SELECT FROM session_tombstones WHERE session = number) THEN RETURN; END IF;
    DELETE FROM messages
    WHERE session = number AND text ~* pattern AND is_within(at, span);
    UPDATE histories SET message_count = (
        SELECT count(*) FROM messages WHERE session = number AND sequence > 0)
    WHERE session = number;
    PERFORM apply_tombstones(number);
END $$;

-- One session to a transaction, so that it never holds a lock while it waits for another's.
CREATE PROCEDURE prune_each(numbers bigint[], pattern text, span numrange, chosen bigint[])
LANGUAGE plpgsql AS $$
DECLARE number bigint;
BEGIN
    FOREACH number IN ARRAY numbers LOOP
        PERFORM prune(number, pattern, span, ARRAY(
            SELECT id FROM sessions JOIN hosts ON hosts.name = host
            WHERE sessions.name = (SELECT name FROM sessions WHERE id = number)
                AND id <> ALL (chosen) AND machine IS NOT NULL));
        COMMIT;
    END LOOP;
END $$;

-- Version 0.1.0 prunes into `pruned`, which has identities alone. So the session's machine is made
-- to send its prose again, from which `chronicle` learns the texts.
CREATE FUNCTION adopt_pruned() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM add_tombstones(session, array_agg(identity), '{}', '{}') FROM pruned GROUP BY session;
    PERFORM add_tombstones(session, '{0}', '{}', '{}') FROM histories
    WHERE is_title_pruned AND session IN (SELECT session FROM pruned);
    UPDATE histories SET revision = NULL, digest = 'pruned'
    WHERE session IN (SELECT session FROM pruned);
    DELETE FROM pruned;
    RETURN NULL;
END $$;
CREATE TRIGGER adopt AFTER INSERT ON pruned EXECUTE FUNCTION adopt_pruned();
INSERT INTO pruned SELECT * FROM pruned WHERE false;  -- It fires for what is there already.

CREATE OR REPLACE FUNCTION publish(who text, own text, deltas jsonb) RETURNS SETOF boolean
LANGUAGE plpgsql AS $$
DECLARE delta jsonb; target_id bigint; given jsonb;
BEGIN
    FOR delta IN SELECT jsonb_array_elements(deltas) LOOP
        target_id := enrol(who, own, delta->'session');
        UPDATE followings SET revision = delta->>'revision', target = delta->>'target',
            rested_at = delta->>'rested_at', is_ready = is_ready OR (delta->'is_ready')::boolean,
            is_live = (delta->'is_live')::boolean, status = delta->'status'
        WHERE session = target_id AND revision IS NOT DISTINCT FROM delta->>'based_on';
        IF FOUND THEN
            IF EXISTS (SELECT FROM session_tombstones WHERE session = target_id) THEN
                FOR given IN SELECT jsonb_array_elements(delta->'events') LOOP
                    PERFORM append(target_id, jsonb_build_array(
                        jsonb_build_object('event', unpruned(target_id, given))));
                END LOOP;
                UPDATE followings SET status = unpruned(target_id, status) WHERE session = target_id;
            ELSE
                PERFORM append(target_id, coalesce(jsonb_agg(jsonb_build_object('event', event) ORDER BY n), '[]'))
                FROM jsonb_array_elements(delta->'events') WITH ORDINALITY AS sent (event, n);
            END IF;
            PERFORM pg_notify('ccwatch', (delta#>>'{session,name}') || '@' || who);
        END IF;
        RETURN NEXT EXISTS (
            SELECT FROM followings WHERE session = target_id AND revision = delta->>'revision');
    END LOOP;
END $$;

-- The messages that a machine offers, less the pruned ones.
CREATE FUNCTION unpruned_messages(number bigint, offered jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE refused integer[]; marks bigint[]; times double precision[];
BEGIN
    WITH given AS (
        SELECT sequence, role, identity, digest_of(text) AS digest,
            CASE WHEN sequence > 0 THEN coalesce(at, 'infinity') END AS said
        FROM jsonb_to_recordset(offered)
            AS given (sequence integer, role text, at double precision, identity bigint, text text)
    ), found AS (
        SELECT * FROM given WHERE EXISTS (
            SELECT FROM session_tombstones WHERE session = number AND mark IN (identity, digest)
                AND (mark = identity OR coalesce(said <= through, true)))
    ), unknown AS (  -- A text may have been edited since, or masked by other rules.
        SELECT * FROM (
            SELECT digest, said FROM found
            UNION ALL
            SELECT 0, NULL FROM found WHERE sequence IN (0, (
                SELECT min(sequence) FROM (
                    SELECT sequence, role FROM given
                    UNION ALL SELECT sequence, role FROM messages WHERE session = number) AS whole
                WHERE sequence > 0 AND role <> 'assistant'))) AS implied
        WHERE NOT EXISTS (
            SELECT FROM session_tombstones
            WHERE session = number AND mark = digest AND coalesce(said <= through, true))
    ) SELECT ARRAY(SELECT sequence FROM found), array_agg(digest), array_agg(said)
    INTO refused, marks, times FROM unknown;
    IF marks IS NOT NULL THEN
        PERFORM add_tombstones(number, marks, times, ARRAY(
            SELECT DISTINCT unnest(spares) FROM tombstones
            WHERE session = (SELECT digest_of(name) FROM sessions WHERE id = number)
                AND number <> ALL (spares)));
        PERFORM apply_tombstones(number);
    END IF;
    IF EXISTS (SELECT FROM session_tombstones WHERE session = number AND mark = 0) THEN
        UPDATE histories SET is_title_pruned = true WHERE session = number AND NOT is_title_pruned;
        refused := refused || 0;
    END IF;
    RETURN (SELECT jsonb_agg(message) FROM jsonb_array_elements(offered) AS message
            WHERE (message->'sequence')::integer <> ALL (refused));
END $$;

CREATE OR REPLACE FUNCTION chronicle(who text, own text, parts jsonb) RETURNS SETOF boolean
LANGUAGE plpgsql AS $$
DECLARE part jsonb; target_id bigint; accepted jsonb;
BEGIN
    FOR part IN SELECT jsonb_array_elements(parts) LOOP
        target_id := enrol(who, own, part->'session');
        PERFORM FROM histories WHERE session = target_id AND digest = part->>'based_on' FOR UPDATE;
        IF FOUND THEN
            DELETE FROM messages WHERE session = target_id
                AND (sequence = 0 OR (part->'restarts')::boolean);
            accepted := part->'messages';
            IF EXISTS (SELECT FROM session_tombstones WHERE session = target_id) THEN
                accepted := unpruned_messages(target_id, accepted);
            END IF;
            INSERT INTO messages
            SELECT target_id, sequence, role, at, identity, words::tsvector, overflow, text,
                coalesce(kept, false), ordinal
            FROM jsonb_to_recordset(accepted) AS given (
                sequence integer, role text, at double precision, identity bigint, words text,
                overflow text, text text, kept boolean, ordinal double precision);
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
