#include "cache/schema.h"

#include "cache/functions.h"

#include <stdio.h>
#include <string.h>

/* Every table has a natural identity beside its row id, so that two databases can be merged in any order. */
static const char version_1[] = "CREATE TABLE revision (\n"
                                "  id INTEGER PRIMARY KEY,\n"
                                "  kernel TEXT NOT NULL,\n"
                                "  hash TEXT NOT NULL,\n"
                                "  signature TEXT NOT NULL,\n"
                                "  stored_at INTEGER,\n"
                                "  UNIQUE (kernel, hash));\n"

                                "CREATE TABLE shape_key (\n"
                                "  id INTEGER PRIMARY KEY,\n"
                                "  revision_id INTEGER NOT NULL REFERENCES revision ON DELETE CASCADE,\n"
                                "  key TEXT NOT NULL,\n"
                                "  family TEXT NOT NULL,\n"
                                "  UNIQUE (revision_id, key));\n"
                                "CREATE INDEX shape_key_by_family ON shape_key (revision_id, family);\n"

                                "CREATE TABLE device (\n"
                                "  id INTEGER PRIMARY KEY,\n"
                                "  name TEXT NOT NULL,\n"
                                "  sm_count INTEGER NOT NULL,\n"
                                "  arch TEXT NOT NULL,\n"
                                "  UNIQUE (name, sm_count));\n"

                                "CREATE TABLE cubin (\n"
                                "  id INTEGER PRIMARY KEY,\n"
                                "  hash TEXT NOT NULL UNIQUE,\n"
                                "  arch TEXT NOT NULL,\n"
                                "  checksum TEXT NOT NULL,\n"
                                "  resources TEXT NOT NULL,\n"
                                "  plan TEXT NOT NULL,\n"
                                "  code BLOB NOT NULL);\n"

                                "CREATE TABLE build (\n"
                                "  key_id INTEGER NOT NULL REFERENCES shape_key ON DELETE CASCADE,\n"
                                "  arch TEXT NOT NULL,\n"
                                "  variant TEXT NOT NULL,\n"
                                "  cubin_id INTEGER NOT NULL REFERENCES cubin,\n"
                                "  recorded_at INTEGER NOT NULL,\n"
                                "  PRIMARY KEY (key_id, arch)) WITHOUT ROWID;\n"
                                "CREATE INDEX build_by_cubin ON build (cubin_id);\n"

                                "CREATE TABLE run (\n"
                                "  id INTEGER PRIMARY KEY,\n"
                                "  uid TEXT NOT NULL UNIQUE,\n"
                                "  key_id INTEGER NOT NULL REFERENCES shape_key ON DELETE CASCADE,\n"
                                "  device_id INTEGER NOT NULL REFERENCES device,\n"
                                "  profile TEXT NOT NULL,\n"
                                "  timing TEXT NOT NULL,\n"
                                "  shape TEXT NOT NULL,\n"
                                "  inputs TEXT NOT NULL,\n"
                                "  purpose TEXT NOT NULL,\n"
                                "  settings TEXT NOT NULL,\n"
                                "  bytes REAL NOT NULL,\n"
                                "  flops REAL NOT NULL,\n"
                                "  launch_ns REAL,\n"
                                "  floor_ns REAL,\n"
                                "  started_at INTEGER NOT NULL,\n"
                                "  finished_at INTEGER);\n"
                                "CREATE INDEX run_by_key ON run (key_id, device_id, profile);\n"

                                "CREATE TABLE trial (\n"
                                "  run_id INTEGER NOT NULL REFERENCES run ON DELETE CASCADE,\n"
                                "  number INTEGER NOT NULL,\n"
                                "  stage TEXT NOT NULL,\n"
                                "  variant TEXT NOT NULL,\n"
                                "  cubin_hash TEXT,\n"
                                "  outcome TEXT NOT NULL,\n"
                                "  median_ns REAL,\n"
                                "  spread_ns REAL,\n"
                                "  message TEXT,\n"
                                "  recorded_at INTEGER NOT NULL,\n"
                                "  PRIMARY KEY (run_id, number),\n"
                                "  CHECK ((outcome = 'ok') = (median_ns IS NOT NULL))) WITHOUT ROWID;\n"

                                "CREATE TABLE winner (\n"
                                "  key_id INTEGER NOT NULL REFERENCES shape_key ON DELETE CASCADE,\n"
                                "  device_id INTEGER NOT NULL REFERENCES device,\n"
                                "  profile TEXT NOT NULL,\n"
                                "  variant TEXT NOT NULL,\n"
                                "  cubin_id INTEGER NOT NULL REFERENCES cubin,\n"
                                "  run_id INTEGER NOT NULL REFERENCES run,\n"
                                "  median_ns REAL NOT NULL,\n"
                                "  spread_ns REAL NOT NULL,\n"
                                "  recorded_at INTEGER NOT NULL,\n"
                                "  PRIMARY KEY (key_id, device_id, profile)) WITHOUT ROWID;\n"
                                "CREATE INDEX winner_by_cubin ON winner (cubin_id);\n"
                                "CREATE INDEX winner_by_run ON winner (run_id);\n";

