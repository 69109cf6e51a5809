#include "graph_calls.h"

#include <string.h>

#include "graphs.h"
#include "roomy.h"
#include "terms.h"

static const char no_graph[] = "the argument is no graph";

/* The arguments and results of any of these functions. */
struct graph_call {
    fusile_trace* trace;
    const fusile_graph* graph;
    const fusile_graph* second;
    const char* text;
    const fusile_tensor** tensors;
    const fusile_spec* specs;
    size_t* integers;
    size_t count; /* of whichever of those three it takes */
    fusile_dim extent;

    fusile_graph* made;
    fusile_list* results;
};

/* Unless its arguments had a problem, runs `work`, and gives what that made. */
static ERL_NIF_TERM outcome_of(ErlNifEnv* env, const char* problem, fusile_status (*work)(void*),
                               struct graph_call* it) {
    if (problem != NULL) return make_error(env, problem);
    const fusile_status status = run_roomily(work, it, &problem);
    if (status != FUSILE_OK) return make_failure(env, status, problem);
    if (it->results != NULL) return make_ok(env, make_results(env, it->results));
    return make_ok(env, it->made != NULL ? make_graph(env, it->made) : make_text(env, it->text));
}

static fusile_status load_file(void* context) {
    struct graph_call* it = context;
    return fusile_graph_load(it->text, &it->made);
}

ERL_NIF_TERM load_graph(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    struct graph_call it = {0};
    return outcome_of(env, get_string(env, terms[0], &it.text), load_file, &it);
}

static fusile_status save_file(void* context) {
    const struct graph_call* it = context;
    return fusile_graph_save(it->graph, it->text);
}

ERL_NIF_TERM save_graph(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    struct graph_call it = {.graph = get_graph(env, terms[0])};
    if (it.graph == NULL) return make_error(env, no_graph);
    return outcome_of(env, get_string(env, terms[1], &it.text), save_file, &it);
}

static fusile_status run_on_inputs(void* context) {
    struct graph_call* it = context;
    return fusile_trace_run(it->trace, it->graph, it->tensors, it->count, &it->results);
}

ERL_NIF_TERM run_graph(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    struct graph_call it = {.trace = get_trace(env, terms[0]), .graph = get_graph(env, terms[1])};
    if (it.graph == NULL) return make_error(env, no_graph);
    return outcome_of(env, get_tensors(env, terms[2], &it.tensors, &it.count), run_on_inputs, &it);
}

ERL_NIF_TERM describe_graph(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    const fusile_graph* graph = get_graph(env, terms[0]);
    return graph != NULL ? make_ok(env, make_specs(env, graph)) : make_error(env, no_graph);
}

static fusile_status begin(void* context) {
    struct graph_call* it = context;
    return fusile_trace_begin(it->specs, it->count, &it->trace, &it->results);
}

ERL_NIF_TERM begin_trace(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    struct graph_call it = {0};
    const char* problem = get_specs(env, terms[0], &it.specs, &it.count);
    if (problem != NULL) return make_error(env, problem);
    const fusile_status status = run_roomily(begin, &it, &problem);
    if (status != FUSILE_OK) return make_failure(env, status, problem);
    return enif_make_tuple3(env, enif_make_atom(env, "ok"), make_trace(env, it.trace),
                            make_results(env, it.results));
}

static fusile_status finish(void* context) {
    struct graph_call* it = context;
    return fusile_trace_finish(it->trace, it->tensors, NULL, it->count, &it->made);
}

ERL_NIF_TERM finish_trace(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    struct graph_call it = {.trace = get_trace(env, terms[0])};
    return outcome_of(env, get_tensors(env, terms[1], &it.tensors, &it.count), finish, &it);
}

static const char* get_integers(ErlNifEnv* env, ERL_NIF_TERM list, struct graph_call* it) {
    unsigned length = 0;
    if (!enif_get_list_length(env, list, &length)) return "the places are no list";
    it->integers = scratch(env, length * sizeof *it->integers);
    for (ERL_NIF_TERM item; enif_get_list_cell(env, list, &item, &list);) {
        unsigned number = 0;
        if (!enif_get_uint(env, item, &number)) return "a place or a count is no integer from 0 up";
        it->integers[it->count++] = number;
    }
    return NULL;
}

static fusile_status transform(void* context) {
    struct graph_call* it = context;
    const fusile_graph* f = it->graph;
    if (strcmp(it->text, "cond") == 0) return fusile_graph_cond(f, it->second, &it->made);
    if (strcmp(it->text, "while") == 0) return fusile_graph_while(f, it->second, &it->made);
    if (strcmp(it->text, "scan") == 0 && it->count == 1)
        return fusile_graph_scan(f, it->integers[0], &it->extent, &it->made);
    if (strcmp(it->text, "vmap") == 0)
        return fusile_graph_vmap(f, it->integers, it->count, &it->extent, &it->made);
    if (strcmp(it->text, "vjp") == 0)
        return fusile_graph_vjp(f, it->integers, it->count, &it->made);
    if (strcmp(it->text, "jvp") == 0)
        return fusile_graph_jvp(f, it->integers, it->count, &it->made);
    return fusile_graph_value_and_grad(f, it->integers, it->count, &it->made);
}

ERL_NIF_TERM transform_graph(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    struct graph_call it = {.text = get_name(env, terms[0]),
                            .graph = get_graph(env, terms[1]),
                            .second = get_graph(env, terms[2])};
    const char* problem = it.graph != NULL ? get_integers(env, terms[3], &it) : no_graph;
    if (problem == NULL) problem = get_extent(env, terms[4], &it.extent);
    return outcome_of(env, problem, transform, &it);
}
