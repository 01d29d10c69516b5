/* Plain data between Lua and C. Both functions can raise a Lua error, so call them under protection. */
#ifndef KW_GENERATOR_LUA_JSON_H
#define KW_GENERATOR_LUA_JSON_H

#include <jansson.h>
#include <lua.h>

/* Pushes a copy; null and NULL become nil. */
void kw_lua_push_json(lua_State *lua, const json_t *value);

/*
 * Copies the value at `index`. A table with a first element, or with nothing, is an array; any other is an object
 * in name order. *out is set before the copy is filled in, so the caller owns it even when an error unwinds.
 */
void kw_lua_to_json(lua_State *lua, int index, int max_values, json_t **out);

#endif
