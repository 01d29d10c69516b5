#include "generator/lua_json.h"

#include "core/json.h"

#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_DEPTH = 64
};

void kw_lua_push_json(lua_State *lua, const json_t *value)
{
    const char *name;
    json_t *member;
    size_t i;

    luaL_checkstack(lua, 3, NULL);
    if (json_is_object(value)) {
        lua_createtable(lua, 0, (int)json_object_size(value));
        json_object_foreach ((json_t *)value, name, member) {
            kw_lua_push_json(lua, member);
            lua_setfield(lua, -2, name);
        }
    } else if (json_is_array(value)) {
        lua_createtable(lua, (int)json_array_size(value), 0);
        json_array_foreach (value, i, member) {
            kw_lua_push_json(lua, member);
            lua_rawseti(lua, -2, (lua_Integer)i + 1);
        }
    } else if (json_is_string(value)) {
        lua_pushlstring(lua, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        lua_pushinteger(lua, json_integer_value(value));
    } else if (json_is_real(value)) {
        lua_pushnumber(lua, json_real_value(value));
    } else if (json_is_boolean(value)) {
        lua_pushboolean(lua, json_is_true(value));
    } else {
        lua_pushnil(lua);
    }
}

static bool is_array(lua_State *lua)
{
    if (lua_rawlen(lua, -1) > 0)
        return true;
    lua_pushnil(lua);
    if (!lua_next(lua, -2))
        return true;
    lua_pop(lua, 2);
    return false;
}

/* The value on top of the stack; for a table, an empty container. */
static json_t *shallow_copy(lua_State *lua)
{
    json_t *copy = NULL;

    switch (lua_type(lua, -1)) {
    case LUA_TNIL:
        return json_null();
    case LUA_TBOOLEAN:
        return json_boolean(lua_toboolean(lua, -1));
    case LUA_TNUMBER:
        copy = lua_isinteger(lua, -1) ? json_integer(lua_tointeger(lua, -1)) : json_real(lua_tonumber(lua, -1));
        break;
    case LUA_TSTRING:
        copy = kw_json_text(lua_tostring(lua, -1));
        break;
    case LUA_TTABLE:
        copy = is_array(lua) ? json_array() : json_object();
        break;
    default:
        break;
    }
    if (!copy)
        luaL_error(lua, "expected plain data (tables, strings, booleans, finite numbers), not this %s",
                   luaL_typename(lua, -1));
    return copy;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Lua's own order differs from one process to the next. False when memory runs out. */
static bool sort_members(json_t *object)
{
    const char **names = (const char **)calloc(json_object_size(object) + 1, sizeof *names), *name;
    json_t *unsorted = json_copy(object), *member;
    bool ok = names && unsorted;
    size_t count = 0;

    if (ok) {
        json_object_foreach (unsorted, name, member)
            names[count++] = name;
        qsort((void *)names, count, sizeof *names, compare_names);
        json_object_clear(object);
    }
    for (size_t i = 0; ok && i < count; i++)
        ok = json_object_set(object, names[i], json_object_get(unsorted, names[i])) == 0;
    json_decref(unsorted);
    free((void *)names);
    return ok;
}

/* Copies the members of the value on top of the stack into `copy`, and pops it. */
static void fill(lua_State *lua, json_t *copy, int depth, int *budget)
{
    if (depth > MAX_DEPTH || --*budget < 0)
        luaL_error(lua, "a table is nested deeper than %d, or holds too many values", MAX_DEPTH);
    luaL_checkstack(lua, 4, NULL);
    if (json_is_array(copy)) {
        for (lua_Unsigned i = 1, count = lua_rawlen(lua, -1); i <= count; i++) {
            lua_rawgeti(lua, -1, (lua_Integer)i);
            json_t *member = shallow_copy(lua);
            if (json_array_append_new(copy, member) != 0)
                luaL_error(lua, "out of memory");
            fill(lua, member, depth + 1, budget);
        }
    } else if (json_is_object(copy)) {
        for (lua_pushnil(lua); lua_next(lua, -2);) {
            if (lua_type(lua, -2) != LUA_TSTRING)
                luaL_error(lua, "a table must be a list, or have names for keys");
            json_t *member = shallow_copy(lua);
            if (json_object_set_new(copy, lua_tostring(lua, -2), member) != 0)
                luaL_error(lua, "a table's key is not UTF-8");
            fill(lua, member, depth + 1, budget);
        }
        if (!sort_members(copy))
            luaL_error(lua, "out of memory");
    }
    lua_pop(lua, 1);
}

void kw_lua_to_json(lua_State *lua, int index, int max_values, json_t **out)
{
    luaL_checkstack(lua, 4, NULL);
    lua_pushvalue(lua, index);
    *out = shallow_copy(lua);
    fill(lua, *out, 0, &max_values);
}