/* clang-format off */
static const char version_2[] =
    "ALTER TABLE build ADD COLUMN code_hash TEXT NOT NULL DEFAULT '';\n"
    "ALTER TABLE build ADD COLUMN seal TEXT NOT NULL DEFAULT '';\n"
    "ALTER TABLE winner ADD COLUMN code_hash TEXT NOT NULL DEFAULT '';\n"
    "ALTER TABLE winner ADD COLUMN checks TEXT NOT NULL DEFAULT '';\n"
    "ALTER TABLE winner ADD COLUMN unchecked INTEGER NOT NULL DEFAULT 0;\n"
    "ALTER TABLE winner ADD COLUMN seal TEXT NOT NULL DEFAULT '';\n"

    "CREATE TABLE refutation (\n"
    "  key_id INTEGER NOT NULL REFERENCES shape_key ON DELETE CASCADE,\n"
    "  device_id INTEGER NOT NULL REFERENCES device,\n"
    "  variant TEXT NOT NULL,\n"
    "  code_hash TEXT NOT NULL,\n"
    "  checks TEXT NOT NULL,\n"
    "  stage TEXT NOT NULL,\n"
    "  outcome TEXT NOT NULL,\n"
    "  message TEXT NOT NULL,\n"
    "  recorded_at INTEGER NOT NULL,\n"
    "  cleared_at INTEGER NOT NULL,\n"
    "  PRIMARY KEY (key_id, device_id, variant, code_hash));\n"
    "CREATE INDEX refutation_by_code ON refutation (code_hash);\n"
    "CREATE INDEX refutation_by_variant ON refutation (variant);\n"

    "CREATE TABLE mark (name TEXT PRIMARY KEY) WITHOUT ROWID;\n"

    "UPDATE build SET code_hash = "
    "  coalesce((SELECT code_hash(c.arch, c.plan, c.code) FROM cubin c WHERE c.id = cubin_id), '');\n"
    "UPDATE winner SET code_hash = "
    "  coalesce((SELECT code_hash(c.arch, c.plan, c.code) FROM cubin c WHERE c.id = cubin_id), '');\n"

    /* Format 1 has second copies of a row's links and of its key. A row that differs from them gets no seal. */
    "UPDATE build AS e SET seal = coalesce(" KW_SQL_BUILD_SEAL("e") ", '') WHERE EXISTS ("
    "  SELECT 1 FROM build i INDEXED BY build_by_cubin, shape_key k WHERE k.id = e.key_id "
    "  AND (i.cubin_id, i.key_id, i.arch) = (e.cubin_id, e.key_id, e.arch) AND key_is_in_series(k.key, k.family));\n"
    "UPDATE winner AS e SET seal = coalesce(" KW_SQL_WINNER_SEAL("e") ", '') WHERE EXISTS ("
    "  SELECT 1 FROM winner i INDEXED BY winner_by_cubin, shape_key k WHERE k.id = e.key_id "
    "  AND (i.cubin_id, i.key_id, i.device_id, i.profile) = (e.cubin_id, e.key_id, e.device_id, e.profile) "
    "  AND key_is_in_series(k.key, k.family));\n"

    "INSERT OR IGNORE INTO refutation SELECT u.key_id, u.device_id, t.variant, "
    "  coalesce((SELECT code_hash(c.arch, c.plan, c.code) FROM cubin c WHERE c.hash = t.cubin_hash), ''), "
    "  '', t.stage, t.outcome, coalesce(t.message, ''), t.recorded_at, 0 "
    "  FROM trial t CROSS JOIN run u ON u.id = t.run_id WHERE t.outcome IN ('wrong', 'crashed') "
    "  ORDER BY t.recorded_at DESC;\n"
    /* Code that went on to win that very key, or to win under another revision's checks, had its failure answered. */
    "UPDATE refutation AS f SET cleared_at = w.recorded_at FROM winner w, shape_key wk, shape_key fk "
    "  WHERE w.code_hash = f.code_hash AND w.device_id = f.device_id AND w.recorded_at > f.recorded_at "
    "  AND wk.id = w.key_id AND fk.id = f.key_id AND (wk.id = fk.id OR wk.revision_id <> fk.revision_id);\n";
