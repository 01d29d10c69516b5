#include "tuner/report/plots.h"

#include <math.h>
#include <string.h>

enum {
    WIDTH = 400,
    HEIGHT = 220,
    LEFT = 46,
    RIGHT = WIDTH - 14,
    TOP = 12,
    BOTTOM = HEIGHT - 38,
    MOST_LABELS = 12
};

#define SLOWEST_SHOWN 3.0 /* times the best: one hopeless variant must not flatten the rest */

/* Time runs up from 0 to top_ns. Whatever is slower is drawn on the top edge. */
typedef struct frame {
    FILE *file;
    double top_ns;
} frame;

static double y_of(const frame *f, double ns)
{
    return BOTTOM - (BOTTOM - TOP) * fmin(ns / f->top_ns, 1);
}

/* 1, 2 or 5 times a power of ten, that divides `range` into at most five parts. */
static double round_step(double range)
{
    double power = pow(10, floor(log10(range / 5)));
    return power * (range <= 5 * power ? 1 : range <= 10 * power ? 2 : range <= 25 * power ? 5 : 10);
}

static frame open_frame(FILE *file, const json_t *subject, const char *x_name, double best_ns, double worst_ns)
{
    double floor_ns = kw_json_number(subject, "floor_ns");
    double range = fmin(fmax(fmax(1.05 * fmin(worst_ns, SLOWEST_SHOWN * best_ns), floor_ns), 1), 1e18);
    double step = round_step(range);
    frame f = {file, step * ceil(range / step)};

    fprintf(file, "<svg viewBox=\"0 0 %d %d\" role=\"img\">", WIDTH, HEIGHT);
    for (int i = 0; i * step < f.top_ns + step / 2; i++)
        fprintf(file, "<path class=\"grid\" d=\"M%d %.1fH%d\"/><text class=\"y\" x=\"%d\" y=\"%.1f\">%g</text>", LEFT,
                y_of(&f, i * step), RIGHT, LEFT - 6, y_of(&f, i * step) + 4, i * step / 1e3);
    if (floor_ns > 0)
        fprintf(file, "<path class=\"floor\" d=\"M%d %.1fH%d\"/><text class=\"y\" x=\"%d\" y=\"%.1f\">floor</text>",
                LEFT, y_of(&f, floor_ns), RIGHT, RIGHT, y_of(&f, floor_ns) + 13);
    fprintf(file, "<text transform=\"translate(11 %d) rotate(-90)\">µs</text><text x=\"%d\" y=\"%d\">",
            (TOP + BOTTOM) / 2, (LEFT + RIGHT) / 2, HEIGHT - 4);
    kw_html(file, "%</text>", x_name);
    return f;
}

typedef struct span {
    double best_ns, worst_ns;
} span;

static span span_of(const json_t *effects)
{
    span s = {INFINITY, 0};
    const json_t *effect;
    size_t i;

    json_array_foreach (effects, i, effect)
        s = (span){fmin(s.best_ns, kw_json_number(effect, "best_ns")),
                   fmax(s.worst_ns, kw_json_number(effect, "best_ns"))};
    return s;
}

static bool is_winners(const json_t *subject, const char *name, const json_t *effect)
{
    return json_equal(json_object_get(json_object_get(subject, "variant"), name), json_object_get(effect, "value"));
}

static const char *choose_axis(const kw_digest *digest)
{
    const char *name, *chosen = NULL;
    double most = 0;
    json_t *effects;

    json_object_foreach (digest->effects, name, effects) {
        if (json_array_size(effects) < 2 || !json_is_number(json_object_get(json_array_get(effects, 0), "value")))
            continue;
        span s = span_of(effects);
        double weight = strcasestr(name, "split") ? INFINITY : s.worst_ns / s.best_ns;
        if (weight > most) {
            most = weight;
            chosen = name;
        }
    }
    return chosen;
}

/* Values are evenly spaced, as the search steps through them. */
static double x_of_value(size_t position, size_t count)
{
    return LEFT + (RIGHT - LEFT) * ((double)position + 0.5) / (double)count;
}

