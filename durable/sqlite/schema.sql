-- Version 1. Times are microseconds after 1970, and 0 for none.

-- The last epoch or message number, so that none is ever used again.
CREATE TABLE counter (last INTEGER NOT NULL) STRICT;
INSERT INTO counter VALUES (0);

CREATE TABLE servers (
	kind    TEXT NOT NULL,
	key     BLOB NOT NULL,
	epoch   INTEGER NOT NULL,
	expires INTEGER, -- NULL if, and only if, it has state
	calls   BLOB,
	state   BLOB,
	UNIQUE (kind, key)
) STRICT;
CREATE INDEX servers_by_expiry ON servers (expires) WHERE expires IS NOT NULL;

CREATE TABLE messages (
	seq       INTEGER PRIMARY KEY,
	kind      TEXT NOT NULL,
	key       BLOB NOT NULL,
	from_kind TEXT NOT NULL,
	from_key  BLOB NOT NULL,
	method    BLOB NOT NULL,
	sent      INTEGER NOT NULL,
	due       INTEGER NOT NULL,
	attempts  INTEGER NOT NULL,
	failure   BLOB NOT NULL,
	parked    INTEGER NOT NULL,
	data      BLOB NOT NULL
) STRICT;
CREATE INDEX messages_by_server ON messages (parked, kind, key, seq, sent);

CREATE TABLE timers (
	kind     TEXT NOT NULL,
	key      BLOB NOT NULL,
	name     BLOB NOT NULL,
	method   BLOB NOT NULL,
	sent     INTEGER NOT NULL,
	due      INTEGER NOT NULL,
	attempts INTEGER NOT NULL,
	failure  BLOB NOT NULL,
	parked   INTEGER NOT NULL,
	data     BLOB NOT NULL,
	UNIQUE (kind, key, name)
) STRICT;
CREATE INDEX timers_by_server ON timers (kind, key, due, name) WHERE NOT parked;
CREATE INDEX timers_by_due ON timers (kind, due, key, name) WHERE NOT parked;
CREATE INDEX timers_parked ON timers (kind, key, name) WHERE parked;

CREATE TABLE requests (
	kind    TEXT NOT NULL,
	key     BLOB NOT NULL,
	id      BLOB NOT NULL,
	expires INTEGER NOT NULL,
	data    BLOB NOT NULL,
	UNIQUE (kind, key, id)
) STRICT;
CREATE INDEX requests_by_expiry ON requests (expires);
