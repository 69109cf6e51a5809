/* Graphs and traces as Erlang's resources. */

#ifndef FUSILE_NIF_GRAPHS_H
#define FUSILE_NIF_GRAPHS_H

#include <erl_nif.h>
#include <fusile.h>

bool open_graph_types(ErlNifEnv* env);
/* These take over the handle. */
ERL_NIF_TERM make_graph(ErlNifEnv* env, fusile_graph* graph);
ERL_NIF_TERM make_trace(ErlNifEnv* env, fusile_trace* trace);
/* Null if the term is something else. The handle lasts as long as `env`. */
const fusile_graph* get_graph(ErlNifEnv* env, ERL_NIF_TERM term);
fusile_trace* get_trace(ErlNifEnv* env, ERL_NIF_TERM term);

/* An extent is an integer, a name, or {Name, Max}. Specs are a list of {Name, DType, Extents}.
   These give null, or why the term will not do. */
const char* get_extent(ErlNifEnv* env, ERL_NIF_TERM term, fusile_dim* extent);
const char* get_specs(ErlNifEnv* env, ERL_NIF_TERM list, const fusile_spec** specs, size_t* count);

/* {Inputs, Outputs}, each a list of {Name, DType, Extents}. An extent that is not fixed is text. */
ERL_NIF_TERM make_specs(ErlNifEnv* env, const fusile_graph* graph);

#endif
