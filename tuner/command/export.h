/* What the two forms of `autotune export` share. */
#ifndef KW_COMMAND_EXPORT_H
#define KW_COMMAND_EXPORT_H

#include "tuner/command/source.h"

kw_status kw_export_database(const kw_source_db *source, json_t **result, kw_error *err);
kw_status kw_export_refuse_empty(const kw_source_db *source, const char *what, kw_error *err);

#endif
