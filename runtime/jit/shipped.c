#include "runtime/jit/shipped.h"

#include "cache/shipped.h"
#include "core/path.h"
#include "generator/embedded.h"

kw_status kw_shipped_read_built_in(const char *kernel, kw_entries *out, kw_error *err)
{
    for (const kw_embedded *file = kw_embedded_files; file < kw_embedded_files + kw_embedded_count; file++)
        if (kw_path_has_suffix(file->path, KW_SHIPPED_SUFFIX))
            KW_TRY(kw_shipped_read(file->path, file->text, kernel, out, err));
    return KW_OK;
}
