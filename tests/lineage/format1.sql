-- A lineage in format 1, as sqlite3's .dump wrote it. Never edit it: every later format must open it.
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE build (
  number INTEGER PRIMARY KEY, command TEXT NOT NULL, experiment TEXT, status TEXT NOT NULL,
  started_ms INTEGER NOT NULL, ended_ms INTEGER, ran INTEGER, cached INTEGER, failed INTEGER, skipped INTEGER);
INSERT INTO build VALUES(1,'mlbuild //...',NULL,'done',1798185897052,1798185897141,2,0,0,0);
CREATE TABLE run (
  number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, label TEXT NOT NULL, status TEXT NOT NULL,
  build INTEGER, experiment TEXT, started_ms INTEGER NOT NULL, seconds REAL);
INSERT INTO run VALUES(1,'70f8f7975c4e8521904bb43e58359c91','//:prepare','done',1,NULL,1798185897053,0.030510180000419495627);
INSERT INTO run VALUES(2,'e850fa646f87154a49cede42753eea3e','//:train','done',1,NULL,1798185897105,0.013760487000581633765);
CREATE TABLE run_detail (
  run INTEGER PRIMARY KEY, error TEXT, user TEXT, host TEXT, git_commit TEXT, git_branch TEXT, git_state TEXT,
  key TEXT, log TEXT, host_set TEXT, observed INTEGER NOT NULL, manifest TEXT NOT NULL);
INSERT INTO run_detail VALUES(1,NULL,'ada','lab',NULL,NULL,NULL,'2d60d223a7c67fb88eed7b1a6ef11e75',NULL,'68b100ede5b9ee5dff2136047c4840d8',1,replace('format		1\npackage		\ncommand	script	rev data.txt > ${{outputs.out}}\noutput	out	clean.txt\nsource	data.txt	file 158bbebef0c159c99914d27c01087efa\nresource	cpus	1\nresource	gpus	0\nnetwork		false\n','\n',char(10)));
INSERT INTO run_detail VALUES(2,NULL,'ada','lab',NULL,NULL,NULL,'dc3a7c4c0b21b045a0fcb487d103d413',NULL,'0673391676e70f8720af982d4848b4e6',1,replace('format		1\012param	lr	0.125\012package		\012command	script	echo ABC > ${{outputs.model}}/weights; printf ''{"step": %s, "loss": 0.5}\\n'' 1 2 >> $MLBUILD_METRICS\012output	model	model/\012input	data	file 222d5c69f860cf978fe97f56ebf26310\012input_name	data	clean.txt\012resource	cpus	1\012resource	gpus	0\012network		false\012','\012',char(10)));
CREATE TABLE reason (
  run INTEGER, position INTEGER, reason TEXT NOT NULL, PRIMARY KEY (run, position)) WITHOUT ROWID;
INSERT INTO reason VALUES(1,0,'never built');
INSERT INTO reason VALUES(2,0,'never built');
CREATE TABLE fact (
  run INTEGER, position INTEGER, name TEXT NOT NULL, value TEXT NOT NULL,
  PRIMARY KEY (run, position)) WITHOUT ROWID;
INSERT INTO fact VALUES(1,0,'cpus','1');
INSERT INTO fact VALUES(1,1,'gpus','0');
INSERT INTO fact VALUES(1,2,'processor','AMD EPYC');
INSERT INTO fact VALUES(1,3,'sandbox','namespaces');
INSERT INTO fact VALUES(1,4,'exit_code','0');
INSERT INTO fact VALUES(1,5,'peak_memory','3391488');
INSERT INTO fact VALUES(2,0,'cpus','1');
INSERT INTO fact VALUES(2,1,'gpus','0');
INSERT INTO fact VALUES(2,2,'processor','AMD EPYC');
INSERT INTO fact VALUES(2,3,'sandbox','namespaces');
INSERT INTO fact VALUES(2,4,'exit_code','0');
INSERT INTO fact VALUES(2,5,'peak_memory','3391488');
CREATE TABLE param (run INTEGER, name TEXT, json TEXT NOT NULL, value, PRIMARY KEY (run, name)) WITHOUT ROWID;
INSERT INTO param VALUES(2,'lr','0.125',0.125);
CREATE TABLE metric (
  run INTEGER, name TEXT, value REAL, step INTEGER, PRIMARY KEY (run, name)) WITHOUT ROWID;
INSERT INTO metric VALUES(2,'loss',0.5,2);
CREATE TABLE metric_point (
  run INTEGER, position INTEGER, name TEXT NOT NULL, value REAL, step INTEGER,
  PRIMARY KEY (run, position)) WITHOUT ROWID;
INSERT INTO metric_point VALUES(2,0,'loss',0.5,1);
INSERT INTO metric_point VALUES(2,1,'loss',0.5,2);
CREATE TABLE input (
  run INTEGER, position INTEGER, role TEXT NOT NULL, name TEXT NOT NULL, origin TEXT NOT NULL,
  kind TEXT NOT NULL, digest TEXT, size INTEGER NOT NULL, producer TEXT,
  PRIMARY KEY (run, position)) WITHOUT ROWID;
