--
-- PostgreSQL database dump
--

\restrict T9Yoed1z8NQUA98ITPQY9cJheIcsBgtQXKnJtpfdk5pOrbiUtGOROhKKgu2FgOt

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
DECLARE part jsonb; target_id bigint;
BEGIN
    FOR part IN SELECT jsonb_array_elements(parts) LOOP
        target_id := enrol(who, own, part->'session');
        PERFORM FROM histories WHERE session = target_id AND digest = part->>'based_on' FOR UPDATE;
        IF FOUND THEN
            DELETE FROM messages WHERE session = target_id
                AND (sequence = 0 OR (part->'restarts')::boolean);
            INSERT INTO messages
            SELECT target_id, sequence, role, at, identity, words::tsvector, overflow, text,
                coalesce(kept, false), ordinal
            FROM jsonb_to_recordset(part->'messages') AS given (
                sequence integer, role text, at double precision, identity bigint, words text,
                overflow text, text text, kept boolean, ordinal double precision)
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


ALTER FUNCTION ccwatch.chronicle(who text, own text, parts jsonb) OWNER TO ccwatch;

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
-- Name: publish(text, text, jsonb); Type: FUNCTION; Schema: ccwatch; Owner: ccwatch
--

CREATE FUNCTION ccwatch.publish(who text, own text, deltas jsonb) RETURNS SETOF boolean
    LANGUAGE plpgsql
    AS $$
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


ALTER FUNCTION ccwatch.publish(who text, own text, deltas jsonb) OWNER TO ccwatch;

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
    status jsonb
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
    unsent integer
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
1	1	message	\N	{"at": "2026-12-29T22:42:22.032Z", "host": "build", "kind": "message", "excerpt": "The walrus sings.", "matched": ["message"], "turn_id": "a45a19fb-c687-459e-929a-3f3eaaf00d5f", "event_id": "ef678c96ce20e7ad398f", "provider": "claude", "session_id": "a6630f18-0210-4fbe-829d-721d8ed15cb3"}	2126-12-29 22:42:22.137149+00
1	2	turn_end	\N	{"at": "2026-12-29T22:42:22.032Z", "host": "build", "kind": "turn_end", "excerpt": "The walrus sings.", "matched": ["turn_end"], "outcome": "completed", "turn_id": "a45a19fb-c687-459e-929a-3f3eaaf00d5f", "event_id": "cc1be520972a690d4595", "provider": "claude", "session_id": "a6630f18-0210-4fbe-829d-721d8ed15cb3"}	2126-12-29 22:42:22.137149+00
1	3	done	\N	{"at": "2026-12-29T22:42:22.032Z", "host": "build", "kind": "done", "excerpt": "The walrus sings.", "matched": ["done"], "outcome": "completed", "turn_id": "a45a19fb-c687-459e-929a-3f3eaaf00d5f", "event_id": "f412d01fe88f3d7a8cda", "provider": "claude", "session_id": "a6630f18-0210-4fbe-829d-721d8ed15cb3"}	2126-12-29 22:42:22.137149+00
2	1	message	\N	{"at": "2026-12-29T22:42:22.035Z", "host": "build", "kind": "message", "excerpt": "Café, 東京 and a heron.", "matched": ["message"], "turn_id": "01a2c3f8-08d0-7022-b5c6-0b91101904c3", "event_id": "a03aa53c0e17711a8829", "provider": "codex", "session_id": "01a2c3f8-08d0-7021-9fa8-1ae25e400c18"}	2126-12-29 22:42:22.177035+00
2	2	turn_end	\N	{"at": "2026-12-29T22:42:22.035Z", "host": "build", "kind": "turn_end", "excerpt": "Café, 東京 and a heron.", "matched": ["turn_end"], "outcome": "completed", "turn_id": "01a2c3f8-08d0-7022-b5c6-0b91101904c3", "event_id": "a900ad458bdb0932acb7", "provider": "codex", "session_id": "01a2c3f8-08d0-7021-9fa8-1ae25e400c18"}	2126-12-29 22:42:22.177035+00
3	1	signal	first	{"at": "2026-12-29T22:42:22.252Z", "body": "Green", "host": "build", "kind": "signal", "channel": "hub:deploy", "matched": ["signal"], "event_id": "sig_61fc3ad3384d5b8d", "signal_id": "sig_61fc3ad3384d5b8d"}	2126-12-29 22:42:22.25043+00
\.


