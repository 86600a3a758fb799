-- One row, from the first time that a daemon runs on this state.
CREATE TABLE deployment (id INTEGER PRIMARY KEY CHECK (id = 1), name TEXT NOT NULL);
