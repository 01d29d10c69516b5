#include "cache/entry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

kw_entry kw_entry_from_row(kw_entry_kind kind, json_t *row)
{
    return (kw_entry){
        .kind = kind,
        .kernel = kw_json_string(row, "kernel"),
        .revision = kw_json_string(row, "revision"),
        .key = kw_json_string(row, "key"),
        .series = kw_json_string(row, "series"),
        .arch = kw_json_string(row, "arch"),
        .variant = json_object_get(row, "variant"),
        .is_latest = kw_json_integer(row, "latest"),
        .cubin = kw_json_string(row, "cubin"),
        .code_hash = kw_json_string(row, "code_hash"),
        .resources = json_object_get(row, "resources"),
        .is_damaged = kw_json_integer(row, "damaged"),
        .device = kw_json_string(row, "device"),
        .profile = kw_json_string(row, "profile"),
        .timing = kw_json_string(row, "timing"),
        .sm_count = (int)kw_json_integer(row, "sm_count"),
        .median_ns =
            kind == KW_ENTRY_SHIPPED ? 1e3 * kw_json_number(row, "median_us") : kw_json_number(row, "median_ns"),
        .shape = kw_json_string(row, "shape"),
        .inputs = kw_json_string(row, "inputs"),
        .checks = kw_json_string(row, "checks"),
        .is_unchecked = kw_json_integer(row, "unchecked"),
        .spread_ns = kw_json_number(row, "spread_ns"),
        .bytes = kw_json_number(row, "bytes"),
        .flops = kw_json_number(row, "flops"),
        .run = kw_json_integer(row, "run"),
        .row = json_incref(row),
    };
}

kw_entry kw_entry_copy(const kw_entry *entry)
{
    json_incref(entry->row);
    return *entry;
}

void kw_entry_free(kw_entry *entry)
{
    json_decref(entry->row);
    *entry = kw_entry_from_row(KW_ENTRY_NONE, NULL);
}

kw_status kw_entries_add(kw_entries *list, kw_entry entry, kw_error *err)
{
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 8;
        kw_entry *items = reallocarray(list->items, capacity, sizeof *items);
        if (!items) {
            kw_entry_free(&entry);
            return kw_fail_memory(err);
        }
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = entry;
    return KW_OK;
}

void kw_entries_free(kw_entries *list)
{
    KW_FOR_EACH_ENTRY (entry, list)
        json_decref(entry->row);
    free(list->items);
    *list = (kw_entries){0};
}

const char *kw_entry_kind_name(kw_entry_kind kind)
{
    static const char *const names[] = {"default", "winner", "build", "shipped"};
    return names[kind];
}

bool kw_entry_is_from(const kw_entry *entry, const kw_device *device)
{
    return entry->kind != KW_ENTRY_BUILD && strcmp(entry->device, device->name) == 0 &&
           entry->sm_count == device->target.sm_count;
}

bool kw_entry_device(const kw_entry *entry, kw_device *out)
{
    *out = (kw_device){0};
    if (kw_target_parse(entry->arch, &out->target, NULL) != KW_OK)
        return false;
    snprintf(out->name, sizeof out->name, "%s", entry->device);
    if (entry->kind != KW_ENTRY_BUILD)
        out->target.sm_count = entry->sm_count;
    return true;
}
