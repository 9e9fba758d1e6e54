--
-- PostgreSQL database dump
--

\restrict MqNgJcEorvxF4T6owAXFwvpuCK5ZYgcKcMV8Lf8Eva8Gkj6Ny6liARioMAWWjwc

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: ccwatch; Type: SCHEMA; Schema: -; Owner: ccwatch
--

CREATE SCHEMA ccwatch;


ALTER SCHEMA ccwatch OWNER TO ccwatch;

--
-- Name: add_tombstones(bigint, bigint[], double precision[], bigint[]); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.add_tombstones(number bigint, marks bigint[], times double precision[], spared bigint[]) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO tombstones AS known
    -- An event's time is cut to milliseconds.
    SELECT digest_of(name), mark, coalesce(max(at) + 0.001, '-infinity'), spared
    FROM sessions, unnest(marks, times) AS given (mark, at) WHERE id = number GROUP BY name, mark
    ON CONFLICT (session, mark) DO UPDATE SET through = greatest(known.through, excluded.through),
        spares = ARRAY(SELECT unnest(known.spares) INTERSECT SELECT unnest(excluded.spares))
$$;


ALTER FUNCTION ccwatch.add_tombstones(number bigint, marks bigint[], times double precision[], spared bigint[]) OWNER TO ccwatch;

--
-- Name: adopt_pruned(); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.adopt_pruned() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM add_tombstones(session, array_agg(identity), '{}', '{}') FROM pruned GROUP BY session;
    PERFORM add_tombstones(session, '{0}', '{}', '{}') FROM histories
    WHERE is_title_pruned AND session IN (SELECT session FROM pruned);
    UPDATE histories SET revision = NULL, digest = 'pruned'
    WHERE session IN (SELECT session FROM pruned);
    DELETE FROM pruned;
    RETURN NULL;
END $$;


ALTER FUNCTION ccwatch.adopt_pruned() OWNER TO ccwatch;