--
-- Data for Name: followings; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.followings (session, revision, target, rested_at, is_ready, is_live, status) FROM stdin;
1	5b0ef7f28c0b0b93	ngGmY2xhdWRlxBEApmMPGAIQT76CnXIdjtFcs8QelwDNBBDNARXO7s5ZDs2n2M5f0CVZzwAAAaLD+AjQAMQAgMLEAMDAwpDEAA==	\N	t	f	{"state": "idle", "works": [{}, {}], "glance": {"since": "2026-12-29T22:42:22.032Z", "outcome": "completed", "last_message": "The walrus sings."}, "caveats": {"done": ["nothing says which process has it, so `blocked` and `gone` may not fire, and a kill would go unnoticed. Set a timeout, or add `--stalled`"]}, "has_done": true, "holdings": [{"cause": "+qQzP28=", "event": {"at": "2026-12-29T22:42:22.032Z", "host": "build", "kind": "idle", "excerpt": "The walrus sings.", "matched": ["idle"], "outcome": "completed", "turn_id": "a45a19fb-c687-459e-929a-3f3eaaf00d5f", "event_id": "a8c0306ee0695535fec7", "provider": "claude", "session_id": "a6630f18-0210-4fbe-829d-721d8ed15cb3"}}], "work_targets": "kp4BpmNsYXVkZcQRAKZjDxgCEE++gp1yHY7RXLPEHpcAzQQQzQEVzu7OWQ7Np9jOX9AlWc8AAAGiw/gI0ADEAIDCxACWy0HazQ3TggxKwsAAwsLAwpDEAJ4BpmNsYXVkZcQRAKZjDxgCEE++gp1yHY7RXLPEHpcAzQQQzQEVzu7OWQ7Np9jOX9AlWc8AAAGiw/gI0ADEAIDCxACWy0HazQ3TggxKwsAAwsLAwpDEAA=="}
2	efa65e5599b80e59	ngGlY29kZXjEEQABosP4CNBwIZ+oGuJeQAwYxBWXAM0FFMzazmwNm8TNlfTOYL8P+wAAxACAwsQAwMDCkMQA	\N	t	f	{"state": "idle", "works": [{"is_open": true, "ended_id": "a8ff85982f15995ae2a0", "is_settling": true}, {"is_open": true, "ended_id": "a8ff85982f15995ae2a0", "is_settling": true}], "glance": {"since": "2026-12-29T22:42:22.035Z", "outcome": "completed", "last_message": "Café, 東京 and a heron."}, "caveats": {"done": ["nothing says which process has it, so `blocked` and `gone` may not fire, and a kill would go unnoticed. Set a timeout, or add `--stalled`"]}, "has_done": true, "holdings": [{"cause": "mY2FzGk=", "event": {"at": "2026-12-29T22:42:22.035Z", "host": "build", "kind": "idle", "excerpt": "Café, 東京 and a heron.", "matched": ["idle"], "outcome": "completed", "turn_id": "01a2c3f8-08d0-7022-b5c6-0b91101904c3", "event_id": "3dec8edd681b8b684107", "provider": "codex", "session_id": "01a2c3f8-08d0-7021-9fa8-1ae25e400c18"}}], "work_targets": "kp4BpWNvZGV4xBEAAaLD+AjQcCGfqBriXkAMGMQVlwDNBRTM2s5sDZvEzZX0zmC/D/sAAMQAgMLEAJbLQdrNDdOCDErDwADCwsDCkMQAngGlY29kZXjEEQABosP4CNBwIZ+oGuJeQAwYxBWXAM0FFMzazmwNm8TNlfTOYL8P+wAAxACAwsQAlstB2s0N04IMSsPAAMLCwMKQxAA="}
\.


--
-- Data for Name: histories; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.histories (session, revision, through, digest, title, given_name, started_at, updated_at, message_count, details, is_title_pruned) FROM stdin;
2	4463218961523728249	2	29beaeb5b37ceaaad6c26234	Go.	\N	1798584142.032	1798584142.035	2	{}	f
1	1493834951939727415	2	be61eac774c052d99eccbaaa	Go.	\N	1798584142.032	1798584142.032	2	{"model": "scripted-model"}	f
\.


--
-- Data for Name: hosts; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.hosts (name, machine, release, check_ins, heard_at, unsent) FROM stdin;
build	3ffbbda2280687f1	0.2.0.dev1	4	2026-12-28 22:42:22.4949+00	0
\.


--
-- Data for Name: messages; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.messages (session, sequence, role, at, identity, words, overflow, text, kept, ordinal) FROM stdin;
2	1	user	1798584142.032	-1124363844943262370	'go':1	\N	Go.	f	\N
2	2	assistant	1798584142.035	4007923149996523815	'a':6 'and':5 'cafe':1 'heron':7 '京':3 '東':2 '':4	\N	Café, 東京 and a heron.	f	\N
1	1	user	1798584142.032	-1899210162615496181	'go':1	\N	Go.	f	\N
1	2	assistant	1798584142.032	-804312170034551157	'sings':3 'the':1 'walrus':2	\N	The walrus sings.	f	\N
\.


--
-- Data for Name: meta; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.meta (version, oldest_user, identity, birthplace) FROM stdin;
2	1	7c31c07eb901	16385:16509
\.


--
-- Data for Name: pruned; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.pruned (session, identity) FROM stdin;
\.


--
-- Data for Name: sessions; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.sessions (id, host, name, provider, cwd, project, project_key, parent_id) FROM stdin;
1	build	a6630f18-0210-4fbe-829d-721d8ed15cb3	claude	/home/me/app	/home/me/app	\N	\N
2	build	01a2c3f8-08d0-7021-9fa8-1ae25e400c18	codex	/home/me/app	/home/me/app	\N	\N
\.


--
-- Data for Name: streams; Type: TABLE DATA; Schema: ccwatch; Owner: ccwatch
--

COPY ccwatch.streams (id, name, last, expired) FROM stdin;
1	a6630f18-0210-4fbe-829d-721d8ed15cb3@build	3	0
2	01a2c3f8-08d0-7021-9fa8-1ae25e400c18@build	2	0
3	hub:deploy	1	0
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

\unrestrict T9Yoed1z8NQUA98ITPQY9cJheIcsBgtQXKnJtpfdk5pOrbiUtGOROhKKgu2FgOt

