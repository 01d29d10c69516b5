#include "generator/sandbox.h"

#include "core/dtype.h"
#include "generator/embedded.h"
#include "generator/lua_json.h"
#include "generator/template.h"

#include <lauxlib.h>
#include <locale.h>
#include <lualib.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    HOOK_INTERVAL = 10000,
    MAX_RESULT_VALUES = 1 << 18
};

/* Whatever a Lua error could unwind past lives here, where it is freed later. */
struct kw_sandbox {
    lua_State *lua;
    locale_t locale; /* "C": the host's would change how Lua orders strings and writes numbers */
    kw_sources *sources;
    size_t used_bytes;
    long instructions_left;
    const char *function; /* the call in progress */
    json_t *args, *result;
    const kw_source *file; /* the expansion in progress */
    kw_emitter emitter;
    kw_text scratch;
    kw_error failure;
};

static kw_sandbox *sandbox_of(lua_State *lua)
{
    return *(kw_sandbox **)lua_getextraspace(lua);
}

static void *allocate(void *user, void *block, size_t old_size, size_t size)
{
    kw_sandbox *sandbox = user;
    size_t others = sandbox->used_bytes - (block ? old_size : 0);

    if (size == 0) {
        free(block);
        sandbox->used_bytes = others;
        return NULL;
    }
    void *moved = size <= KW_SANDBOX_MEMORY_BYTES - others ? realloc(block, size) : NULL;
    if (moved)
        sandbox->used_bytes = others + size;
    return moved;
}

static void count_instructions(lua_State *lua, lua_Debug *frame)
{
    kw_sandbox *sandbox = sandbox_of(lua);

    if ((sandbox->instructions_left -= HOOK_INTERVAL) > 0)
        return;
    /* From now on every instruction fails, so that pcall cannot keep it running; but the error must be reported. */
    lua_sethook(lua, count_instructions, LUA_MASKCOUNT, 1);
    if (lua_getinfo(lua, "S", frame) && strcmp(frame->source, "=kernwright.blame") != 0) {
        lua_pushfstring(lua, "the script ran past its limit of %d instructions", KW_SANDBOX_INSTRUCTIONS);
        lua_error(lua);
    }
}

static int raise_failure(lua_State *lua)
{
    lua_pushstring(lua, sandbox_of(lua)->failure.message);
    return lua_error(lua);
}

static int host_script(lua_State *lua)
{
    const kw_text *text = &sandbox_of(lua)->sources->files[0].text;
    lua_pushlstring(lua, text->data, text->size);
    return 1;
}

static int host_module(lua_State *lua)
{
    kw_sandbox *sandbox = sandbox_of(lua);
    const kw_source *file;

    if (kw_sources_add_module(sandbox->sources, luaL_checkstring(lua, 1), &file, &sandbox->failure) != KW_OK)
        return raise_failure(lua);
    lua_pushlstring(lua, file->text.data, file->text.size);
    return 1;
}

static int host_translate(lua_State *lua)
{
    kw_sandbox *sandbox = sandbox_of(lua);

    kw_text_free(&sandbox->scratch);
    if (kw_template_translate(sandbox->file, &sandbox->scratch, &sandbox->failure) != KW_OK)
        return raise_failure(lua);
    lua_pushlstring(lua, sandbox->scratch.data, sandbox->scratch.size);
    return 1;
}

/* The fewest digits that read back as the same number, in a form that C++ takes for a double. */
static void add_float(lua_State *lua, luaL_Buffer *line, double value)
{
    char digits[40];

    if (!isfinite(value))
        luaL_error(lua, "${...} is not a finite number");
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    luaL_addstring(line, digits);
    luaL_addstring(line, strpbrk(digits, ".e") ? "" : ".0");
}

