/* Between Erlang's terms and the C interface's values. */

#ifndef FUSILE_NIF_TERMS_H
#define FUSILE_NIF_TERMS_H

#include <erl_nif.h>
#include <fusile.h>

ERL_NIF_TERM make_text(ErlNifEnv* env, const char* text);
ERL_NIF_TERM make_ok(ErlNifEnv* env, ERL_NIF_TERM value);
ERL_NIF_TERM make_error(ErlNifEnv* env, const char* message);
ERL_NIF_TERM make_failure(ErlNifEnv* env, fusile_status status, const char* message);
/* A list of {Name, Tensor}. A file's member may be an error instead. It releases `results`. */
ERL_NIF_TERM make_results(ErlNifEnv* env, fusile_list* results);

/* Memory that lasts as long as `env`. The garbage collector frees it. */
void* scratch(ErlNifEnv* env, size_t bytes);
/* An atom's text, or "?". */
const char* get_name(ErlNifEnv* env, ERL_NIF_TERM atom);

/* What the argument points to lasts as long as `env`, and its tensors are held. Gives null, or why
   the term will not do. */
const char* get_argument(ErlNifEnv* env, ERL_NIF_TERM term, fusile_arg* argument);
const char* get_string(ErlNifEnv* env, ERL_NIF_TERM term, const char** text);
const char* get_tensors(ErlNifEnv* env, ERL_NIF_TERM list, const fusile_tensor*** tensors,
                        size_t* count);

#endif
