-- A database in format 2: that of format_1.sql, migrated. Every release must open it, so it never changes.
PRAGMA application_id = 1264013908;
PRAGMA user_version = 2;
PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE revision (
  id INTEGER PRIMARY KEY,
  kernel TEXT NOT NULL,
  hash TEXT NOT NULL,
  signature TEXT NOT NULL,
  stored_at INTEGER,
  UNIQUE (kernel, hash));
INSERT INTO revision VALUES(1,'pick','aa8fd771e7daf98f9aa72a5203252779','{"arguments":[{"align":16,"name":"source","role":"input","shape":["pages","cols"],"shared":true,"strides":["source_row"],"type":"f32"},{"align":16,"name":"picks","points_into":{"pages":"pages","unit":1},"role":"input","shape":["rows"],"steers":true,"type":"i32"},{"default":2,"name":"scale","role":"scalar","type":"f32"},{"align":16,"name":"out","role":"output","shape":["rows","cols"],"type":"f32"},{"align":16,"name":"visits","role":"inout","shape":["rows"],"type":"i32"},{"align":16,"name":"bias","optional":true,"role":"input","shape":["cols"],"type":"f32"}],"checksum":"dae72bdbcf53bf015799a88afee36bdd","dimensions":[{"kind":"bucket","max":2147483647,"min":0,"name":"rows"},{"default":8,"kind":"fixed","max":4096,"min":1,"name":"cols"},{"default":64,"kind":"free","max":2147483647,"min":1,"name":"pages"},{"kind":"choice","name":"bug","values":["none","nothing","partial","after","before","workspace","input","nan","faults","traps","forever","edge","outside","hostile","stride","leftovers","bits","syntax","params"]},{"kind":"choice","name":"bias","values":[false,true]}],"name":"pick"}',1798191732702);
CREATE TABLE shape_key (
  id INTEGER PRIMARY KEY,
  revision_id INTEGER NOT NULL REFERENCES revision ON DELETE CASCADE,
  key TEXT NOT NULL,
  family TEXT NOT NULL,
  UNIQUE (revision_id, key));
INSERT INTO shape_key VALUES(1,1,'rows=5..8,cols=8,bias=true','cols=8,bias=true');
CREATE TABLE device (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  sm_count INTEGER NOT NULL,
  arch TEXT NOT NULL,
  UNIQUE (name, sm_count));
INSERT INTO device VALUES(1,'Stand-in GPU',4,'sm_90a');
CREATE TABLE cubin (
  id INTEGER PRIMARY KEY,
  hash TEXT NOT NULL UNIQUE,
  arch TEXT NOT NULL,
  checksum TEXT NOT NULL,
  resources TEXT NOT NULL,
  plan TEXT NOT NULL,
  code BLOB NOT NULL);
INSERT INTO cubin VALUES(7,'4ad48a8f2b55c41a08ddf1e533fe00e4','sm_90a','a2d53a4b83040c0d1fb427583a6ad4df','{"make_picks":{"registers":12,"spill_bytes":0,"static_smem_bytes":0},"pick_finish":{"registers":15,"spill_bytes":0,"static_smem_bytes":0},"pick_gather":{"registers":16,"spill_bytes":0,"static_smem_bytes":0},"pick_reference":{"registers":26,"spill_bytes":0,"static_smem_bytes":0}}','{"launches":[{"block":[128,1,1],"cluster":[1,1,1],"dependent":false,"function":"pick_gather","grid":[["+",["cdiv",["*","rows",8],128],0],1,1],"params":[{"argument":"source"},{"i64":"source_row"},{"argument":"picks"},{"i32":"pages"},{"region":0},{"i32":"rows"},{"i32":8},{"i32":0}],"smem_bytes":0},{"block":[128,1,1],"cluster":[1,1,1],"dependent":false,"function":"pick_finish","grid":[["+",["cdiv",["*","rows",8],128],0],1,1],"params":[{"region":0},{"argument":"scale"},{"argument":"bias"},{"argument":"out"},{"argument":"visits"},{"i32":"rows"},{"i32":8},{"i32":0}],"smem_bytes":0}],"workspace":[["*",["*",4,"rows"],8]]}',X'7f454c46020101410800000000000000');
INSERT INTO cubin VALUES(11,'9c5915e99d2e614e3265d32615d4d94a','sm_80','56c86f6ca2c27f523e39a07e40846411','{"make_picks":{"registers":12,"spill_bytes":0,"static_smem_bytes":0},"pick_finish":{"registers":16,"spill_bytes":0,"static_smem_bytes":0},"pick_gather":{"registers":15,"spill_bytes":0,"static_smem_bytes":0},"pick_reference":{"registers":28,"spill_bytes":0,"static_smem_bytes":0}}','{"launches":[{"block":[64,1,1],"cluster":[1,1,1],"dependent":false,"function":"pick_gather","grid":[["+",["cdiv",["*","rows",8],64],0],1,1],"params":[{"argument":"source"},{"i64":"source_row"},{"argument":"picks"},{"i32":"pages"},{"region":0},{"i32":"rows"},{"i32":8},{"i32":0}],"smem_bytes":0},{"block":[64,1,1],"cluster":[1,1,1],"dependent":false,"function":"pick_finish","grid":[["+",["cdiv",["*","rows",8],64],0],1,1],"params":[{"region":0},{"argument":"scale"},{"argument":"bias"},{"argument":"out"},{"argument":"visits"},{"i32":"rows"},{"i32":8},{"i32":0}],"smem_bytes":0}],"workspace":[["*",["*",4,"rows"],8]]}',X'7f454c46020101410800000000000000');
CREATE TABLE build (
  key_id INTEGER NOT NULL REFERENCES shape_key ON DELETE CASCADE,
  arch TEXT NOT NULL,
  variant TEXT NOT NULL,
  cubin_id INTEGER NOT NULL REFERENCES cubin,
  recorded_at INTEGER NOT NULL, code_hash TEXT NOT NULL DEFAULT '', seal TEXT NOT NULL DEFAULT '',
  PRIMARY KEY (key_id, arch)) WITHOUT ROWID;
