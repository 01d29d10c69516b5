/* Three passes over the subjects: their totals, the table of winners, and each one's plots and failures. */
#include "tuner/report/report.h"

#include "generator/embedded.h"
#include "tuner/report/plots.h"

#include <math.h>
#include <string.h>

enum {
    MOST_PLOTTED = 300, /* a browser takes seconds over more */
    MOST_FAILURES = 8,  /* kinds, for each subject */
    MOST_MESSAGE_BYTES = 2000
};

typedef struct page {
    kw_store *store;
    const char *kernel;
    const json_t *keys;
    FILE *file;
    kw_status (*write)(struct page *p, const kw_subject *subject, kw_error *err);
    int position; /* of the subject, from 1 */
    long long subjects, key_count, winners, trials, failed;
    kw_text group; /* what the subjects under the latest heading share */
} page;

static kw_status visit(void *user, const kw_subject *subject, kw_error *err)
{
    page *p = user;

    if (p->keys && !json_object_get(p->keys, subject->key))
        return KW_OK;
    p->position++;
    return p->write(p, subject, err);
}

static kw_status pass(page *p, kw_status (*write)(page *, const kw_subject *, kw_error *), kw_error *err)
{
    p->write = write;
    p->position = 0;
    return kw_history_each_subject(p->store, p->kernel, visit, p, err);
}

static kw_status add_up(page *p, const kw_subject *subject, kw_error *err)
{
    (void)err;
    p->subjects++;
    p->key_count += !subject->is_carried;
    p->winners += subject->median_ns > 0 && !subject->is_carried;
    p->trials += subject->trials;
    p->failed += subject->failed;
    return KW_OK;
}

static bool has_section(const page *p, const kw_subject *subject)
{
    return p->position <= MOST_PLOTTED || subject->failed > 0;
}

static void write_origin(FILE *file, const kw_subject *subject)
{
    char revision[9];

    snprintf(revision, sizeof revision, "%s", subject->revision);
    kw_html(file, "%, profile %, revision %%", subject->device, subject->profile, revision,
            subject->is_latest ? "" : " (an older one)");
}

static void write_group(page *p, const kw_subject *subject)
{
    kw_text group = {0};

    kw_text_printf(&group, "%s\n%s\n%s\n%d\n%s", subject->kernel, subject->revision, subject->device, subject->sm_count,
                   subject->profile);
    bool is_same = strcmp(kw_text_string(&group), kw_text_string(&p->group)) == 0;
    kw_text_free(&p->group);
    p->group = group;
    if (is_same)
        return;
    kw_html(p->file, "<tr class=\"group\"><th colspan=\"8\">% <small>", subject->kernel);
    write_origin(p->file, subject);
    fprintf(p->file, ", %d multiprocessors</small></th></tr>\n", subject->sm_count);
}

static void write_times(FILE *file, const kw_subject *subject)
{
    double ns = subject->median_ns, floor_ns = subject->floor_ns;

    if (ns <= 0) {
        fputs("<td class=\"bad\" colspan=\"4\">no winner</td>", file);
        return;
    }
    fprintf(file, "<td><b>%.2f</b>%s</td><td>%.0f</td>", ns / 1e3, strcmp(subject->timing, "warm") == 0 ? " warm" : "",
            subject->bytes / ns);
    if (floor_ns > 0)
        fprintf(file, "<td>%.2f</td><td>%.2f× <i class=\"bar\"><i style=\"width:%.0f%%\"></i></i></td>", floor_ns / 1e3,
                ns / floor_ns, fmin(100, 100 * floor_ns / ns));
    else
        fputs("<td>–</td><td>–</td>", file);
}

static kw_status write_row(page *p, const kw_subject *subject, kw_error *err)
{
    long long failed = subject->failed;

    (void)err;
    write_group(p, subject);
    fputs("<tr><td class=\"key\"><a", p->file);
    if (has_section(p, subject))
        fprintf(p->file, " href=\"#k%d\"", p->position);
    kw_html(p->file, ">%</a></td>", subject->key);
    write_times(p->file, subject);
    fprintf(p->file, "<td>%lld</td><td%s>%lld</td><td class=\"variant\">", subject->trials,
            failed ? " class=\"bad\"" : "", failed);
    kw_html_value(p->file, subject->variant);
    fputs("</td></tr>\n", p->file);
    return KW_OK;
}

typedef struct failures {
    FILE *file;
    long long unlisted;
} failures;

static void write_failure(void *user, const kw_failure *failure)
{
    const char *message = failure->message;
    size_t size = strnlen(message, MOST_MESSAGE_BYTES);
    char shown[MOST_MESSAGE_BYTES + 1];
    failures *f = user;

    while (size > 0 && (message[size] & 0xC0) == 0x80) /* cut between characters */
        size--;
    snprintf(shown, sizeof shown, "%.*s", (int)size, message);
    f->unlisted -= failure->count;
    fprintf(f->file, "<tr><td>%lld</td>", failure->count);
    kw_html(f->file, "<td class=\"bad\">%</td><td><pre>%%</pre></td><td class=\"variant\">", failure->outcome, shown,
            message[size] ? "…" : "");
    kw_html_value(f->file, failure->variant);
    fputs("</td></tr>\n", f->file);
}

