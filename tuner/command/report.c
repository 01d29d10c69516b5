/* autotune report */
#include "tuner/report/report.h"
#include "tuner/command/output.h"
#include "tuner/command/source.h"

static kw_status report(const kw_source_db *s, json_t **result, kw_error *err)
{
    kw_output output;
    json_t *keys;

    KW_TRY(kw_source_db_keys(s, &keys, err));
    kw_status status = kw_output_open(s->path, s->session.store, false, &output, err);
    if (status == KW_OK)
        status = kw_report_write(s->session.store, s->kernel, keys, output.file, result, err);
    json_decref(keys);
    KW_TRY(kw_output_close(&output, status, err));
    json_object_set_new(*result, "file", kw_json_text(s->path));
    kw_console_print("wrote %s: %lld winners and %lld trials, of which %lld failed\n", s->path,
                     kw_json_integer(*result, "winners"), kw_json_integer(*result, "trials"),
                     kw_json_integer(*result, "failed"));
    return KW_OK;
}

kw_status kw_command_report(const kw_request *request, json_t **result, kw_error *err)
{
    return kw_source_db_read(request, report, result, err);
}
