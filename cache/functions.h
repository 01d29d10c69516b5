/* The SQL functions that every connection has. The schema uses none, so any SQLite client can read the file. */
#ifndef KW_CACHE_FUNCTIONS_H
#define KW_CACHE_FUNCTIONS_H

#include "cache/sql.h"

/*
 * seal(...)                                        a checksum of any values, as text
 * code_hash(arch, plan, code)                      as in core/machine_code.h
 * cubin_is_whole(hash, arch, plan, code, checksum)
 * signature_is_whole(kernel, hash, signature)
 * key_is_in_series(key, series)
 * COLLATE by_number                                puts tokens=9..16 before tokens=17..32
 */
kw_status kw_functions_define(sqlite3 *db, kw_error *err);

/* What the `seal` of the row `t` must be. It ties a key to its cubin, and belongs to format 2. */
#define KW_SQL_SEAL(t, columns, tables, condition)                                                                     \
    "(SELECT seal(sr.kernel, sr.hash, sk.key, sk.family, sc.hash, " t ".variant, " t ".code_hash, " columns ") "       \
    "FROM shape_key sk, revision sr, cubin sc" tables " WHERE sk.id = " t ".key_id AND sr.id = sk.revision_id "        \
    "AND sc.id = " t ".cubin_id" condition ")"
#define KW_SQL_BUILD_SEAL(t) KW_SQL_SEAL(t, t ".arch", "", "")
#define KW_SQL_WINNER_SEAL(t)                                                                                          \
    KW_SQL_SEAL(t, "sd.name, sd.sm_count, " t ".profile, " t ".checks, " t ".unchecked", ", device sd",                \
                " AND sd.id = " t ".device_id")

#define KW_SQL_CUBIN_IS_WHOLE(t) "cubin_is_whole(" t ".hash, " t ".arch, " t ".plan, " t ".code, " t ".checksum)"
#define KW_SQL_SIGNATURE_IS_WHOLE(t) "signature_is_whole(" t ".kernel, " t ".hash, " t ".signature)"

#endif
