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

static frame open_frame(FILE *file, const kw_subject *subject, const char *x_name, double best_ns, double worst_ns)
{
    double floor_ns = subject->floor_ns;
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

static span span_of(const kw_effects *effects)
{
    span s = {INFINITY, 0};

    for (int i = 0; i < effects->count; i++)
        s = (span){fmin(s.best_ns, effects->values[i].best_ns), fmax(s.worst_ns, effects->values[i].best_ns)};
    return s;
}

static bool is_winners(const kw_subject *subject, const kw_effects *effects, const kw_effect *effect)
{
    return json_equal(json_object_get(subject->variant, effects->name), effect->value);
}

static const kw_effects *choose_axis(const kw_digest *digest)
{
    const kw_effects *chosen = NULL;
    double most = 0;

    for (int i = 0; i < digest->parameter_count; i++) {
        const kw_effects *effects = &digest->parameters[i];
        if (effects->count < 2 || !json_is_number(effects->values[0].value))
            continue;
        span s = span_of(effects);
        double weight = strcasestr(effects->name, "split") ? INFINITY : s.worst_ns / s.best_ns;
        if (weight > most) {
            most = weight;
            chosen = effects;
        }
    }
    return chosen;
}

/* Values are evenly spaced, as the search steps through them. */
static double x_of_value(size_t position, size_t count)
{
    return LEFT + (RIGHT - LEFT) * ((double)position + 0.5) / (double)count;
}

void kw_plot_splits(FILE *file, const kw_subject *subject, const kw_digest *digest)
{
    const kw_effects *effects = choose_axis(digest);

    if (!effects)
        return;
    const char *name = effects->name;
    size_t count = (size_t)effects->count;
    kw_html(file, "<figure class=\"splits\"><figcaption>Best time against %</figcaption>", name);
    span s = span_of(effects);
    frame f = open_frame(file, subject, name, s.best_ns, s.worst_ns);
    fputs("<polyline points=\"", file);
    for (size_t i = 0; i < count; i++)
        fprintf(file, "%.1f,%.1f ", x_of_value(i, count), y_of(&f, effects->values[i].best_ns));
    fputs("\"/>", file);
    for (size_t i = 0; i < count; i++) {
        const kw_effect *effect = &effects->values[i];
        double ns = effect->best_ns, value = json_number_value(effect->value);
        const char *kind = is_winners(subject, effects, effect) ? "won" : ns > f.top_ns ? "over" : "best";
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

void kw_plot_progress(FILE *file, const kw_subject *subject, const kw_digest *digest)
{
    size_t record_count;
    const kw_dot *records = kw_digest_records(digest, &record_count);
    double worst_ns = 0;

    if (record_count == 0 || digest->searched < 2)
        return;
    const kw_dot *best = &records[record_count - 1];
    for (int d = 0; d < digest->dot_count; d++)
        worst_ns = fmax(worst_ns, digest->dots[d].ns);
    fprintf(file, "<figure class=\"progress\"><figcaption>The search: fastest at trial %d of %d</figcaption>",
            best->number, digest->searched);
    frame f = open_frame(file, subject, "trial", best->ns, fmax(worst_ns, best->ns));
    for (int n = 0, step = (int)ceil(round_step(digest->searched)); n <= digest->searched; n += step)
        fprintf(file, "<text x=\"%.1f\" y=\"%d\">%d</text>", x_of_trial(digest, n), BOTTOM + 16, n);
    for (const kw_dot *dot = digest->dots; dot < digest->dots + digest->dot_count; dot++) {
        const char *kind = dot->ns <= 0 ? " class=\"failed\"" : dot->ns > f.top_ns ? " class=\"over\"" : "";
        fprintf(file, "<circle%s cx=\"%.0f\" cy=\"%.0f\" r=\"2.5\"/>", kind, x_of_trial(digest, dot->number),
                y_of(&f, dot->ns > 0 ? dot->ns : INFINITY));
    }
    fputs("<path class=\"record\" d=\"", file);
    for (size_t i = 0; i < record_count; i++)
        fprintf(file, i ? "H%.1fV%.1f" : "M%.1f %.1f", x_of_trial(digest, records[i].number), y_of(&f, records[i].ns));
    fprintf(file, "H%d\"/></svg></figure>\n", RIGHT);
}

static void write_effect(FILE *file, const kw_effect *effect, double best_ns, bool won)
{
    double ns = effect->best_ns, loss = 100 * (ns / best_ns - 1);
    int heat = (loss >= 2) + (loss >= 10) + (loss >= 30) + (loss >= 100);

    fprintf(file, "<span class=\"h%d%s\" title=\"%.2f µs, the best of %d\"><b>", heat, won ? " won" : "", ns / 1e3,
            effect->trials);
    kw_html_value(file, effect->value);
    fprintf(file, "</b> +%.0f%%</span>", loss);
}

void kw_plot_effects(FILE *file, const kw_subject *subject, const kw_digest *digest)
{
    bool any = false;

    for (int i = 0; i < digest->parameter_count; i++) {
        const kw_effects *effects = &digest->parameters[i];
        const kw_parameter *declared = effects->declared;
        if (effects->count < 2)
            continue;
        if (!any)
            fputs("<figure class=\"effects\"><figcaption>Each parameter: what the best variant with a value loses"
                  "</figcaption><table>",
                  file);
        any = true;
        kw_html(file, "<tr><th>%", effects->name);
        if (declared && declared->gate) {
            kw_html(file, " <small>%=", declared->gate->name);
            kw_html_value(file, declared->gate_value);
            fputs("</small>", file);
        }
        fputs("</th><td>", file);
        double best_ns = span_of(effects).best_ns;
        for (const kw_effect *effect = effects->values; effect < effects->values + effects->count; effect++)
            write_effect(file, effect, best_ns, is_winners(subject, effects, effect));
        fputs("</td></tr>", file);
    }
    if (any)
        fputs("</table></figure>\n", file);
}
