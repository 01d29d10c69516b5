#include "tuner/scripting/host.h"

#include "generator/embedded.h"
#include "generator/lua_json.h"
#include "tuner/formats/whole_file.h"
#include "tuner/scripting/calls.h"

#include <errno.h>
#include <lauxlib.h>
#include <lualib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_VALUES = 1 << 25
};

/* Whatever a Lua error could unwind past lives here, where it is freed later. */
typedef struct host {
    kw_session *session;
    const kw_sweep_script *script;
    const kw_embedded *built_in;
    json_t *request, *answer, **result;
    kw_error failure; /* of the last call that failed */
} host;

static host *host_of(lua_State *lua)
{
    return *(host **)lua_getextraspace(lua);
}

static void forget(host *h)
{
    json_decref(h->request);
    json_decref(h->answer);
    h->request = h->answer = NULL;
}

/* call(name, request) returns the answer, or nil and a message. */
static int call(lua_State *lua)
{
    const char *name = luaL_checkstring(lua, 1);
    host *h = host_of(lua);
    kw_error error;

    forget(h);
    kw_lua_to_json(lua, 2, MAX_VALUES, &h->request);
    fflush(stdout);
    error.status = kw_sweep_script_call(h->session, h->script, name, h->request, &h->answer, &error);
    kw_session_tell(h->session, KW_NEWS_PROGRESS, "%s", "");
    kw_lua_push_json(lua, error.status == KW_OK ? h->answer : NULL);
    if (error.status == KW_OK)
        return 1;
    h->failure = error;
    lua_pushstring(lua, error.message);
    return 2;
}

/* write_file(path, bytes) returns nothing, or a message. It is no call, since JSON holds only UTF-8. */
static int write_file(lua_State *lua)
{
    size_t size;
    const char *path = luaL_checkstring(lua, 1);
    const char *bytes = luaL_checklstring(lua, 2, &size);
    kw_error error;

    fflush(stdout);
    if (access(path, W_OK) != 0 && errno != ENOENT) /* replacing would get past a file's permissions */
        kw_error_set(&error, KW_ERROR_SYSTEM, "cannot write %s: %s", path, strerror(errno));
    else if (kw_whole_file_write(path, bytes, size, 0666, &error) == KW_OK)
        return 0;
    lua_pushstring(lua, error.message);
    return 1;
}

/* Adds the script's line to any error. Being C, it also keeps that line in sight after `return tuner.tune(...)`. */
static int call_for_script(lua_State *lua)
{
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    if (lua_pcall(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0) == LUA_OK)
        return lua_gettop(lua);
    luaL_where(lua, 1);
    luaL_tolstring(lua, -2, NULL);
    lua_concat(lua, 2);
    return lua_error(lua);
}

static void install_api(lua_State *lua)
{
    const kw_embedded *api = kw_embedded_find("tuner/scripting/", "api", ".lua");

    if (luaL_loadbufferx(lua, api->text, api->size, "=tuner", "t") != LUA_OK)
        lua_error(lua);
    lua_pushcfunction(lua, call);
    lua_pushcfunction(lua, write_file);
    lua_call(lua, 2, 1);
    lua_newtable(lua);
    for (lua_pushnil(lua); lua_next(lua, -3);) {
        lua_pushcclosure(lua, call_for_script, 1);
        lua_setfield(lua, -3, lua_tostring(lua, -2));
    }
    lua_setglobal(lua, "tuner");
    lua_pop(lua, 1);
}

static int run_protected(lua_State *lua)
{
    host *h = host_of(lua);
    const kw_sweep_script *script = h->script;

    luaL_openlibs(lua);
    install_api(lua);
    lua_newtable(lua);
    for (int i = 0; i <= script->arg_count; i++) {
        lua_pushstring(lua, i == 0 ? script->name : script->args[i - 1]);
        lua_rawseti(lua, -2, i);
    }
    lua_setglobal(lua, "arg");

    const char *chunk = lua_pushfstring(lua, "@%s.lua", script->name);
    if ((h->built_in ? luaL_loadbufferx(lua, h->built_in->text, h->built_in->size, chunk, "t")
                     : luaL_loadfile(lua, script->name)) != LUA_OK)
        return lua_error(lua);
    luaL_checkstack(lua, script->arg_count, NULL);
    for (int i = 0; i < script->arg_count; i++)
        lua_pushstring(lua, script->args[i]);
    lua_call(lua, script->arg_count, 1);
    if (h->result)
        kw_lua_to_json(lua, -1, MAX_VALUES, h->result);
    return 0;
}

static int to_message(lua_State *lua)
{
    luaL_tolstring(lua, 1, NULL);
    return 1;
}

kw_status kw_sweep_script_run(kw_session *session, const kw_sweep_script *script, json_t **result, kw_error *err)
{
    host h = {.session = session, .script = script, .result = result};
    kw_status status = KW_OK;

    if (!kw_sources_is_path(script->name) &&
        !(h.built_in = kw_embedded_find("scripts/sweeps/", script->name, ".lua"))) {
        kw_built_in known;
        kw_embedded_list("scripts/sweeps/", &known);
        return kw_names_unknown("Kernwright", "built-in sweep", script->name, known.names, known.count, err);
    }
    lua_State *lua = luaL_newstate();
    if (!lua)
        return kw_fail_memory(err);
    *(host **)lua_getextraspace(lua) = &h;
    lua_pushcfunction(lua, to_message);
    lua_pushcfunction(lua, run_protected);
    if (lua_pcall(lua, 0, 0, 1) != LUA_OK) {
        const char *message = lua_tostring(lua, -1);
        bool is_tuners = h.failure.status != KW_OK && message && strstr(message, h.failure.message);
        status =
            kw_fail(err, is_tuners ? h.failure.status : KW_ERROR_SCRIPT, "%s", message ? message : "the script failed");
    }
    lua_close(lua);
    forget(&h);
    return status;
}
