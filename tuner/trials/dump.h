/* The arguments of a test case, as .npy files. */
#ifndef KW_TUNER_TRIALS_DUMP_H
#define KW_TUNER_TRIALS_DUMP_H

#include "tuner/trials/runner.h"

/*
 * Writes NAME.npy for each input and scalar, and NAME.reference.npy and NAME.result.npy for each result. A variant must
 * have just run on the test case, which is NULL for the job's own. Without `has_results`, older ones are removed.
 */
kw_status kw_dump_tensors(kw_runner *runner, const kw_test_case *test_case, bool has_results, const char *folder,
                          kw_error *err);

#endif
