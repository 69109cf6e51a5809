#include "graphs.h"

#include <string.h>

#include "terms.h"

static ErlNifResourceType* graph_type;
static ErlNifResourceType* trace_type;

static void destroy_graph(ErlNifEnv* env, void* object) {
    (void)env;
    fusile_graph_release(*(void**)object);
}

static void destroy_trace(ErlNifEnv* env, void* object) {
    (void)env;
    fusile_trace_release(*(void**)object);
}

bool open_graph_types(ErlNifEnv* env) {
    const ErlNifResourceFlags flags = ERL_NIF_RT_CREATE | ERL_NIF_RT_TAKEOVER;
    graph_type = enif_open_resource_type(env, NULL, "graph", destroy_graph, flags, NULL);
    trace_type = enif_open_resource_type(env, NULL, "trace", destroy_trace, flags, NULL);
    return graph_type != NULL && trace_type != NULL;
}

static ERL_NIF_TERM make_handle(ErlNifEnv* env, ErlNifResourceType* type, void* handle) {
    void** resource = enif_alloc_resource(type, sizeof handle);
    *resource = handle;
    const ERL_NIF_TERM term = enif_make_resource(env, resource);
    enif_release_resource(resource);
    return term;
}

static void* get_handle(ErlNifEnv* env, ErlNifResourceType* type, ERL_NIF_TERM term) {
    void* resource = NULL;
    return enif_get_resource(env, term, type, &resource) ? *(void**)resource : NULL;
}

ERL_NIF_TERM make_graph(ErlNifEnv* env, fusile_graph* graph) {
    return make_handle(env, graph_type, graph);
}

ERL_NIF_TERM make_trace(ErlNifEnv* env, fusile_trace* trace) {
    return make_handle(env, trace_type, trace);
}

const fusile_graph* get_graph(ErlNifEnv* env, ERL_NIF_TERM term) {
    return get_handle(env, graph_type, term);
}

fusile_trace* get_trace(ErlNifEnv* env, ERL_NIF_TERM term) {
    return get_handle(env, trace_type, term);
}

const char* get_extent(ErlNifEnv* env, ERL_NIF_TERM term, fusile_dim* extent) {
    ErlNifSInt64 number = 0;
    int arity = 0;
    const ERL_NIF_TERM* parts = NULL;
    if (enif_get_int64(env, term, &number)) {
        *extent = (fusile_dim){.min = number};
        return NULL;
    }
    *extent = (fusile_dim){.min = 1, .max = INT64_MAX};
    if (enif_get_tuple(env, term, &arity, &parts) && arity == 2 &&
        enif_get_int64(env, parts[1], &number)) {
        extent->max = number;
        term = parts[0];
    }
    return get_string(env, term, &extent->text) == NULL
               ? NULL
               : "an extent is no integer, name, or name with a greatest value";
}

static const char* get_spec(ErlNifEnv* env, ERL_NIF_TERM term, fusile_spec* spec) {
    int arity = 0;
    unsigned ndim = 0;
    const ERL_NIF_TERM* parts = NULL;
    if (!enif_get_tuple(env, term, &arity, &parts) || arity != 3 ||
        !enif_get_list_length(env, parts[2], &ndim))
        return "an input has no name, type and shape";
    fusile_dim* shape = scratch(env, ndim * sizeof *shape);
    *spec = (fusile_spec){.ndim = (int)ndim, .shape = shape};
    const char* dtype = NULL;
    const char* problem = get_string(env, parts[0], &spec->name);
    if (problem == NULL) problem = get_string(env, parts[1], &dtype);
    ERL_NIF_TERM rest = parts[2];
    for (ERL_NIF_TERM item; problem == NULL && enif_get_list_cell(env, rest, &item, &rest);)
        problem = get_extent(env, item, shape++);
    if (problem != NULL) return problem;
    for (const char* name; (name = fusile_dtype_name(spec->dtype)) != NULL; ++spec->dtype) {
        if (strcmp(name, dtype) == 0) return NULL;
    }
    return "an input has an unknown type";
}

const char* get_specs(ErlNifEnv* env, ERL_NIF_TERM list, const fusile_spec** specs, size_t* count) {
    unsigned length = 0;
    if (!enif_get_list_length(env, list, &length)) return "the inputs are no list";
    fusile_spec* next = scratch(env, length * sizeof *next);
    *specs = next;
    *count = length;
    const char* problem = NULL;
    for (ERL_NIF_TERM item; problem == NULL && enif_get_list_cell(env, list, &item, &list);)
        problem = get_spec(env, item, next++);
    return problem;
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