INSERT INTO build VALUES(1,'sm_80','{"slack":0,"threads":64}',11,1798191733096,'5e56798b0bf1449cdb3ad3d19987e76b','7b005babf1d38f124175943615c26bbc');
CREATE TABLE run (
  id INTEGER PRIMARY KEY,
  uid TEXT NOT NULL UNIQUE,
  key_id INTEGER NOT NULL REFERENCES shape_key ON DELETE CASCADE,
  device_id INTEGER NOT NULL REFERENCES device,
  profile TEXT NOT NULL,
  timing TEXT NOT NULL,
  shape TEXT NOT NULL,
  inputs TEXT NOT NULL,
  purpose TEXT NOT NULL,
  settings TEXT NOT NULL,
  bytes REAL NOT NULL,
  flops REAL NOT NULL,
  launch_ns REAL,
  floor_ns REAL,
  started_at INTEGER NOT NULL,
  finished_at INTEGER);
INSERT INTO run VALUES(1,'cde04ceb01e45b1dc256dd2b39ca12c6',1,1,'default','cold','rows=7,cols=8,pages=64,bias=true','spread','tune','{"budget_s":50.0,"release":"0.1.0","seed":0,"strategy":"auto","trials":400}',2388.0,0.0,NULL,NULL,1798191731017,1798191732701);
CREATE TABLE trial (
  run_id INTEGER NOT NULL REFERENCES run ON DELETE CASCADE,
  number INTEGER NOT NULL,
  stage TEXT NOT NULL,
  variant TEXT NOT NULL,
  cubin_hash TEXT,
  outcome TEXT NOT NULL,
  median_ns REAL,
  spread_ns REAL,
  message TEXT,
  recorded_at INTEGER NOT NULL,
  PRIMARY KEY (run_id, number),
  CHECK ((outcome = 'ok') = (median_ns IS NOT NULL))) WITHOUT ROWID;
INSERT INTO trial VALUES(1,2,'search','{"slack":0,"threads":32}','7aadde22b96616927e85a04eb36b1279','wrong',NULL,NULL,'it changed the input "source"',1798191731584);
INSERT INTO trial VALUES(1,5,'search','{"slack":0,"threads":128}','4ad48a8f2b55c41a08ddf1e533fe00e4','ok',2002.0000636577606201,0.0,NULL,1798191731985);
INSERT INTO trial VALUES(1,9,'final','{"slack":0,"threads":128}','4ad48a8f2b55c41a08ddf1e533fe00e4','ok',2002.0000636577606201,0.0,NULL,1798191732689);
CREATE TABLE winner (
  key_id INTEGER NOT NULL REFERENCES shape_key ON DELETE CASCADE,
  device_id INTEGER NOT NULL REFERENCES device,
  profile TEXT NOT NULL,
  variant TEXT NOT NULL,
  cubin_id INTEGER NOT NULL REFERENCES cubin,
  run_id INTEGER NOT NULL REFERENCES run,
  median_ns REAL NOT NULL,
  spread_ns REAL NOT NULL,
  recorded_at INTEGER NOT NULL, code_hash TEXT NOT NULL DEFAULT '', checks TEXT NOT NULL DEFAULT '', unchecked INTEGER NOT NULL DEFAULT 0, seal TEXT NOT NULL DEFAULT '',
  PRIMARY KEY (key_id, device_id, profile)) WITHOUT ROWID;
INSERT INTO winner VALUES(1,1,'default','{"slack":0,"threads":128}',7,1,2002.0000636577606201,0.0,1798191732701,'285c7253340b40b56be406e70ae73bd7','',0,'ab74af8829c343c1b064dc52c2976337');
CREATE TABLE refutation (
  key_id INTEGER NOT NULL REFERENCES shape_key ON DELETE CASCADE,
  device_id INTEGER NOT NULL REFERENCES device,
  variant TEXT NOT NULL,
  code_hash TEXT NOT NULL,
  checks TEXT NOT NULL,
  stage TEXT NOT NULL,
  outcome TEXT NOT NULL,
  message TEXT NOT NULL,
  recorded_at INTEGER NOT NULL,
  cleared_at INTEGER NOT NULL,
  PRIMARY KEY (key_id, device_id, variant, code_hash));
INSERT INTO refutation VALUES(1,1,'{"slack":0,"threads":32}','','','search','wrong','it changed the input "source"',1798191731584,0);
CREATE TABLE mark (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE INDEX shape_key_by_family ON shape_key (revision_id, family);
CREATE INDEX build_by_cubin ON build (cubin_id);
CREATE INDEX run_by_key ON run (key_id, device_id, profile);
CREATE INDEX winner_by_cubin ON winner (cubin_id);
CREATE INDEX winner_by_run ON winner (run_id);
CREATE INDEX refutation_by_code ON refutation (code_hash);
CREATE INDEX refutation_by_variant ON refutation (variant);
COMMIT;
