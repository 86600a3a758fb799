-- Format 2 of the reviews: cases with their owners and outcomes, and sign-in sessions.

CREATE TABLE sessions (digest BLOB PRIMARY KEY, expires INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE alert_leavers (
    account TEXT NOT NULL,
    seq INTEGER NOT NULL REFERENCES alerts,
    PRIMARY KEY (account, seq)
) WITHOUT ROWID;

-- Cases that the queue's menus cannot tell apart are of one kind. There are few kinds.
CREATE TABLE case_kinds (
    kind INTEGER PRIMARY KEY,
    held INTEGER NOT NULL,
    state TEXT NOT NULL,
    severity TEXT NOT NULL,
    detectors TEXT NOT NULL,  -- a JSON list, as is the next
    patterns TEXT NOT NULL,
    UNIQUE (held, state, severity, detectors, patterns)
);
-- The health alerts about one subject are a case too. All after `owner` follows from the alerts.
-- A case that merged into another has given it all of its alerts and tags, and is only an old id.
CREATE TABLE cases (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL DEFAULT '',
    kind INTEGER REFERENCES case_kinds,
    lead INTEGER REFERENCES alerts,  -- the alert that gives it its priority
    priority INTEGER,
    time INTEGER,  -- of its latest alert
    size INTEGER,  -- the members of its largest group
    start INTEGER,  -- the time of its earliest alert
    merged_into INTEGER REFERENCES cases,  -- one that has not itself merged
    merged_at INTEGER NOT NULL DEFAULT 0  -- the `seq` of that merger
);
CREATE INDEX cases_by_merger ON cases (merged_into) WHERE merged_into IS NOT NULL;
ALTER TABLE queue ADD case_number INTEGER REFERENCES cases;
CREATE INDEX queue_by_case ON queue (case_number, seq, state, held, severity, review);
CREATE INDEX alerts_by_time ON alerts (time);
CREATE INDEX accounts_by_affiliation ON accounts (affiliation) WHERE affiliation != '';

-- Every case has the tag '', and one such as 'account ID' for each filter that admits it. Each tag
-- keeps its cases in every order of the queue, so that a page never sorts more than it shows.
CREATE TABLE case_tags (
    number INTEGER NOT NULL REFERENCES cases,
    tag TEXT NOT NULL,
    kind INTEGER,
    priority INTEGER,
    time INTEGER,
    size INTEGER,
    start INTEGER,
    PRIMARY KEY (number, tag)
) WITHOUT ROWID;
CREATE INDEX case_tags_by_priority ON case_tags (tag, kind, priority, time, number, start);
CREATE INDEX case_tags_by_time ON case_tags (tag, kind, time, priority, number, start);
CREATE INDEX case_tags_by_size ON case_tags (tag, kind, size, priority, number, time, start);
CREATE TABLE case_counts (
    tag TEXT NOT NULL,
    kind INTEGER NOT NULL,
    cases INTEGER NOT NULL,
    PRIMARY KEY (tag, kind)
) WITHOUT ROWID;
CREATE TRIGGER count_added_tag AFTER INSERT ON case_tags BEGIN
    INSERT INTO case_counts VALUES (NEW.tag, NEW.kind, 1)
    ON CONFLICT (tag, kind) DO UPDATE SET cases = cases + 1;
END;
CREATE TRIGGER count_moved_tag AFTER UPDATE ON case_tags WHEN NEW.kind != OLD.kind BEGIN
    INSERT INTO case_counts VALUES (OLD.tag, OLD.kind, -1), (NEW.tag, NEW.kind, 1)
    ON CONFLICT (tag, kind) DO UPDATE SET cases = cases + excluded.cases;
END;
CREATE TRIGGER count_removed_tag AFTER DELETE ON case_tags BEGIN
    UPDATE case_counts SET cases = cases - 1 WHERE (tag, kind) = (OLD.tag, OLD.kind);
END;

-- SQLite has no procedures. Inserting into one of these empty views calls its trigger instead.
CREATE VIEW tag_case (number, tag) AS SELECT NULL, NULL WHERE 0;
CREATE VIEW refresh_case (number) AS SELECT NULL WHERE 0;
CREATE VIEW file_alert (seq) AS SELECT NULL WHERE 0;
CREATE VIEW file_merger (parent, seq) AS SELECT NULL, NULL WHERE 0;
CREATE VIEW merge_case (absorbed, number, seq) AS SELECT NULL, NULL, NULL WHERE 0;
CREATE VIEW store_summary (number, held, state, severity, detectors, patterns, time, size, start)
AS SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE 0;

CREATE TRIGGER tag_case INSTEAD OF INSERT ON tag_case
WHEN NEW.tag IS NOT NULL
AND NOT EXISTS (SELECT 1 FROM case_tags WHERE number = NEW.number AND tag = NEW.tag) BEGIN
    INSERT INTO case_tags
    SELECT number, NEW.tag, kind, priority, time, size, start FROM cases WHERE number = NEW.number;
END;

-- Sent alerts speak for a case before held ones do, and open ones before closed ones.
CREATE TRIGGER refresh_case INSTEAD OF INSERT ON refresh_case BEGIN
    UPDATE cases SET (lead, priority) = (
        SELECT seq, coalesce(alerts.priority, 0) FROM queue JOIN alerts USING (seq)
        WHERE case_number = NEW.number
        ORDER BY queue.held, state = 'closed', alerts.priority DESC, seq DESC LIMIT 1
    ) WHERE number = NEW.number;
    INSERT INTO store_summary
    SELECT NEW.number, lead.held,
        CASE WHEN max(queue.state = 'escalated') THEN 'escalated'
            WHEN max(queue.state = 'in_review') THEN 'in_review' ELSE lead.state END,
        coalesce(
            min(nullif(queue.severity, 'info')) FILTER (  -- 'critical' sorts before 'warning'
                WHERE (queue.held, queue.state = 'closed') = (lead.held, lead.state = 'closed')),
            'info'),
        json_group_array(DISTINCT queue.detector),
        json_group_array(DISTINCT pattern) FILTER (WHERE pattern IS NOT NULL),
        max(alerts.time), max(member_count), min(alerts.time)
    FROM cases CROSS JOIN queue AS lead ON lead.seq = cases.lead
    CROSS JOIN queue ON queue.case_number = cases.number CROSS JOIN alerts ON alerts.seq = queue.seq
    WHERE cases.number = NEW.number;
END;
CREATE TRIGGER store_summary INSTEAD OF INSERT ON store_summary BEGIN
    INSERT INTO case_kinds (held, state, severity, detectors, patterns)
    VALUES (NEW.held, NEW.state, NEW.severity, NEW.detectors, NEW.patterns) ON CONFLICT DO NOTHING;
    UPDATE cases SET time = NEW.time, size = NEW.size, start = NEW.start, kind = (
        SELECT kind FROM case_kinds WHERE (held, state, severity, detectors, patterns)
        = (NEW.held, NEW.state, NEW.severity, NEW.detectors, NEW.patterns)
    ) WHERE number = NEW.number;
    UPDATE case_tags SET (kind, priority, time, size, start)
    = (SELECT kind, priority, time, size, start FROM cases WHERE number = NEW.number)
    WHERE number = NEW.number;
END;

CREATE TRIGGER file_alert INSTEAD OF INSERT ON file_alert BEGIN
    INSERT INTO cases (id) SELECT coalesce(case_id, subject) FROM alerts WHERE seq = NEW.seq
    ON CONFLICT DO NOTHING;
    UPDATE queue SET case_number = (
        SELECT coalesce(merged_into, number)
        FROM alerts JOIN cases ON cases.id = coalesce(case_id, subject) WHERE seq = NEW.seq
    ) WHERE seq = NEW.seq;
    INSERT INTO refresh_case SELECT case_number FROM queue WHERE seq = NEW.seq;
    INSERT INTO alert_leavers
    SELECT DISTINCT value, seq FROM alert_bodies, json_each(event, '$.data.left')
    WHERE seq = NEW.seq AND value IS NOT NULL;
    INSERT INTO tag_case
    WITH alert AS (
        SELECT alerts.*, event, case_number, stored_at / 86400000 AS day
        FROM alerts JOIN alert_bodies USING (seq) JOIN queue USING (seq) WHERE seq = NEW.seq
    ), tags (tag) AS (
        SELECT ''
        UNION ALL SELECT 'owner ' || owner FROM alert JOIN cases ON number = case_number
        UNION ALL SELECT 'group ' || subject FROM alert
        UNION ALL SELECT 'type ' || replace(type, 'ringwatch.group.', '') FROM alert
        UNION ALL SELECT 'instrument ' || value FROM alert, json_each(event, '$.data.instruments')
        -- Alerts of format 1 name their instruments only in the evidence.
        UNION ALL SELECT 'instrument ' || json_extract(value, '$.instrument')
            FROM alert, json_each(event, '$.data.evidence.shared_positions')
            WHERE json_type(event, '$.data.instruments') IS NULL
        -- An alert is news on the day that it is stored, and on the next.
        UNION ALL SELECT news || ' ' || (day + later)
            FROM alert, (SELECT 0 AS later UNION SELECT 1),
                (SELECT 'alerts' AS news UNION SELECT 'cases')
            WHERE NOT held AND detector IS NOT NULL AND (news = 'alerts' OR NOT EXISTS (
                SELECT 1 FROM queue
                WHERE case_number = alert.case_number AND seq < alert.seq AND NOT held))
    )
    SELECT case_number, tag FROM alert, tags;
END;

-- When groups merge, so do their cases.
CREATE TRIGGER file_merger INSTEAD OF INSERT ON file_merger BEGIN
    INSERT INTO merge_case
    SELECT earlier.case_number, merger.case_number, NEW.seq
    FROM alerts JOIN queue AS merger USING (seq), queue AS earlier
    WHERE alerts.seq = NEW.seq AND type = 'ringwatch.group.merged'
    AND earlier.seq = (SELECT min(seq) FROM alerts WHERE subject = NEW.parent)
    AND earlier.case_number != merger.case_number;
END;
CREATE TRIGGER merge_case INSTEAD OF INSERT ON merge_case BEGIN
    UPDATE cases SET merged_into = NEW.number, merged_at = NEW.seq
    WHERE number = NEW.absorbed OR merged_into = NEW.absorbed;
    UPDATE queue SET case_number = NEW.number WHERE case_number = NEW.absorbed;
    INSERT INTO refresh_case VALUES (NEW.number);
    UPDATE cases SET owner = (SELECT owner FROM cases WHERE number = NEW.absorbed)
    WHERE number = NEW.number AND owner = '';
    -- The story opened when the older of the two did.
    DELETE FROM case_tags WHERE tag GLOB 'cases *' AND number IN (NEW.number, NEW.absorbed)
    AND CAST(substr(tag, 7) AS INTEGER) > (
        SELECT min(stored_at) / 86400000 + 1 FROM queue JOIN alerts USING (seq)
        WHERE case_number = NEW.number AND NOT queue.held);
    INSERT INTO tag_case
    SELECT NEW.number, tag FROM case_tags WHERE number = NEW.absorbed AND tag NOT GLOB 'owner *';
    DELETE FROM case_tags WHERE number = NEW.absorbed;
END;
CREATE TRIGGER merge_cases AFTER INSERT ON lineage BEGIN
    INSERT INTO file_merger VALUES (NEW.parent, NEW.seq);
END;

DROP TRIGGER list_alert;
CREATE TRIGGER list_alert AFTER INSERT ON alert_bodies BEGIN
    INSERT INTO queue (seq, held, state, severity, detector, summary, suppressed, log10_p)
    SELECT seq, held, 'new', severity, coalesce(detector, 'health'),
        json_extract(NEW.event, '$.data.summary'),
        json_extract(NEW.event, '$.data.suppressed'),
        json_extract(NEW.event, '$.data.evidence.log10_p')
    FROM alerts WHERE seq = NEW.seq;
    INSERT INTO listings
    SELECT scope, held, state, severity, detector, seq
    FROM queue, (SELECT '' AS scope UNION ALL SELECT 'group ' || subject FROM alerts WHERE seq = NEW.seq)
    WHERE seq = NEW.seq;
    INSERT INTO file_alert VALUES (NEW.seq);
END;
CREATE TRIGGER tag_member AFTER INSERT ON alert_members BEGIN
    INSERT INTO tag_case SELECT case_number, 'account ' || NEW.account FROM queue WHERE seq = NEW.seq;
END;
CREATE TRIGGER tag_leaver AFTER INSERT ON alert_leavers BEGIN
    INSERT INTO tag_case SELECT case_number, 'account ' || NEW.account FROM queue WHERE seq = NEW.seq;
END;
CREATE TRIGGER tag_affiliation AFTER INSERT ON case_tags WHEN NEW.tag GLOB 'account *' BEGIN
    INSERT INTO case_tags
    SELECT NEW.number, 'affiliation ' || affiliation, NEW.kind, NEW.priority, NEW.time, NEW.size, NEW.start
    FROM accounts WHERE account = substr(NEW.tag, 9) AND affiliation != '' ON CONFLICT DO NOTHING;
END;
-- An affiliation may be named only after the alert. A case keeps those that it once had.
CREATE TRIGGER tag_late_affiliation AFTER INSERT ON accounts
WHEN NEW.affiliation != '' AND EXISTS (SELECT 1 FROM case_counts WHERE tag = 'account ' || NEW.account)
BEGIN
    INSERT INTO tag_case
    SELECT number, 'affiliation ' || NEW.affiliation FROM case_tags WHERE tag = 'account ' || NEW.account;
END;
CREATE TRIGGER tag_owner AFTER UPDATE OF owner ON cases BEGIN
    DELETE FROM case_tags WHERE number = NEW.number AND tag = 'owner ' || OLD.owner;
    INSERT INTO tag_case VALUES (NEW.number, 'owner ' || NEW.owner);
END;

INSERT INTO file_alert SELECT seq FROM queue ORDER BY seq;
INSERT INTO tag_case
SELECT DISTINCT case_number, 'account ' || account FROM alert_members JOIN queue USING (seq);
INSERT INTO file_merger SELECT parent, seq FROM lineage ORDER BY seq;

-- The log gains the actions 'assigned' and 'note'. An entry about a whole case has no subject.
ALTER TABLE review_log ADD case_id TEXT;
ALTER TABLE review_log ADD outcome TEXT;
ALTER TABLE review_log ADD owner TEXT;
DROP TRIGGER review_log_no_update;
UPDATE review_log SET case_id = (
    SELECT coalesce(case_id, subject) FROM alerts WHERE subject = review_log.subject LIMIT 1
);
CREATE TRIGGER review_log_no_update BEFORE UPDATE ON review_log
BEGIN SELECT RAISE(ABORT, 'the review log is append-only'); END;
CREATE INDEX review_log_by_case ON review_log (case_id);
CREATE INDEX review_log_by_reviewer ON review_log (reviewer);
CREATE INDEX review_log_by_known_set ON review_log (known_set) WHERE known_set IS NOT NULL;
