-- Format 2: cases and priorities, and share classes.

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
