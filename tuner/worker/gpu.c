#include "tuner/worker/gpu.h"

#include "runtime/program.h"

enum {
    GUARD_BYTE = 0xC3,
    THREADS = 256,
    BLOCKS_FOR_EACH_SM = 8
};

kw_status kw_gpu_open(int ordinal, const void *helpers_cubin, kw_gpu *out, kw_error *err)
{
    CUcontext context;
    const struct {
        const char *name;
        CUfunction *function;
    } helpers[] = {
        {"kw_fill", &out->fill},     {"kw_digest", &out->digest}, {"kw_compare", &out->compare},
        {"kw_detail", &out->detail}, {"kw_stream", &out->read},   {"kw_empty", &out->empty},
    };

    *out = (kw_gpu){0};
    KW_TRY(kw_device_find(ordinal, &out->handle, err));
    KW_TRY(kw_device_describe(out->handle, &out->device, err));
    KW_TRY(kw_cuda(kw_cu.DevicePrimaryCtxRetain(&context, out->handle), "start a context", err));
    KW_TRY(kw_cuda(kw_cu.CtxPushCurrent(context), "enter the context", err));
    KW_TRY(kw_cuda(kw_cu.StreamCreate(&out->stream, CU_STREAM_NON_BLOCKING), "make a stream", err));
    KW_TRY(kw_cuda(kw_cu.ModuleLoadData(&out->helpers, helpers_cubin), "load the tuner's kernels", err));
    for (size_t i = 0; i < KW_COUNT(helpers); i++) {
        KW_TRY(
            kw_cuda(kw_cu.ModuleGetFunction(helpers[i].function, out->helpers, helpers[i].name), "find a kernel", err));
        KW_TRY(kw_cuda(kw_cu.FuncLoad(*helpers[i].function), "load a kernel", err));
    }
    return kw_cuda(kw_cu.MemAlloc(&out->scratch, KW_DIGEST_WORDS * sizeof(uint64_t)), "allocate GPU memory", err);
}

void kw_gpu_close(kw_gpu *gpu)
{
    if (!gpu->scratch)
        return;
    kw_cu.MemFree(gpu->scratch);
    kw_cu.ModuleUnload(gpu->helpers);
    kw_cu.StreamDestroy(gpu->stream);
    kw_context_leave(true);
    kw_cu.DevicePrimaryCtxRelease(gpu->handle);
}

kw_status kw_gpu_wait(const kw_gpu *gpu, kw_error *err)
{
    return kw_cuda(kw_cu.StreamSynchronize(gpu->stream), "finish the kernel", err);
}

kw_status kw_gpu_download(const kw_gpu *gpu, void *to, CUdeviceptr from, size_t bytes, kw_error *err)
{
    KW_TRY(kw_cuda(kw_cu.MemcpyDtoHAsync(to, from, bytes, gpu->stream), "copy from the GPU", err));
    return kw_gpu_wait(gpu, err);
}

kw_status kw_gpu_upload(const kw_gpu *gpu, CUdeviceptr to, const void *from, size_t bytes, kw_error *err)
{
    KW_TRY(kw_cuda(kw_cu.MemcpyHtoDAsync(to, from, bytes, gpu->stream), "copy to the GPU", err));
    return kw_gpu_wait(gpu, err);
}

static kw_status launch(const kw_gpu *gpu, CUfunction function, long long blocks, void **params, kw_error *err)
{
    const kw_ready ready = {
        .launch = {function, {blocks > 1 ? (unsigned)blocks : 1, 1, 1}, {THREADS, 1, 1}, {1, 1, 1}, .params = params}};
    return kw_ready_launch(&ready, 1, gpu->stream, err);
}

/* For kernels that loop over `count` items. */
static kw_status launch_over(const kw_gpu *gpu, CUfunction function, long long count, void **params, kw_error *err)
{
    long long blocks = (count + THREADS - 1) / THREADS,
              most = (long long)gpu->device.target.sm_count * BLOCKS_FOR_EACH_SM;
    return launch(gpu, function, blocks < most ? blocks : most, params, err);
}

static kw_status set_bytes(const kw_gpu *gpu, CUdeviceptr at, unsigned char byte, size_t count, kw_error *err)
{
    return count ? kw_cuda(kw_cu.MemsetD8Async(at, byte, count, gpu->stream), "set GPU memory", err) : KW_OK;
}

/* The second guard starts right after the data, and is longer, so that the whole is a number of words. */
static size_t whole_bytes(size_t bytes)
{
    return KW_GUARD_BYTES + (bytes + 15) / 16 * 16 + KW_GUARD_BYTES;
}

