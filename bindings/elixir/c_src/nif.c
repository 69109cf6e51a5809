/* A function gives {ok, Value} or {error, Message}, or {no_memory, Message} if collecting garbage
   may help. */

#include <stdatomic.h>

#include "graph_calls.h"
#include "graphs.h"
#include "roomy.h"
#include "tensors.h"
#include "terms.h"

struct op_call {
    fusile_trace* trace;
    const char* op;
    fusile_arg arguments;
    fusile_list* results;
};

static fusile_status call_op(void* context) {
    struct op_call* call = context;
    return fusile_trace_call_list(call->trace, call->op, call->arguments.value.items,
                                  call->arguments.count, &call->results);
}

/* (Trace or nil, Op, Arguments) to its results. */
static ERL_NIF_TERM call(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    fusile_arg op;
    struct op_call call = {.trace = get_trace(env, terms[0])};
    const char* problem = get_argument(env, terms[1], &op);
    if (problem == NULL) problem = get_argument(env, terms[2], &call.arguments);
    if (problem != NULL) return make_error(env, problem);
    if (op.kind != FUSILE_ARG_TEXT || call.arguments.kind != FUSILE_ARG_LIST)
        return make_error(env, "a call takes an op's name and a list");
    call.op = op.value.text;
    const fusile_status status = run_roomily(call_op, &call, &problem);
    if (status != FUSILE_OK) return make_failure(env, status, problem);
    return make_ok(env, make_results(env, call.results));
}

struct transfer {
    ErlNifBinary bytes;
    const fusile_tensor* model;
    fusile_tensor* made;
};

static fusile_status upload(void* context) {
    struct transfer* it = context;
    return fusile_from_bytes(it->bytes.data, it->bytes.size, fusile_dtype_of(it->model),
                             fusile_shape(it->model), fusile_ndim(it->model),
                             fusile_device_of(it->model), &it->made);
}

static fusile_status download(void* context) {
    const struct transfer* it = context;
    return fusile_to_bytes(it->model, it->bytes.data, it->bytes.size);
}

/* (Binary, Model) to a tensor with the model's dtype, shape and device. */
static ERL_NIF_TERM from_binary_like(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    struct transfer it = {0};
    const char* problem = hold_tensor(env, terms[1], &it.model);
    if (problem != NULL) return make_error(env, problem);
    if (!enif_inspect_binary(env, terms[0], &it.bytes))
        return make_error(env, "the data is no binary");
    const fusile_status status = run_roomily(upload, &it, &problem);
    if (status != FUSILE_OK) return make_failure(env, status, problem);
    return make_ok(env, make_tensor(env, it.made));
}

static ERL_NIF_TERM to_binary(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    struct transfer it = {0};
    const char* problem = hold_tensor(env, terms[0], &it.model);
    if (problem != NULL) return make_error(env, problem);
    if (!enif_alloc_binary(fusile_nbytes(it.model), &it.bytes))
        return make_error(env, "the host has no room for the tensor's bytes");
    const fusile_status status = run_roomily(download, &it, &problem);
    if (status == FUSILE_OK) return make_ok(env, enif_make_binary(env, &it.bytes));
    enif_release_binary(&it.bytes);
    return make_failure(env, status, problem);
}

/* (Tensor) to {DType, Extents, Device}. */
static ERL_NIF_TERM describe(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    const fusile_tensor* tensor = NULL;
    const char* problem = hold_tensor(env, terms[0], &tensor);
    if (problem != NULL) return make_error(env, problem);
    if (fusile_ndim(tensor) > 0 && fusile_shape(tensor) == NULL)
        return make_error(env, fusile_last_error());
    ERL_NIF_TERM shape = enif_make_list(env, 0);
    for (int axis = fusile_ndim(tensor); axis-- > 0;)
        shape = enif_make_list_cell(env, enif_make_int64(env, fusile_shape(tensor)[axis]), shape);
    const ERL_NIF_TERM dtype = make_text(env, fusile_dtype_name(fusile_dtype_of(tensor)));
    const ERL_NIF_TERM device = make_text(env, fusile_device_name(fusile_device_of(tensor)));
    return make_ok(env, enif_make_tuple3(env, dtype, shape, device));
}

static ERL_NIF_TERM deallocate(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    if (!is_tensor(env, terms[0])) return make_error(env, "the argument is no tensor");
    const bool was_live = deallocate_tensor(env, terms[0]);
    return make_ok(env, enif_make_atom(env, was_live ? "deallocated" : "already_deallocated"));
}

/* () to a bare {Live, Grown}: the bytes that tensors hold, and the sum of all the rises in that. */
static ERL_NIF_TERM memory(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    (void)terms;
    static atomic_size_t last_seen;
    static atomic_size_t grown;
    const size_t live = fusile_live_bytes();
    const size_t before = atomic_exchange(&last_seen, live);
    if (live > before) grown += live - before;
    return enif_make_tuple2(env, enif_make_uint64(env, live), enif_make_uint64(env, grown));
}

/* The function, and then the release of the tensors that it held. */
#define RELEASING(function)                                                \
    static ERL_NIF_TERM releasing_##function(ErlNifEnv* env, int count,    \
                                             const ERL_NIF_TERM terms[]) { \
        const ERL_NIF_TERM result = function(env, count, terms);           \
        release_held_tensors();                                            \
        return result;                                                     \
    }

RELEASING(call)
RELEASING(from_binary_like)
RELEASING(to_binary)
RELEASING(describe)
RELEASING(finish_trace)
RELEASING(run_graph)

static int load(ErlNifEnv* env, void** state, ERL_NIF_TERM info) {
    (void)state;
    (void)info;
    return open_tensor_type(env) && open_graph_types(env) ? 0 : 1;
}

static int upgrade(ErlNifEnv* env, void** state, void** old_state, ERL_NIF_TERM info) {
    (void)old_state;
    return load(env, state, info);
}

static ErlNifFunc functions[] = {
    {"call", 3, releasing_call, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"from_binary_like", 2, releasing_from_binary_like, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"to_binary", 1, releasing_to_binary, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"describe", 1, releasing_describe, 0},
    {"deallocate", 1, deallocate, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"load_graph", 1, load_graph, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"save_graph", 2, save_graph, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"run_graph", 3, releasing_run_graph, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"begin_trace", 1, begin_trace, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"finish_trace", 2, releasing_finish_trace, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"transform_graph", 5, transform_graph, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"describe_graph", 1, describe_graph, 0},
    {"memory", 0, memory, 0},
};

ERL_NIF_INIT(Elixir.Fusile.NIF, functions, load, NULL, upgrade, NULL)
