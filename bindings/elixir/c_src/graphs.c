#include "graphs.h"

#include "terms.h"

static ErlNifResourceType* graph_type;

static void destroy_graph(ErlNifEnv* env, void* object) {
    (void)env;
    fusile_graph_release(*(fusile_graph**)object);
}

bool open_graph_type(ErlNifEnv* env) {
    graph_type = enif_open_resource_type(env, NULL, "graph", destroy_graph,
                                         ERL_NIF_RT_CREATE | ERL_NIF_RT_TAKEOVER, NULL);
    return graph_type != NULL;
}

ERL_NIF_TERM make_graph(ErlNifEnv* env, fusile_graph* graph) {
    fusile_graph** resource = enif_alloc_resource(graph_type, sizeof(fusile_graph*));
    *resource = graph;
    const ERL_NIF_TERM term = enif_make_resource(env, resource);
    enif_release_resource(resource);
    return term;
}

const fusile_graph* get_graph(ErlNifEnv* env, ERL_NIF_TERM term) {
    void* resource = NULL;
    return enif_get_resource(env, term, graph_type, &resource) ? *(fusile_graph**)resource : NULL;
}

static ERL_NIF_TERM make_spec(ErlNifEnv* env, const fusile_spec* spec) {
    ERL_NIF_TERM shape = enif_make_list(env, 0);
    for (int axis = spec->ndim; axis-- > 0;) {
        const fusile_dim* dim = &spec->shape[axis];
        const ERL_NIF_TERM extent =
            dim->min == dim->max ? enif_make_int64(env, dim->min) : make_text(env, dim->text);
        shape = enif_make_list_cell(env, extent, shape);
    }
    return enif_make_tuple3(env, make_text(env, spec->name),
                            make_text(env, fusile_dtype_name(spec->dtype)), shape);
}

ERL_NIF_TERM make_specs(ErlNifEnv* env, const fusile_graph* graph) {
    ERL_NIF_TERM inputs = enif_make_list(env, 0);
    for (size_t i = fusile_graph_input_count(graph); i-- > 0;)
        inputs = enif_make_list_cell(env, make_spec(env, fusile_graph_input(graph, i)), inputs);
    ERL_NIF_TERM outputs = enif_make_list(env, 0);
    for (size_t i = fusile_graph_output_count(graph); i-- > 0;)
        outputs = enif_make_list_cell(env, make_spec(env, fusile_graph_output(graph, i)), outputs);
    return enif_make_tuple2(env, inputs, outputs);
}
