/* The functions of the NIF that make and use graphs. */

#ifndef FUSILE_NIF_GRAPH_CALLS_H
#define FUSILE_NIF_GRAPH_CALLS_H

#include <erl_nif.h>

typedef ERL_NIF_TERM nif_function(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]);

/* (Path) to a graph. */
nif_function load_graph;
/* (Graph, Path) to the path. */
nif_function save_graph;
/* (Trace or nil, Graph, Tensors) to its results. */
nif_function run_graph;
/* (Graph) to its specs. */
nif_function describe_graph;
/* (Specs) to {ok, Trace, StandIns}. */
nif_function begin_trace;
/* (Trace, Tensors) to a graph. */
nif_function finish_trace;
/* (Name, Graph, Second graph, Integers, Extent) to a graph. Each transform takes what it needs. */
nif_function transform_graph;

#endif
