/* Tensors as Erlang's resources. */

#ifndef FUSILE_NIF_TENSORS_H
#define FUSILE_NIF_TENSORS_H

#include <erl_nif.h>
#include <fusile.h>

bool open_tensor_type(ErlNifEnv* env);
/* Takes over the handle. */
ERL_NIF_TERM make_tensor(ErlNifEnv* env, fusile_tensor* tensor);
bool is_tensor(ErlNifEnv* env, ERL_NIF_TERM term);

/* Gives a handle that lasts until `release_held_tensors`, even if another process deallocates the
   tensor meanwhile. Returns null, or why the term will not do. */
const char* hold_tensor(ErlNifEnv* env, ERL_NIF_TERM term, const fusile_tensor** tensor);
void release_held_tensors(void);

/* Releases a tensor's handle without waiting for the collector. False if that was done before. */
bool deallocate_tensor(ErlNifEnv* env, ERL_NIF_TERM term);

#endif
