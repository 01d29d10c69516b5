/* One subject's figures, as inline SVG and HTML. Each writes nothing when there is nothing to show. */
#ifndef KW_TUNER_REPORT_PLOTS_H
#define KW_TUNER_REPORT_PLOTS_H

#include "tuner/report/digest.h"
#include "tuner/report/html.h"

/* Time against the number of splits; for a kernel that has none, against the number that matters most. */
void kw_plot_splits(FILE *file, const kw_subject *subject, const kw_digest *digest);
void kw_plot_progress(FILE *file, const kw_subject *subject, const kw_digest *digest);
void kw_plot_effects(FILE *file, const kw_subject *subject, const kw_digest *digest);

#endif
