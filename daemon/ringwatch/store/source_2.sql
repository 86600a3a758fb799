-- Format 2: backlogs in any order, the habits of producers, and runs that a restore can repeat.

ALTER TABLE partition_offsets RENAME TO old_offsets;
CREATE TABLE partition_offsets (
    topic TEXT NOT NULL,
    partition INTEGER NOT NULL,
    offset INTEGER NOT NULL,
    topic_id TEXT NOT NULL,
    bar INTEGER,
    time INTEGER,
    horizon INTEGER NOT NULL,
    PRIMARY KEY (topic, partition)
) WITHOUT ROWID;
INSERT INTO partition_offsets SELECT topic, partition, offset, topic_id, bar, time, 0 FROM old_offsets;
DROP TABLE old_offsets;

CREATE TABLE source_memory (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO source_memory VALUES ('last cut', lower(hex(randomblob(12))));

CREATE TABLE unsent_cuts (seq INTEGER PRIMARY KEY, cut BLOB NOT NULL);
