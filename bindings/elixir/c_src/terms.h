/* Between Erlang's terms and the C interface's values. */

#ifndef FUSILE_NIF_TERMS_H
#define FUSILE_NIF_TERMS_H

#include <erl_nif.h>
#include <fusile.h>

bool open_tensor_type(ErlNifEnv* env);
/* Takes over the handle. */
ERL_NIF_TERM make_tensor(ErlNifEnv* env, fusile_tensor* tensor);
/* Null if the term is no tensor. */
const fusile_tensor* get_tensor(ErlNifEnv* env, ERL_NIF_TERM term);

ERL_NIF_TERM make_text(ErlNifEnv* env, const char* text);
ERL_NIF_TERM make_ok(ErlNifEnv* env, ERL_NIF_TERM value);
ERL_NIF_TERM make_error(ErlNifEnv* env, const char* message);

/* What the argument points to lasts as long as `env`. Gives null, or why the term will not do. */
const char* get_argument(ErlNifEnv* env, ERL_NIF_TERM term, fusile_arg* argument);

#endif