--
-- Name: append(bigint, jsonb); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.append(target bigint, entries jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION ccwatch.append(target bigint, entries jsonb) OWNER TO ccwatch;

--
-- Name: apply_tombstones(bigint); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.apply_tombstones(number bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION ccwatch.apply_tombstones(number bigint) OWNER TO ccwatch;

--
-- Name: birthplace(); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.birthplace() RETURNS text
    LANGUAGE sql
    AS $$
    SELECT oid || ':' || 'meta'::regclass::oid FROM pg_database WHERE datname = current_database()
$$;


ALTER FUNCTION ccwatch.birthplace() OWNER TO ccwatch;

--
-- Name: check_in(text, text, text, text, bigint, integer); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.check_in(who text, own text, its_release text, known_identity text, known_count bigint, left_to_send integer, OUT present_identity text, OUT present_count bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION ccwatch.check_in(who text, own text, its_release text, known_identity text, known_count bigint, left_to_send integer, OUT present_identity text, OUT present_count bigint) OWNER TO ccwatch;

--
-- Name: chronicle(text, text, jsonb); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.chronicle(who text, own text, parts jsonb) RETURNS SETOF boolean
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION ccwatch.chronicle(who text, own text, parts jsonb) OWNER TO ccwatch;

--
-- Name: digest_of(text); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.digest_of(text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $_$ SELECT ('x' || encode(substr(sha256(convert_to($1, 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint $_$;


ALTER FUNCTION ccwatch.digest_of(text) OWNER TO ccwatch;

--
-- Name: enrol(text, text, jsonb); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.enrol(who text, own text, whose jsonb) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION ccwatch.enrol(who text, own text, whose jsonb) OWNER TO ccwatch;

--
-- Name: is_within(double precision, numrange); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.is_within(at double precision, span numrange) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT coalesce(span @> at::text::numeric, lower_inf(span) AND upper_inf(span)) $$;


ALTER FUNCTION ccwatch.is_within(at double precision, span numrange) OWNER TO ccwatch;

--
-- Name: new_identity(); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.new_identity() RETURNS text
    LANGUAGE sql
    AS $$ SELECT left(md5(gen_random_uuid()::text), 12) $$;


ALTER FUNCTION ccwatch.new_identity() OWNER TO ccwatch;

--
-- Name: post(jsonb); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.post(sends jsonb) RETURNS TABLE(place bigint, signal_id text, is_same boolean)
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    AS $$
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


ALTER FUNCTION ccwatch.post(sends jsonb) OWNER TO ccwatch;

--
-- Name: prune(bigint, text, numrange, bigint[]); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.prune(number bigint, pattern text, span numrange, spared bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION ccwatch.prune(number bigint, pattern text, span numrange, spared bigint[]) OWNER TO ccwatch;

--
-- Name: prune_details(); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.prune_details() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NEW.is_title_pruned THEN NEW.details := NEW.details - 'task'; END IF;
    IF EXISTS (SELECT FROM session_tombstones WHERE session = NEW.session) THEN
        NEW.details := unpruned(NEW.session, NEW.details);
    END IF;
    RETURN NEW;
END $$;


ALTER FUNCTION ccwatch.prune_details() OWNER TO ccwatch;

--
-- Name: prune_each(bigint[], text, numrange, bigint[]); Type: PROCEDURE; Schema: ccwatch; Owner: ccwatch
--

CREATE PROCEDURE ccwatch.prune_each(IN numbers bigint[], IN pattern text, IN span numrange, IN chosen bigint[])
    LANGUAGE plpgsql
    AS $$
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


ALTER PROCEDURE ccwatch.prune_each(IN numbers bigint[], IN pattern text, IN span numrange, IN chosen bigint[]) OWNER TO ccwatch;

--
-- Name: publish(text, text, jsonb); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.publish(who text, own text, deltas jsonb) RETURNS SETOF boolean
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION ccwatch.publish(who text, own text, deltas jsonb) OWNER TO ccwatch;

--
-- Name: quotes_fitting(bigint, text, numrange); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.quotes_fitting(number bigint, pattern text, span numrange) RETURNS TABLE(quote text, said double precision)
    LANGUAGE sql STABLE
    AS $$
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


ALTER FUNCTION ccwatch.quotes_fitting(number bigint, pattern text, span numrange) OWNER TO ccwatch;

--
-- Name: quotes_in(jsonb); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.quotes_in(document jsonb) RETURNS TABLE(field text, quote text)
    LANGUAGE sql IMMUTABLE
    AS $_$
    SELECT key, found #>> '{}'
    FROM jsonb_path_query(document, 'strict $.** ? (@.type() == "object")') AS part,
        jsonb_each(part), jsonb_path_query(value, 'lax $[*] ? (@.type() == "string" && @ != "")') AS found
    WHERE key IN ('excerpt', 'last_message', 'name', 'files_changed',
                  'tool', 'summary', 'command', 'description', 'message')
$_$;


ALTER FUNCTION ccwatch.quotes_in(document jsonb) OWNER TO ccwatch;

--
-- Name: said_at(jsonb); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.said_at(event jsonb) RETURNS double precision
    LANGUAGE sql STABLE
    AS $$
    SELECT CASE WHEN event->>'kind' = 'message'
        THEN coalesce(extract(epoch FROM (event->>'at')::timestamptz)::float, 'infinity') END
$$;


ALTER FUNCTION ccwatch.said_at(event jsonb) OWNER TO ccwatch;

--
-- Name: unpruned(bigint, jsonb); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.unpruned(number bigint, document jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION ccwatch.unpruned(number bigint, document jsonb) OWNER TO ccwatch;

--
-- Name: unpruned_messages(bigint, jsonb); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.unpruned_messages(number bigint, offered jsonb) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION ccwatch.unpruned_messages(number bigint, offered jsonb) OWNER TO ccwatch;

--
-- Name: without(jsonb, text[], text); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.without(document jsonb, quotes text[], field text DEFAULT ''::text) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    AS $$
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


ALTER FUNCTION ccwatch.without(document jsonb, quotes text[], field text) OWNER TO ccwatch;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: events; Type: TABLE; Schema: ccwatch; Owner: ccwatch
--

CREATE TABLE ccwatch.events (
    stream bigint NOT NULL,
    sequence bigint NOT NULL,
    kind text NOT NULL,
    key text COLLATE pg_catalog."C",
    event jsonb NOT NULL,
    stored_at timestamp with time zone DEFAULT now() NOT NULL
);


ALTER TABLE ccwatch.events OWNER TO ccwatch;

--
-- Name: followings; Type: TABLE; Schema: ccwatch; Owner: ccwatch
--

CREATE TABLE ccwatch.followings (
    session bigint NOT NULL,
    revision text,
    target text,
    rested_at text,
    is_ready boolean DEFAULT false NOT NULL,
    is_live boolean DEFAULT false NOT NULL,
    status jsonb,
    ended_at double precision GENERATED ALWAYS AS (((status ->> 'ended_at'::text))::double precision) STORED
)
WITH (fillfactor='50');


ALTER TABLE ccwatch.followings OWNER TO ccwatch;

--
-- Name: histories; Type: TABLE; Schema: ccwatch; Owner: ccwatch
--

CREATE TABLE ccwatch.histories (
    session bigint NOT NULL,
    revision bigint,
    through integer DEFAULT 0 NOT NULL,
    digest text DEFAULT ''::text NOT NULL,
    title text,
    given_name text,
    started_at double precision,
    updated_at double precision,
    message_count integer DEFAULT 0 NOT NULL,
    details jsonb DEFAULT '{}'::jsonb NOT NULL,
    is_title_pruned boolean DEFAULT false NOT NULL
);


ALTER TABLE ccwatch.histories OWNER TO ccwatch;

--
-- Name: hosts; Type: TABLE; Schema: ccwatch; Owner: ccwatch
--

CREATE TABLE ccwatch.hosts (
    name text NOT NULL COLLATE pg_catalog."C",
    machine text,
    release text,
    check_ins bigint DEFAULT 0 NOT NULL,
    heard_at timestamp with time zone,
    unsent integer,
    former_machine text,
    masking_rules integer,
    masking_release text,
    unwritten jsonb
);


ALTER TABLE ccwatch.hosts OWNER TO ccwatch;

--
-- Name: messages; Type: TABLE; Schema: ccwatch; Owner: ccwatch
--

CREATE TABLE ccwatch.messages (
    session bigint NOT NULL,
    sequence integer NOT NULL,
    role text NOT NULL,
    at double precision,
    identity bigint NOT NULL,
    words tsvector NOT NULL,
    overflow text,
    text text NOT NULL,
    kept boolean DEFAULT false NOT NULL,
    ordinal double precision
);
ALTER TABLE ONLY ccwatch.messages ALTER COLUMN words SET STORAGE MAIN;


ALTER TABLE ccwatch.messages OWNER TO ccwatch;

--
-- Name: meta; Type: TABLE; Schema: ccwatch; Owner: ccwatch
--

CREATE TABLE ccwatch.meta (
    version integer NOT NULL,
    oldest_user integer NOT NULL,
    identity text NOT NULL,
    birthplace text NOT NULL
);


ALTER TABLE ccwatch.meta OWNER TO ccwatch;

--
-- Name: pruned; Type: TABLE; Schema: ccwatch; Owner: ccwatch
--

CREATE TABLE ccwatch.pruned (
    session bigint NOT NULL,
    identity bigint NOT NULL
);


ALTER TABLE ccwatch.pruned OWNER TO ccwatch;

--
-- Name: remaskings; Type: TABLE; Schema: ccwatch; Owner: ccwatch
--

CREATE TABLE ccwatch.remaskings (
    session bigint NOT NULL,
    rules integer NOT NULL,
    progress text NOT NULL
);


ALTER TABLE ccwatch.remaskings OWNER TO ccwatch;

--
-- Name: sessions; Type: TABLE; Schema: ccwatch; Owner: ccwatch
--

CREATE TABLE ccwatch.sessions (
    id bigint NOT NULL,
    host text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    provider text NOT NULL,
    cwd text,
    project text,
    project_key text,
    parent_id text
);


ALTER TABLE ccwatch.sessions OWNER TO ccwatch;

--
-- Name: tombstones; Type: TABLE; Schema: ccwatch; Owner: ccwatch
--

CREATE TABLE ccwatch.tombstones (
    session bigint NOT NULL,
    mark bigint NOT NULL,
    through double precision DEFAULT '-Infinity'::double precision NOT NULL,
    spares bigint[] DEFAULT '{}'::bigint[] NOT NULL
);


ALTER TABLE ccwatch.tombstones OWNER TO ccwatch;

--
-- Name: session_tombstones; Type: VIEW; Schema: ccwatch; Owner: ccwatch
--

CREATE VIEW ccwatch.session_tombstones AS
 SELECT sessions.id AS session,
    tombstones.mark,
    tombstones.through
   FROM (ccwatch.sessions
     JOIN ccwatch.tombstones ON (((tombstones.session = ccwatch.digest_of(sessions.name)) AND (sessions.id <> ALL (tombstones.spares)))));


ALTER TABLE ccwatch.session_tombstones OWNER TO ccwatch;

--
-- Name: streams; Type: TABLE; Schema: ccwatch; Owner: ccwatch
--

CREATE TABLE ccwatch.streams (
    id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    last bigint DEFAULT 0 NOT NULL,
    expired bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');


ALTER TABLE ccwatch.streams OWNER TO ccwatch;

--
-- Name: streams_id_seq; Type: SEQUENCE; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ccwatch.streams ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ccwatch.streams_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Data for Name: events; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.events (stream, sequence, kind, key, event, stored_at) FROM stdin;
1	1	signal	first	{"at": "2026-12-31T13:37:37.161Z", "body": "Green", "host": "build", "kind": "signal", "channel": "hub:deploy", "matched": ["signal"], "event_id": "sig_743e4efa4b0b4672", "signal_id": "sig_743e4efa4b0b4672"}	2126-12-31 13:37:37.159967+00
2	1	message	\N	{"at": "2026-12-31T13:37:37.050Z", "host": "build", "kind": "message", "excerpt": "The walrus sings.", "matched": ["message"], "turn_id": "75925d60-f05d-445b-af80-a6fd7c106992", "event_id": "5f1c9c39f1b8be41ac4e", "provider": "claude", "session_id": "94f48fad-ab78-481e-8831-688e976f42f1"}	2126-12-31 13:37:37.21397+00
2	2	turn_end	\N	{"at": "2026-12-31T13:37:37.050Z", "host": "build", "kind": "turn_end", "excerpt": "The walrus sings.", "matched": ["turn_end"], "outcome": "completed", "turn_id": "75925d60-f05d-445b-af80-a6fd7c106992", "event_id": "848e6ef87af50bca1f5a", "provider": "claude", "session_id": "94f48fad-ab78-481e-8831-688e976f42f1"}	2126-12-31 13:37:37.21397+00
2	3	done	\N	{"at": "2026-12-31T13:37:37.050Z", "host": "build", "kind": "done", "excerpt": "The walrus sings.", "matched": ["done"], "outcome": "completed", "turn_id": "75925d60-f05d-445b-af80-a6fd7c106992", "event_id": "f4438b6f25a527885f25", "provider": "claude", "session_id": "94f48fad-ab78-481e-8831-688e976f42f1"}	2126-12-31 13:37:37.21397+00
3	1	message	\N	{"at": "2026-12-31T13:37:37.051Z", "host": "build", "kind": "message", "excerpt": "Café, 東京 and a heron.", "matched": ["message"], "turn_id": "01a2cc52-051a-7024-a46e-820379ee8a26", "event_id": "5a6c91b3559c261074bb", "provider": "codex", "session_id": "01a2cc52-051a-7023-ae32-b406950c2e85"}	2126-12-31 13:37:37.233413+00
3	2	turn_end	\N	{"at": "2026-12-31T13:37:37.051Z", "host": "build", "kind": "turn_end", "excerpt": "Café, 東京 and a heron.", "matched": ["turn_end"], "outcome": "completed", "turn_id": "01a2cc52-051a-7024-a46e-820379ee8a26", "event_id": "8df50321a017a5300315", "provider": "codex", "session_id": "01a2cc52-051a-7023-ae32-b406950c2e85"}	2126-12-31 13:37:37.233413+00
\.


--
-- Data for Name: followings; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.followings (session, revision, target, rested_at, is_ready, is_live, status) FROM stdin;
2	629b2746d70bc35d	3AAQAaZjbGF1ZGXEEQCU9I+tq3hIHogxaI6Xb0LxxB6XAM0EEM0BFc74YpVszYHLzoyakt7PAAABosxSBRoAxACAwsQAwMDCkMQAoMI=	\N	t	f	{"state": "idle", "works": [{}, {}], "glance": {"since": "2026-12-31T13:37:37.050Z", "outcome": "completed", "last_message": "The walrus sings."}, "caveats": {"done": ["nothing says which process has it, so `blocked` and `gone` may not fire, and a kill would go unnoticed. Set a timeout, or add `--stalled`"]}, "has_done": true, "holdings": [{"cause": "/UjZi/g=", "event": {"at": "2026-12-31T13:37:37.050Z", "host": "build", "kind": "idle", "excerpt": "The walrus sings.", "matched": ["idle"], "outcome": "completed", "turn_id": "75925d60-f05d-445b-af80-a6fd7c106992", "event_id": "ba581ee96ca87abd7a93", "provider": "claude", "session_id": "94f48fad-ab78-481e-8831-688e976f42f1"}}], "work_targets": "ktwAEAGmY2xhdWRlxBEAlPSPrat4SB6IMWiOl29C8cQelwDNBBDNARXO+GKVbM2By86MmpLezwAAAaLMUgUaAMQAgMLEAJfLQdrNlqhDMzPCwADCwpDAwpDEAKDC3AAQAaZjbGF1ZGXEEQCU9I+tq3hIHogxaI6Xb0LxxB6XAM0EEM0BFc74YpVszYHLzoyakt7PAAABosxSBRoAxACAwsQAl8tB2s2WqEMzM8LAAMLCkMDCkMQAoMI="}
3	1c556426557ae5ac	3AAQAaVjb2RleMQRAAGizFIFGnAjrjK0BpUMLoXEFZcAzQUUzNrOtXAz/M3b/c698/tAAADEAIDCxADAwMKQxACgwg==	\N	t	f	{"state": "idle", "works": [{"is_open": true, "ended_id": "2c10c454ee65ab19ceab", "is_settling": true}, {"is_open": true, "ended_id": "2c10c454ee65ab19ceab", "is_settling": true}], "glance": {"since": "2026-12-31T13:37:37.051Z", "outcome": "completed", "last_message": "Café, 東京 and a heron."}, "caveats": {"done": ["nothing says which process has it, so `blocked` and `gone` may not fire, and a kill would go unnoticed. Set a timeout, or add `--stalled`"]}, "has_done": true, "holdings": [{"cause": "L6fj7tM=", "event": {"at": "2026-12-31T13:37:37.051Z", "host": "build", "kind": "idle", "excerpt": "Café, 東京 and a heron.", "matched": ["idle"], "outcome": "completed", "turn_id": "01a2cc52-051a-7024-a46e-820379ee8a26", "event_id": "8b758ec8fa1aecb94243", "provider": "codex", "session_id": "01a2cc52-051a-7023-ae32-b406950c2e85"}}], "work_targets": "ktwAEAGlY29kZXjEEQABosxSBRpwI64ytAaVDC6FxBWXAM0FFMzazrVwM/zN2/3OvfP7QAAAxACAwsQAl8tB2s2WqENDlsPAAMLCkMDCkMQAoMLcABABpWNvZGV4xBEAAaLMUgUacCOuMrQGlQwuhcQVlwDNBRTM2s61cDP8zdv9zr3z+0AAAMQAgMLEAJfLQdrNlqhDQ5bDwADCwpDAwpDEAKDC"}
\.


--
-- Data for Name: histories; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.histories (session, revision, through, digest, title, given_name, started_at, updated_at, message_count, details, is_title_pruned) FROM stdin;
3	2005444187909355450	2	df461f98ec0b376d8fe3392a	Go.	\N	1798724257.051	1798724257.051	2	{}	f
2	24879688356152230	2	1ae8b3275b357a4b70fff67d	Go.	\N	1798724257.05	1798724257.05	2	{"model": "scripted-model"}	f
\.


--
-- Data for Name: hosts; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.hosts (name, machine, release, check_ins, heard_at, unsent, former_machine, masking_rules, masking_release, unwritten) FROM stdin;
build	01b97a85dc83ac62	0.2.0	5	2026-12-30 13:37:37.302165+00	0	\N	2	0.2.0	[]
\.


--
-- Data for Name: messages; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.messages (session, sequence, role, at, identity, words, overflow, text, kept, ordinal) FROM stdin;
3	1	user	1798724257.051	5809756342414045608	'go':1	\N	Go.	f	\N
3	2	assistant	1798724257.051	-1394796405476553827	'a':6 'and':5 'cafe':1 'heron':7 '京':3 '東':2 '':4	\N	Café, 東京 and a heron.	f	\N
2	1	user	1798724257.05	-8660798042093359962	'go':1	\N	Go.	f	\N
2	2	assistant	1798724257.05	244885174542736152	'sings':3 'the':1 'walrus':2	\N	The walrus sings.	f	\N
\.


--
-- Data for Name: meta; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.meta (version, oldest_user, identity, birthplace) FROM stdin;
6	1	e0bf32f451ba	16385:16557
\.


--
-- Data for Name: pruned; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.pruned (session, identity) FROM stdin;
\.


--
-- Data for Name: remaskings; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.remaskings (session, rules, progress) FROM stdin;
\.


--
-- Data for Name: sessions; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.sessions (id, host, name, provider, cwd, project, project_key, parent_id) FROM stdin;
2	build	94f48fad-ab78-481e-8831-688e976f42f1	claude	/home/me/app	/home/me/app	\N	\N
3	build	01a2cc52-051a-7023-ae32-b406950c2e85	codex	/home/me/app	/home/me/app	\N	\N
\.


--
-- Data for Name: streams; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.streams (id, name, last, expired) FROM stdin;
1	hub:deploy	1	0
2	94f48fad-ab78-481e-8831-688e976f42f1@build	3	0
3	01a2cc52-051a-7023-ae32-b406950c2e85@build	2	0
\.


--
-- Data for Name: tombstones; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.tombstones (session, mark, through, spares) FROM stdin;
\.


--
-- Name: streams_id_seq; Type: SEQUENCE SET; Schema: ccwatch; Owner: ccwatch
--

SELECT pg_catalog.setval('ccwatch.streams_id_seq', 3, true);


--
-- Name: events events_pkey; Type: CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (stream, sequence);


--
-- Name: followings followings_pkey; Type: CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.followings
    ADD CONSTRAINT followings_pkey PRIMARY KEY (session);


--
-- Name: histories histories_pkey; Type: CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.histories
    ADD CONSTRAINT histories_pkey PRIMARY KEY (session);


--
-- Name: hosts hosts_pkey; Type: CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.hosts
    ADD CONSTRAINT hosts_pkey PRIMARY KEY (name);


--
-- Name: messages messages_pkey; Type: CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.messages
    ADD CONSTRAINT messages_pkey PRIMARY KEY (session, sequence);


--
-- Name: pruned pruned_pkey; Type: CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.pruned
    ADD CONSTRAINT pruned_pkey PRIMARY KEY (session, identity);


--
-- Name: remaskings remaskings_pkey; Type: CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.remaskings
    ADD CONSTRAINT remaskings_pkey PRIMARY KEY (session);


--
-- Name: sessions sessions_pkey; Type: CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);


--
-- Name: streams streams_name_key; Type: CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.streams
    ADD CONSTRAINT streams_name_key UNIQUE (name);


--
-- Name: streams streams_pkey; Type: CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (id);


--
-- Name: tombstones tombstones_pkey; Type: CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.tombstones
    ADD CONSTRAINT tombstones_pkey PRIMARY KEY (session, mark);


--
-- Name: events_stored_at_idx; Type: INDEX; Schema: ccwatch; Owner: ccwatch
--

CREATE INDEX events_stored_at_idx ON ccwatch.events USING btree (stored_at);


--
-- Name: events_stream_key_idx; Type: INDEX; Schema: ccwatch; Owner: ccwatch
--

CREATE UNIQUE INDEX events_stream_key_idx ON ccwatch.events USING btree (stream, key) WHERE (key IS NOT NULL);


--
-- Name: message_words; Type: INDEX; Schema: ccwatch; Owner: ccwatch
--

CREATE INDEX message_words ON ccwatch.messages USING gin (words);


--
-- Name: sessions_name_idx; Type: INDEX; Schema: ccwatch; Owner: ccwatch
--

CREATE INDEX sessions_name_idx ON ccwatch.sessions USING btree (name);


--
-- Name: pruned adopt; Type: TRIGGER; Schema: ccwatch; Owner: ccwatch
--

CREATE TRIGGER adopt AFTER INSERT ON ccwatch.pruned FOR EACH STATEMENT EXECUTE FUNCTION ccwatch.adopt_pruned();


--
-- Name: histories prune_details; Type: TRIGGER; Schema: ccwatch; Owner: ccwatch
--

CREATE TRIGGER prune_details BEFORE UPDATE ON ccwatch.histories FOR EACH ROW EXECUTE FUNCTION ccwatch.prune_details();


--
-- Name: events events_stream_fkey; Type: FK CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.events
    ADD CONSTRAINT events_stream_fkey FOREIGN KEY (stream) REFERENCES ccwatch.streams(id) ON DELETE CASCADE;


--
-- Name: followings followings_session_fkey; Type: FK CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.followings
    ADD CONSTRAINT followings_session_fkey FOREIGN KEY (session) REFERENCES ccwatch.sessions(id) ON DELETE CASCADE;


--
-- Name: histories histories_session_fkey; Type: FK CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.histories
    ADD CONSTRAINT histories_session_fkey FOREIGN KEY (session) REFERENCES ccwatch.sessions(id) ON DELETE CASCADE;


--
-- Name: messages messages_session_fkey; Type: FK CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.messages
    ADD CONSTRAINT messages_session_fkey FOREIGN KEY (session) REFERENCES ccwatch.sessions(id) ON DELETE CASCADE;


--
-- Name: pruned pruned_session_fkey; Type: FK CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.pruned
    ADD CONSTRAINT pruned_session_fkey FOREIGN KEY (session) REFERENCES ccwatch.sessions(id) ON DELETE CASCADE;


--
-- Name: remaskings remaskings_session_fkey; Type: FK CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.remaskings
    ADD CONSTRAINT remaskings_session_fkey FOREIGN KEY (session) REFERENCES ccwatch.sessions(id) ON DELETE CASCADE;


--
-- Name: sessions sessions_host_fkey; Type: FK CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.sessions
    ADD CONSTRAINT sessions_host_fkey FOREIGN KEY (host) REFERENCES ccwatch.hosts(name);


--
-- Name: sessions sessions_id_fkey; Type: FK CONSTRAINT; Schema: ccwatch; Owner: ccwatch
--

ALTER TABLE ONLY ccwatch.sessions
    ADD CONSTRAINT sessions_id_fkey FOREIGN KEY (id) REFERENCES ccwatch.streams(id) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--

\unrestrict MqNgJcEorvxF4T6owAXFwvpuCK5ZYgcKcMV8Lf8Eva8Gkj6Ny6liARioMAWWjwc