void kw_plot_splits(FILE *file, const json_t *subject, const kw_digest *digest)
{
    const char *name = choose_axis(digest);
    const json_t *effects = name ? json_object_get(digest->effects, name) : NULL, *effect;
    size_t count = json_array_size(effects), i;

    if (!name)
        return;
    kw_html(file, "<figure class=\"splits\"><figcaption>Best time against %</figcaption>", name);
    span s = span_of(effects);
    frame f = open_frame(file, subject, name, s.best_ns, s.worst_ns);
    fputs("<polyline points=\"", file);
    json_array_foreach (effects, i, effect)
        fprintf(file, "%.1f,%.1f ", x_of_value(i, count), y_of(&f, kw_json_number(effect, "best_ns")));
    fputs("\"/>", file);
    json_array_foreach (effects, i, effect) {
        double ns = kw_json_number(effect, "best_ns"), value = kw_json_number(effect, "value");
        const char *kind = is_winners(subject, name, effect) ? "won" : ns > f.top_ns ? "over" : "best";
        fprintf(file, "<circle class=\"%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"4\"><title>%g: %.2f µs</title></circle>", kind,
                x_of_value(i, count), y_of(&f, ns), value, ns / 1e3);
        if (i % ((count + MOST_LABELS - 1) / MOST_LABELS) == 0)
            fprintf(file, "<text x=\"%.1f\" y=\"%d\">%g</text>", x_of_value(i, count), BOTTOM + 16, value);
    }
    fputs("</svg></figure>\n", file);
}

static double x_of_trial(const kw_digest *digest, double number)
{
    return LEFT + (RIGHT - LEFT) * number / digest->searched;
}

void kw_plot_progress(FILE *file, const json_t *subject, const kw_digest *digest)
{
    const json_t *best = json_array_get(digest->records, json_array_size(digest->records) - 1), *record;
    double worst_ns = 0;
    size_t i;

    if (!best || digest->searched < 2)
        return;
    for (int d = 0; d < digest->dot_count; d++)
        worst_ns = fmax(worst_ns, digest->dots[d].ns);
    fprintf(file, "<figure class=\"progress\"><figcaption>The search: fastest at trial %lld of %d</figcaption>",
            kw_json_integer(best, "number"), digest->searched);
    frame f =
        open_frame(file, subject, "trial", kw_json_number(best, "ns"), fmax(worst_ns, kw_json_number(best, "ns")));
    for (int n = 0, step = (int)ceil(round_step(digest->searched)); n <= digest->searched; n += step)
        fprintf(file, "<text x=\"%.1f\" y=\"%d\">%d</text>", x_of_trial(digest, n), BOTTOM + 16, n);
    for (const kw_dot *dot = digest->dots; dot < digest->dots + digest->dot_count; dot++) {
        const char *kind = dot->ns <= 0 ? " class=\"failed\"" : dot->ns > f.top_ns ? " class=\"over\"" : "";
        fprintf(file, "<circle%s cx=\"%.0f\" cy=\"%.0f\" r=\"2.5\"/>", kind, x_of_trial(digest, dot->number),
                y_of(&f, dot->ns > 0 ? dot->ns : INFINITY));
    }
    fputs("<path class=\"record\" d=\"", file);
    json_array_foreach (digest->records, i, record)
        fprintf(file, i ? "H%.1fV%.1f" : "M%.1f %.1f", x_of_trial(digest, kw_json_number(record, "number")),
                y_of(&f, kw_json_number(record, "ns")));
    fprintf(file, "H%d\"/></svg></figure>\n", RIGHT);
}

static void write_effect(FILE *file, const json_t *effect, double best_ns, bool won)
{
    double ns = kw_json_number(effect, "best_ns"), loss = 100 * (ns / best_ns - 1);
    int heat = (loss >= 2) + (loss >= 10) + (loss >= 30) + (loss >= 100);

    fprintf(file, "<span class=\"h%d%s\" title=\"%.2f µs, the best of %lld\"><b>", heat, won ? " won" : "", ns / 1e3,
            kw_json_integer(effect, "trials"));
    kw_html_value(file, json_object_get(effect, "value"));
    fprintf(file, "</b> +%.0f%%</span>", loss);
}

void kw_plot_effects(FILE *file, const json_t *subject, const kw_digest *digest)
{
    const json_t *effect;
    bool any = false;
    const char *name;
    json_t *effects;
    size_t i;

    json_object_foreach (digest->effects, name, effects) {
        const json_t *only = kw_digest_condition(digest, name);
        if (json_array_size(effects) < 2)
            continue;
        if (!any)
            fputs("<figure class=\"effects\"><figcaption>Each parameter: what the best variant with a value loses"
                  "</figcaption><table>",
                  file);
        any = true;
        kw_html(file, "<tr><th>%", name);
        if (only) {
            kw_html(file, " <small>%=", kw_json_string(only, "name"));
            kw_html_value(file, json_object_get(only, "value"));
            fputs("</small>", file);
        }
        fputs("</th><td>", file);
        double best_ns = span_of(effects).best_ns;
        json_array_foreach (effects, i, effect)
            write_effect(file, effect, best_ns, is_winners(subject, name, effect));
        fputs("</td></tr>", file);
    }
    if (any)
        fputs("</table></figure>\n", file);
}
