-- Format 2: cases and priorities, share classes, and feeds apart from detectors.

ALTER TABLE accounts ADD portfolio TEXT NOT NULL DEFAULT '';

-- All three are NULL for a health alert.
ALTER TABLE alerts ADD case_id TEXT;
ALTER TABLE alerts ADD priority INTEGER;
ALTER TABLE alerts ADD pattern TEXT;

-- An older group shares the case of the group that it split from, or that first bore it out.
CREATE TEMP TABLE old_cases (subject TEXT PRIMARY KEY, source TEXT, case_id TEXT);
INSERT INTO old_cases
SELECT subject, coalesce(
    nullif(json_extract(event, '$.data.parents[0]'), subject),
    json_extract(event, '$.data.evidence.corroborated_by[0]')
), 'c-' || substr(subject, 3)
FROM alerts JOIN alert_bodies USING (seq)
WHERE seq IN (SELECT min(seq) FROM alerts WHERE detector IS NOT NULL GROUP BY subject);
CREATE INDEX temp.old_cases_by_source ON old_cases (source);
WITH RECURSIVE inherited (subject, case_id) AS (
    SELECT subject, case_id FROM old_cases WHERE source IS NULL
    UNION
    SELECT old_cases.subject, inherited.case_id
    FROM old_cases JOIN inherited ON source = inherited.subject
)
REPLACE INTO old_cases SELECT subject, NULL, case_id FROM inherited;
UPDATE alerts SET
    case_id = (SELECT case_id FROM old_cases WHERE old_cases.subject = alerts.subject),
    priority = CASE WHEN held OR severity = 'info' THEN 10 WHEN severity = 'warning' THEN 40 ELSE 60 END,
    pattern = 'together'
WHERE detector IS NOT NULL;
DROP TABLE old_cases;
CREATE INDEX alerts_by_case ON alerts (case_id, seq);

-- The settings behind each alert's `settings_hash`.
CREATE TABLE settings (hash TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;

ALTER TABLE positions RENAME TO partition_offsets;

-- One index of accounts, and one of instruments, for all feeds.
CREATE TABLE ids (
    kind TEXT NOT NULL,  -- 'accounts' or 'instruments'
    code INTEGER NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (kind, code)
) WITHOUT ROWID;
CREATE INDEX ids_by_name ON ids (kind, name);
INSERT INTO ids SELECT 'accounts', row, account FROM return_accounts;
INSERT INTO ids
SELECT 'accounts', row_number() OVER () + (SELECT coalesce(max(row), -1) FROM return_accounts), account
FROM portfolios WHERE account NOT IN (SELECT account FROM return_accounts);

-- Each feed decides what its keys and blobs are.
CREATE TABLE feed_data (
    seq INTEGER PRIMARY KEY,
    feed TEXT NOT NULL,
    key NOT NULL,
    sealed BLOB NOT NULL
);
CREATE INDEX feed_data_by_key ON feed_data (feed, key);
INSERT INTO feed_data SELECT seq, 'returns', bar, sealed FROM return_entries;
INSERT INTO feed_data SELECT NULL, 'holdings', account, sealed FROM portfolios;
DROP TABLE return_accounts;
DROP TABLE return_entries;
DROP TABLE portfolios;
DROP TABLE memos;

-- Format 1 kept a feed's progress with the detector of its name: [pace, settings, coverage, issued].
CREATE TABLE feeds (
    feed TEXT PRIMARY KEY,
    closed INTEGER,
    changed_from INTEGER,
    coverage TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO feeds
SELECT detector, json_extract(standing, '$[0].closed'),
    CASE WHEN json_extract(standing, '$[0].changed') THEN 0 END,
    json_remove(json_extract(standing, '$[2]'), '$.first_run', '$.last_run', '$.settled', '$.watched')
FROM detectors;
-- The settings are dropped: this version's methods cannot say what the old ones would have sent.
ALTER TABLE detectors RENAME standing TO state;
UPDATE detectors SET state = json_object(
    'changed_from', CASE WHEN json_extract(state, '$[0].changed') THEN 0 END,
    'owed', json(CASE WHEN json_extract(state, '$[0].owed') THEN 'true' ELSE 'false' END),
    'first_run', json_extract(state, '$[2].first_run'),
    'last_run', json_extract(state, '$[2].last_run'),
    'settled', json(CASE WHEN json_extract(state, '$[2].settled') THEN 'true' ELSE 'false' END),
    'watched', json_extract(state, '$[2].watched'),
    'issued', json(json_extract(state, '$[3]'))
);

-- From a group's alerts: since when each member has been in it, and whom a relation has held back.
CREATE TEMP TABLE memberships AS
SELECT groups.id, member.value AS account, min(time) AS since, max(
    alerts.type = 'ringwatch.group.existing' OR NOT (
        coalesce(json_extract(event, '$.data.suppressed'), '') LIKE 'all members %'
        OR coalesce(json_extract(event, '$.data.suppressed'), '') LIKE 'the members are known %'
    )
) AS announced
FROM groups CROSS JOIN json_each(groups.state, '$.members') AS member
CROSS JOIN alerts ON subject = groups.id CROSS JOIN alert_bodies USING (seq)
WHERE time >= json_extract(groups.state, '$.formed_at') AND seq > coalesce((
    SELECT max(seq) FROM alerts AS earlier WHERE earlier.subject = groups.id
    AND NOT EXISTS (SELECT 1 FROM alert_members WHERE (account, seq) = (member.value, earlier.seq))
), 0)
GROUP BY groups.id, member.value;
CREATE INDEX temp.memberships_by_group ON memberships (id, account);
UPDATE groups SET state = json_set(
    state,
    '$.case', coalesce((SELECT case_id FROM alerts WHERE subject = groups.id), 'c' || substr(id, 2)),
    '$.joined_at', json((
        SELECT json_group_object(member.value, coalesce(since, json_extract(groups.state, '$.formed_at')))
        FROM json_each(groups.state, '$.members') AS member
        LEFT JOIN memberships ON (memberships.id, account) = (groups.id, member.value)
    )),
    '$.announced', json((
        SELECT json_group_array(account) FROM memberships WHERE memberships.id = groups.id AND announced
    )),
    '$.hold', (SELECT 'relation' FROM memberships WHERE memberships.id = groups.id AND NOT announced)
);
DROP TABLE memberships;
