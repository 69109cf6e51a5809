/* Graphs as Erlang's resources. */

#ifndef FUSILE_NIF_GRAPHS_H
#define FUSILE_NIF_GRAPHS_H

#include <erl_nif.h>
#include <fusile.h>

bool open_graph_type(ErlNifEnv* env);
/* Takes over the handle. */
ERL_NIF_TERM make_graph(ErlNifEnv* env, fusile_graph* graph);
/* Null if the term is no graph. It lasts as long as `env`. */
const fusile_graph* get_graph(ErlNifEnv* env, ERL_NIF_TERM term);

/* {Inputs, Outputs}, each a list of {Name, DType, Extents}. An extent that is not fixed is text. */
ERL_NIF_TERM make_specs(ErlNifEnv* env, const fusile_graph* graph);

#endif