INSERT INTO input VALUES(1,0,'source','data.txt','data.txt','file','158bbebef0c159c99914d27c01087efa',4,NULL);
INSERT INTO input VALUES(2,0,'input','data','//:prepare#out','file','222d5c69f860cf978fe97f56ebf26310',4,'70f8f7975c4e8521904bb43e58359c91');
CREATE TABLE output (
  run INTEGER, position INTEGER, name TEXT NOT NULL, path TEXT NOT NULL,
  kind TEXT NOT NULL, digest TEXT, size INTEGER NOT NULL, PRIMARY KEY (run, position)) WITHOUT ROWID;
INSERT INTO output VALUES(1,0,'out','clean.txt','file','222d5c69f860cf978fe97f56ebf26310',4);
INSERT INTO output VALUES(2,0,'model','model','folder','8c70c2d7e5e03b75b303259b61fb4edf',4);
CREATE TABLE continuation (run INTEGER, earlier TEXT, PRIMARY KEY (run, earlier)) WITHOUT ROWID;
CREATE TABLE placement (label TEXT PRIMARY KEY, run TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO placement VALUES('//:prepare','70f8f7975c4e8521904bb43e58359c91');
INSERT INTO placement VALUES('//:train','e850fa646f87154a49cede42753eea3e');
CREATE TABLE tree (number INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, entries BLOB NOT NULL);
INSERT INTO tree VALUES(1,'8c70c2d7e5e03b75b303259b61fb4edf',X'010307776569676874730301e681a345007690cda58c914988f9c90b0400');
CREATE TABLE tree_file (short_digest INTEGER, tree INTEGER, PRIMARY KEY (short_digest, tree)) WITHOUT ROWID;
INSERT INTO tree_file VALUES(-3634275155747569178,1);
CREATE TABLE host_set (number INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE);
INSERT INTO host_set VALUES(1,'68b100ede5b9ee5dff2136047c4840d8');
INSERT INTO host_set VALUES(2,'0673391676e70f8720af982d4848b4e6');
CREATE TABLE host_input (
  host_set INTEGER, position INTEGER, kind TEXT NOT NULL, name TEXT NOT NULL, detail TEXT NOT NULL, state TEXT,
  PRIMARY KEY (host_set, position)) WITHOUT ROWID;
INSERT INTO host_input VALUES(1,8,'program','bash','/usr/bin/bash','fab593b296b92574b30b3b50195d2dc4');
INSERT INTO host_input VALUES(1,9,'program','rev','/usr/bin/rev','a5850b4bd60b303460e06a695cda46d3');
INSERT INTO host_input VALUES(2,8,'program','bash','/usr/bin/bash','fab593b296b92574b30b3b50195d2dc4');
CREATE INDEX build_running ON build (number) WHERE status = 'running';
CREATE INDEX run_by_label ON run (label);
CREATE INDEX run_running ON run (build) WHERE status IN ('queued', 'running');
CREATE INDEX param_by_value ON param (name, value);
CREATE INDEX metric_by_value ON metric (name, value);
CREATE INDEX input_by_digest ON input (digest);
CREATE INDEX input_by_producer ON input (producer) WHERE producer IS NOT NULL;
CREATE INDEX output_by_digest ON output (digest);
CREATE INDEX continuation_by_earlier ON continuation (earlier);
CREATE VIEW builds AS
  SELECT number AS build, command, experiment, status,
         strftime('%Y-%m-%dT%H:%M:%SZ', started_ms / 1000, 'unixepoch') AS started,
         (ended_ms - started_ms) / 1000.0 AS seconds, ran, cached, failed, skipped
  FROM build;
CREATE VIEW runs AS
  SELECT number AS run, id, label, status, build, experiment,
         strftime('%Y-%m-%dT%H:%M:%SZ', started_ms / 1000, 'unixepoch') AS started,
         seconds, error, user, host, git_commit, git_branch, git_state, key
  FROM run LEFT JOIN run_detail ON run_detail.run = number;
CREATE VIEW targets AS SELECT placement.label, number AS run FROM placement JOIN run ON id = placement.run;
CREATE VIEW reasons AS SELECT run, reason FROM reason;
CREATE VIEW facts AS SELECT run, name, value FROM fact;
CREATE VIEW params AS SELECT run, name, value, json FROM param;
CREATE VIEW metrics AS SELECT run, name, value FROM metric;
CREATE VIEW metric_history AS SELECT run, position, name, step, value FROM metric_point;
CREATE VIEW inputs AS
  SELECT input.run, role, name, origin, kind, digest, size, number AS producer
  FROM input LEFT JOIN run ON id = input.producer;
CREATE VIEW outputs AS SELECT run, name, path, kind, digest, size FROM output;
CREATE VIEW host_inputs AS
  SELECT run, kind, name, detail, state
  FROM run_detail JOIN host_set ON digest = run_detail.host_set JOIN host_input ON host_input.host_set = number;
COMMIT;
PRAGMA user_version = 1;