static kw_status write_failures(page *p, const kw_subject *subject, kw_error *err)
{
    failures f = {p->file, subject->failed};

    if (f.unlisted == 0)
        return KW_OK;
    fputs("<table class=\"failures\"><tr><th>failed</th><th>outcome</th><th>reason</th><th>for example</th></tr>\n",
          p->file);
    KW_TRY(kw_history_each_failure(p->store, subject, MOST_FAILURES, write_failure, &f, err));
    if (f.unlisted > 0)
        fprintf(p->file, "<tr><td>%lld</td><td colspan=\"3\">for other reasons</td></tr>\n", f.unlisted);
    fputs("</table>\n", p->file);
    return KW_OK;
}

static kw_status write_plots(page *p, const kw_subject *subject, kw_error *err)
{
    kw_digest digest;

    kw_status status = kw_digest_read(p->store, subject, &digest, err);
    if (status == KW_OK) {
        fputs("<div class=\"plots\">", p->file);
        kw_plot_splits(p->file, subject, &digest);
        kw_plot_progress(p->file, subject, &digest);
        kw_plot_effects(p->file, subject, &digest);
        fputs("</div>\n", p->file);
    }
    kw_digest_free(&digest);
    return status;
}

static kw_status write_section(page *p, const kw_subject *subject, kw_error *err)
{
    if (!has_section(p, subject))
        return KW_OK;
    fprintf(p->file, "<section id=\"k%d\">", p->position);
    kw_html(p->file, "<h3>% <code>%</code></h3><p>", subject->kernel, subject->key);
    if (subject->median_ns > 0)
        fprintf(p->file, "<b>%.2f µs</b> (spread %.2f). ", subject->median_ns / 1e3, subject->spread_ns / 1e3);
    kw_html(p->file, "Timed % at <code>%</code> on ", subject->timing, subject->shape);
    write_origin(p->file, subject);
    fputs(".</p>\n", p->file);
    if (p->position <= MOST_PLOTTED)
        KW_TRY(write_plots(p, subject, err));
    KW_TRY(write_failures(p, subject, err));
    fputs("</section>\n", p->file);
    return KW_OK;
}

static void write_head(const page *p)
{
    fprintf(p->file,
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<title>Kernwright report</title><style>\n%s</style></head><body>\n",
            kw_embedded_find("tuner/report/", "page", ".css")->text);
    kw_html(p->file, "<h1>Kernwright report <small>%</small></h1>\n", strrchr(p->store->path, '/') + 1);
    fprintf(p->file, "<p>Winners: <b>%lld</b> of %lld keys. Trials: <b>%lld</b>, of which %lld failed.</p>\n",
            p->winners, p->key_count, p->trials, p->failed);
}

static kw_status write_body(page *p, kw_error *err)
{
    fputs("<h2>Winners</h2>\n<p>The floor is the time of a kernel that only reads the same bytes.</p>\n"
          "<table class=\"winners\"><tr><th class=\"key\">key</th><th>µs</th><th>GB/s</th><th>floor</th>"
          "<th>over the floor</th><th>trials</th><th>failed</th><th class=\"variant\">variant</th></tr>\n",
          p->file);
    KW_TRY(pass(p, write_row, err));
    fputs("</table>\n<h2>Each key</h2>\n<p>The winner's values are marked in green. On a plot's top edge, a hollow dot "
          "is slower than the scale, and a red one failed. A value that the search seldom tried can look worse than it "
          "is; <code>autotune sweep</code> settles it.</p>\n",
          p->file);
    if (p->subjects > MOST_PLOTTED)
        fprintf(p->file,
                "<p>Only the first %d keys have plots. For others, give the report a kernel and <code>--shape</code>."
                "</p>\n",
                MOST_PLOTTED);
    return pass(p, write_section, err);
}

kw_status kw_report_write(kw_store *store, const char *kernel, const json_t *keys, FILE *file, json_t **counts,
                          kw_error *err)
{
    page p = {.store = store, .kernel = kernel, .keys = keys, .file = file};

    *counts = NULL;
    KW_TRY(kw_sql_script(store->db, "BEGIN", err)); /* so that the passes see the same subjects */
    kw_status status = pass(&p, add_up, err);
    write_head(&p);
    if (status == KW_OK && p.subjects > 0)
        status = write_body(&p, err);
    fputs(p.subjects > 0 ? "</body></html>\n" : "<p>Nothing here has been timed yet.</p></body></html>\n", file);
    kw_text_free(&p.group);
    KW_TRY(kw_sql_end(store->db, status, err));
    *counts = json_pack("{s:I, s:I, s:I, s:I, s:I}", "keys", p.key_count, "winners", p.winners, "trials", p.trials,
                        "failed", p.failed, "plotted", p.subjects < MOST_PLOTTED ? p.subjects : MOST_PLOTTED);
    return *counts ? KW_OK : kw_fail_memory(err);
}