static int host_number_text(lua_State *lua)
{
    luaL_Buffer text;

    if (lua_isinteger(lua, 1)) {
        luaL_tolstring(lua, 1, NULL);
        return 1;
    }
    luaL_buffinit(lua, &text);
    add_float(lua, &text, lua_tonumber(lua, 1));
    luaL_pushresult(&text);
    return 1;
}

static int host_line(lua_State *lua)
{
    kw_sandbox *sandbox = sandbox_of(lua);
    lua_Integer number = luaL_checkinteger(lua, 1);
    int count = lua_gettop(lua);
    luaL_Buffer line;

    if (!sandbox->file || number < 1 || number > KW_MAX_SOURCE_BYTES)
        return luaL_error(lua, "no template is being expanded");
    luaL_buffinit(lua, &line);
    for (int i = 2; i <= count; i++) {
        if (lua_type(lua, i) == LUA_TNUMBER && !lua_isinteger(lua, i)) {
            add_float(lua, &line, lua_tonumber(lua, i));
        } else if (lua_isstring(lua, i) || lua_isboolean(lua, i)) {
            luaL_tolstring(lua, i, NULL);
            luaL_addvalue(&line);
        } else {
            return luaL_error(lua, "${...} is %s; it must be a number, a string or a boolean", luaL_typename(lua, i));
        }
    }
    luaL_pushresult(&line);
    if (strlen(lua_tostring(lua, -1)) != lua_rawlen(lua, -1))
        return luaL_error(lua, "${...} holds a zero byte");
    if (kw_emitter_line(&sandbox->emitter, sandbox->file, (int)number, lua_tostring(lua, -1), &sandbox->failure) !=
        KW_OK)
        return raise_failure(lua);
    return 0;
}

static int call_upvalue(lua_State *lua)
{
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
    return lua_gettop(lua);
}

static int host_through_c(lua_State *lua)
{
    lua_pushcclosure(lua, call_upvalue, 1);
    return 1;
}

/* Loads a module of the vocabulary, once. Scripts never see this function. */
static int require_module(lua_State *lua)
{
    const char *name = luaL_checkstring(lua, 1);
    const char *key = lua_pushfstring(lua, "=kernwright.%s", name);

    if (lua_getfield(lua, LUA_REGISTRYINDEX, key) != LUA_TNIL)
        return 1;
    const kw_embedded *module = kw_embedded_find("generator/lua/", name, ".lua");
    if (!module || luaL_loadbufferx(lua, module->text, module->size, key, "t") != LUA_OK)
        return lua_error(lua);
    lua_call(lua, 0, 1);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, LUA_REGISTRYINDEX, key);
    return 1;
}

static int set_up(lua_State *lua)
{
    static const luaL_Reg libraries[] = {
        {LUA_GNAME, luaopen_base}, {"string", luaopen_string}, {"table", luaopen_table},
        {"math", luaopen_math},    {"debug", luaopen_debug},
    };
    static const luaL_Reg host[] = {
        {"script", host_script},
        {"module", host_module},
        {"translate", host_translate},
        {"line", host_line},
        {"through_c", host_through_c},
        {"number_text", host_number_text},
        {0},
    };

    for (size_t i = 0; i < KW_COUNT(libraries); i++)
        luaL_requiref(lua, libraries[i].name, libraries[i].func, 1);
    luaL_newlib(lua, host);
    lua_newtable(lua);
    for (int i = 0; i < kw_dtype_count; i++) {
        lua_pushinteger(lua, kw_dtypes[i].bytes);
        lua_setfield(lua, -2, kw_dtypes[i].name);
    }
    lua_setfield(lua, -2, "element_bytes");
    lua_setglobal(lua, "host");
    lua_register(lua, "require", require_module);

    lua_pushcfunction(lua, require_module);
    lua_pushliteral(lua, "main");
    lua_call(lua, 1, 1);
    lua_getfield(lua, -1, "explain");
    return 2;
}