kw_status kw_buffer_allocate(const kw_gpu *gpu, size_t bytes, kw_buffer *out, kw_error *err)
{
    CUdeviceptr base;
    CUresult result = kw_cu.MemAlloc(&base, whole_bytes(bytes));

    *out = (kw_buffer){0};
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return kw_fail(err, KW_ERROR_SYSTEM,
                       "the GPU has no room for %zu more bytes; free some, or use a smaller shape", bytes);
    KW_TRY(kw_cuda(result, "allocate GPU memory", err));
    *out = (kw_buffer){base + KW_GUARD_BYTES, bytes};
    KW_TRY(set_bytes(gpu, base, GUARD_BYTE, KW_GUARD_BYTES, err));
    return set_bytes(gpu, out->data + bytes, GUARD_BYTE, whole_bytes(bytes) - KW_GUARD_BYTES - bytes, err);
}

void kw_buffer_free(kw_buffer *buffer)
{
    if (buffer->data)
        kw_cu.MemFree(buffer->data - KW_GUARD_BYTES);
    *buffer = (kw_buffer){0};
}

kw_status kw_buffer_set(const kw_gpu *gpu, const kw_buffer *buffer, unsigned char byte, kw_error *err)
{
    return set_bytes(gpu, buffer->data, byte, buffer->bytes, err);
}

kw_status kw_buffer_copy(const kw_gpu *gpu, const kw_buffer *to, const kw_buffer *from, kw_error *err)
{
    return to->bytes
               ? kw_cuda(kw_cu.MemcpyDtoDAsync(to->data, from->data, to->bytes, gpu->stream), "copy GPU memory", err)
               : KW_OK;
}

kw_element kw_element_of(const kw_dtype *type)
{
    return (kw_element){type->bytes, type->exponent_bits, type->is_signed, type->is_bool};
}

kw_status kw_buffer_fill(const kw_gpu *gpu, const kw_buffer *buffer, const kw_dtype *type, uint64_t seed, kw_error *err)
{
    CUdeviceptr data = buffer->data;
    long long count = (long long)(buffer->bytes / (size_t)type->bytes);
    kw_element element = kw_element_of(type);

    return launch_over(gpu, gpu->fill, count, (void *[]){&data, &count, &element, &seed}, err);
}

kw_status kw_buffer_digest(const kw_gpu *gpu, const kw_buffer *buffer, uint64_t *out, kw_error *err)
{
    uint64_t words[KW_DIGEST_WORDS];
    CUdeviceptr base = buffer->data - KW_GUARD_BYTES, scratch = gpu->scratch;
    long long count = (long long)(whole_bytes(buffer->bytes) / sizeof *words);

    *out = 0;
    KW_TRY(set_bytes(gpu, scratch, 0, sizeof words, err));
    KW_TRY(launch_over(gpu, gpu->digest, count, (void *[]){&base, &count, &scratch}, err));
    KW_TRY(kw_gpu_download(gpu, words, scratch, sizeof words, err));
    for (size_t i = 0; i < KW_COUNT(words); i++)
        *out += words[i];
    return KW_OK;
}

kw_status kw_buffer_check_guards(const kw_gpu *gpu, const kw_buffer *buffer, const char **side, kw_error *err)
{
    unsigned char guard[KW_GUARD_BYTES];

    *side = NULL;
    for (int after = 0; after < 2; after++) {
        KW_TRY(kw_gpu_download(gpu, guard, after ? buffer->data + buffer->bytes : buffer->data - sizeof guard,
                               sizeof guard, err));
        for (size_t i = 0; i < sizeof guard; i++)
            if (guard[i] != GUARD_BYTE)
                *side = after ? "after" : "before";
    }
    return KW_OK;
}

kw_status kw_gpu_compare(const kw_gpu *gpu, CUdeviceptr got, CUdeviceptr want, kw_comparison how, kw_verdict *out,
                         kw_error *err)
{
    CUdeviceptr scratch = gpu->scratch;
    void *params[] = {&got, &want, &how, &scratch};

    *out = (kw_verdict){.first_row = ~0ull};
    KW_TRY(kw_gpu_upload(gpu, scratch, out, sizeof *out, err));
    KW_TRY(launch_over(gpu, gpu->compare, how.rows, params, err));
    KW_TRY(kw_gpu_download(gpu, out, scratch, sizeof *out, err));
    if (out->failed_rows == 0)
        return KW_OK;
    KW_TRY(launch(gpu, gpu->detail, 1, params, err));
    return kw_gpu_download(gpu, out, scratch, sizeof *out, err);
}

kw_status kw_gpu_launch_empty(const kw_gpu *gpu, kw_error *err)
{
    return launch(gpu, gpu->empty, 1, NULL, err);
}

kw_status kw_gpu_launch_read(const kw_gpu *gpu, CUdeviceptr data, size_t bytes, kw_error *err)
{
    CUdeviceptr scratch = gpu->scratch;
    long long count = (long long)(bytes / 16);

    return launch(gpu, gpu->read, (count + 4LL * THREADS - 1) / (4LL * THREADS), (void *[]){&data, &count, &scratch},
                  err);
}
