/* Between Erlang's terms and the C interface's values. */

#ifndef FUSILE_NIF_TERMS_H
#define FUSILE_NIF_TERMS_H

#include <erl_nif.h>
#include <fusile.h>

ERL_NIF_TERM make_text(ErlNifEnv* env, const char* text);
ERL_NIF_TERM make_ok(ErlNifEnv* env, ERL_NIF_TERM value);
ERL_NIF_TERM make_error(ErlNifEnv* env, const char* message);

/* What the argument points to lasts as long as `env`, and its tensors are held. Gives null, or why
   the term will not do. */
const char* get_argument(ErlNifEnv* env, ERL_NIF_TERM term, fusile_arg* argument);

#endif
