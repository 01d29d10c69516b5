/* The compiler's warnings, which a cubin keeps among its resources. */
#ifndef KW_TUNER_TRIALS_WARNINGS_H
#define KW_TUNER_TRIALS_WARNINGS_H

#include "tuner/trials/session.h"

/* Tells those that the session has not told yet, up to a limit. The cubin may be empty. */
void kw_warnings_tell(kw_session *session, const kw_cubin *cubin);

#endif