/* The stack keeps the main module at 1 and the message handler at 2. */
kw_status kw_sandbox_open(kw_sources *sources, kw_sandbox **out, kw_error *err)
{
    kw_sandbox *sandbox = calloc(1, sizeof *sandbox);

    *out = NULL;
    if (!sandbox || !(sandbox->locale = newlocale(LC_ALL_MASK, "C", (locale_t)0)) ||
        !(sandbox->lua = lua_newstate(allocate, sandbox))) {
        kw_sandbox_close(sandbox);
        return kw_fail_memory(err);
    }
    sandbox->sources = sources;
    *(kw_sandbox **)lua_getextraspace(sandbox->lua) = sandbox;
    lua_pushcfunction(sandbox->lua, set_up);
    if (lua_pcall(sandbox->lua, 0, 2, 0) != LUA_OK) {
        kw_error_set(err, KW_ERROR_SYSTEM, "cannot start Lua: %s", lua_tostring(sandbox->lua, -1));
        kw_sandbox_close(sandbox);
        return KW_ERROR_SYSTEM;
    }
    *out = sandbox;
    return KW_OK;
}

void kw_sandbox_close(kw_sandbox *sandbox)
{
    if (!sandbox)
        return;
    if (sandbox->lua)
        lua_close(sandbox->lua);
    if (sandbox->locale)
        freelocale(sandbox->locale);
    kw_text_free(&sandbox->scratch);
    free(sandbox);
}

static int call_protected(lua_State *lua)
{
    kw_sandbox *sandbox = sandbox_of(lua);
    size_t count = json_array_size(sandbox->args);

    lua_getfield(lua, 1, sandbox->function);
    for (size_t i = 0; i < count; i++)
        kw_lua_push_json(lua, json_array_get(sandbox->args, i));
    lua_call(lua, (int)count, 1);
    kw_lua_to_json(lua, -1, MAX_RESULT_VALUES, &sandbox->result);
    return 0;
}

kw_status kw_sandbox_call(kw_sandbox *sandbox, const char *function, json_t *args, json_t **result, kw_error *err)
{
    lua_State *lua = sandbox->lua;
    const char *script = sandbox->sources->files[0].name;

    if (result)
        *result = NULL;
    if (!args)
        return kw_fail_memory(err);
    sandbox->function = function;
    sandbox->args = args;
    sandbox->result = NULL;
    sandbox->instructions_left = KW_SANDBOX_INSTRUCTIONS;
    lua_sethook(lua, count_instructions, LUA_MASKCOUNT, HOOK_INTERVAL);
    lua_pushcfunction(lua, call_protected);
    lua_pushvalue(lua, 1);

    locale_t host_locale = uselocale(sandbox->locale);
    int outcome = lua_pcall(lua, 1, 0, 2);
    uselocale(host_locale);
    if (outcome == LUA_ERRMEM)
        kw_error_set(err, KW_ERROR_SCRIPT, "%s: the script ran past its limit of %d MiB of memory", script,
                     KW_SANDBOX_MEMORY_BYTES >> 20);
    else if (outcome != LUA_OK)
        kw_error_set(err, KW_ERROR_SCRIPT, "%s", lua_type(lua, -1) == LUA_TSTRING ? lua_tostring(lua, -1) : script);
    lua_settop(lua, 2);
    json_decref(args);
    if (outcome == LUA_OK && result)
        *result = sandbox->result;
    else
        json_decref(sandbox->result);
    return outcome == LUA_OK ? KW_OK : KW_ERROR_SCRIPT;
}

kw_status kw_sandbox_expand(kw_sandbox *sandbox, const kw_source *file, const json_t *variant, const kw_emitter *start,
                            kw_error *err)
{
    sandbox->file = file;
    sandbox->emitter = *start;
    kw_status status =
        kw_sandbox_call(sandbox, "expand", json_pack("[oO]", kw_json_text(file->name), variant), NULL, err);
    sandbox->file = NULL;
    return status;
}
