-- As in the local index: no file holds it any longer, and where among the sequences it is shown.
ALTER TABLE messages ADD kept boolean NOT NULL DEFAULT false, ADD ordinal double precision;

-- As `publish`, for prose.
CREATE OR REPLACE FUNCTION chronicle(who text, own text, parts jsonb) RETURNS SETOF boolean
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
