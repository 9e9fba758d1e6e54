-- The version of the masking rules by which it sends. It holds only while it runs that release.
ALTER TABLE hosts ADD masking_rules integer, ADD masking_release text;

-- The rules by which all of a session's rows were last masked.
CREATE TABLE remaskings (
    session bigint PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    rules integer NOT NULL,
    -- How far its machine had sent it then, if that machine's own rules were older.
    progress text NOT NULL
);