/* clang-format on */

static const char *const steps[] = {version_1, version_2};
const kw_schema kw_current_schema = {steps, KW_COUNT(steps)};

static kw_status judge(const kw_schema *schema, sqlite3 *db, bool ours, int64_t version, kw_error *err)
{
    const char *path = sqlite3_db_filename(db, "main");

    if (!ours || version < 0)
        return kw_fail(err, KW_ERROR_DATABASE, "%s is not a Kernwright database, and was left alone; name another file",
                       path);
    if (version > schema->version)
        return kw_fail(
            err, KW_ERROR_DATABASE,
            "%s has format version %lld, newer than this release's %d, and was left alone; upgrade Kernwright", path,
            (long long)version, schema->version);
    return KW_OK;
}

static int32_t big_endian(const unsigned char *bytes)
{
    return (int32_t)((uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3]);
}

/*
 * Reads through SQLite's own handle: closing a second one would drop every lock that this process has on the file.
 * The file's size is no guide: SQLite reports one byte as none, and a rival's rollback can empty a new file at any
 * time.
 */
kw_status kw_schema_check_header(const kw_schema *schema, sqlite3 *db, kw_error *err)
{
    unsigned char header[100] = {0}, first;
    sqlite3_file *file = NULL;

    sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    if (!file || !file->pMethods)
        return KW_OK;
    if (file->pMethods->xRead(file, header, sizeof header, 0) != SQLITE_OK) {
        /* A short read is filled with zeros, so a second look tells an empty file from one that starts with a zero. */
        bool was_empty = header[0] == 0 && (file->pMethods->xRead(file, &first, 1, 0) != SQLITE_OK || first != 0);
        return judge(schema, db, was_empty, 0, err);
    }
    bool ours = memcmp(header, "SQLite format 3", 16) == 0 && big_endian(header + 68) == KW_APPLICATION_ID;
    return judge(schema, db, ours, big_endian(header + 60), err);
}

kw_status kw_schema_check(const kw_schema *schema, sqlite3 *db, int *version, kw_error *err)
{
    json_t *rows;

    KW_TRY(kw_sql_run(db,
                      "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) AS objects "
                      "FROM pragma_application_id, pragma_user_version",
                      json_array(), &rows, err));
    const json_t *row = json_array_get(rows, 0);
    json_int_t application = kw_json_integer(row, "application_id"), found = kw_json_integer(row, "user_version");
    bool empty = application == 0 && found == 0 && kw_json_integer(row, "objects") == 0;
    json_decref(rows);
    *version = (int)found;
    return judge(schema, db, empty || application == KW_APPLICATION_ID, found, err);
}

kw_status kw_schema_upgrade(const kw_schema *schema, sqlite3 *db, kw_error *err)
{
    char stamp[96];
    int version = 0;

    KW_TRY(kw_sql_begin(db, err));
    kw_status status = kw_schema_check(schema, db, &version, err); /* again: another process may have been first */
    for (; status == KW_OK && version < schema->version; version++) {
        snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d", KW_APPLICATION_ID,
                 version + 1);
        if ((status = kw_sql_script(db, schema->steps[version], err)) == KW_OK)
            status = kw_sql_script(db, stamp, err);
    }
    return kw_sql_end(db, status, err);
}
