/* Each function gives {ok, Value} or {error, Message}. */

#include "roomy.h"
#include "terms.h"

static const char* const not_a_tensor = "the argument is no tensor";

struct op_call {
    const char* op;
    fusile_arg arguments;
    fusile_list* results;
};

static fusile_status call_op(void* context) {
    struct op_call* call = context;
    return fusile_call_list(call->op, call->arguments.value.items, call->arguments.count,
                            &call->results);
}

/* (Op, Arguments) to a list of {Name, Tensor}. */
static ERL_NIF_TERM call(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    fusile_arg op;
    struct op_call call = {0};
    const char* objection = get_argument(env, terms[0], &op);
    if (objection == NULL) objection = get_argument(env, terms[1], &call.arguments);
    if (objection != NULL) return make_error(env, objection);
    if (op.kind != FUSILE_ARG_TEXT || call.arguments.kind != FUSILE_ARG_LIST)
        return make_error(env, "a call takes an op's name and a list");
    call.op = op.value.text;
    if ((objection = run_roomily(call_op, &call)) != NULL) return make_error(env, objection);

    ERL_NIF_TERM list = enif_make_list(env, 0);
    for (size_t i = fusile_list_size(call.results); i-- > 0 && objection == NULL;) {
        fusile_tensor* tensor = NULL;
        if (fusile_retain(fusile_list_tensor(call.results, i), &tensor) != FUSILE_OK)
            objection = fusile_last_error();
        const ERL_NIF_TERM name = make_text(env, fusile_list_name(call.results, i));
        list =
            enif_make_list_cell(env, enif_make_tuple2(env, name, make_tensor(env, tensor)), list);
    }
    fusile_list_release(call.results);
    return objection == NULL ? make_ok(env, list) : make_error(env, objection);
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
    struct transfer it = {.model = get_tensor(env, terms[1])};
    if (it.model == NULL) return make_error(env, not_a_tensor);
    if (!enif_inspect_binary(env, terms[0], &it.bytes))
        return make_error(env, "the data is no binary");
    const char* objection = run_roomily(upload, &it);
    return objection == NULL ? make_ok(env, make_tensor(env, it.made)) : make_error(env, objection);
}

static ERL_NIF_TERM to_binary(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    struct transfer it = {.model = get_tensor(env, terms[0])};
    if (it.model == NULL) return make_error(env, not_a_tensor);
    if (!enif_alloc_binary(fusile_nbytes(it.model), &it.bytes))
        return make_error(env, "the host has no room for the tensor's bytes");
    const char* objection = run_roomily(download, &it);
    if (objection == NULL) return make_ok(env, enif_make_binary(env, &it.bytes));
    enif_release_binary(&it.bytes);
    return make_error(env, objection);
}

/* (Tensor) to {DType, Extents, Device}. */
static ERL_NIF_TERM describe(ErlNifEnv* env, int count, const ERL_NIF_TERM terms[]) {
    (void)count;
    const fusile_tensor* tensor = get_tensor(env, terms[0]);
    if (tensor == NULL) return make_error(env, not_a_tensor);
    ERL_NIF_TERM shape = enif_make_list(env, 0);
    for (int axis = fusile_ndim(tensor); axis-- > 0;)
        shape = enif_make_list_cell(env, enif_make_int64(env, fusile_shape(tensor)[axis]), shape);
    const ERL_NIF_TERM dtype = make_text(env, fusile_dtype_name(fusile_dtype_of(tensor)));
    const ERL_NIF_TERM device = make_text(env, fusile_device_name(fusile_device_of(tensor)));
    return make_ok(env, enif_make_tuple3(env, dtype, shape, device));
}

static int load(ErlNifEnv* env, void** state, ERL_NIF_TERM info) {
    (void)state;
    (void)info;
    return open_tensor_type(env) ? 0 : 1;
}

static int upgrade(ErlNifEnv* env, void** state, void** old_state, ERL_NIF_TERM info) {
    (void)old_state;
    return load(env, state, info);
}

static ErlNifFunc functions[] = {
    {"call", 2, call, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"from_binary_like", 2, from_binary_like, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"to_binary", 1, to_binary, ERL_NIF_DIRTY_JOB_CPU_BOUND},
    {"describe", 1, describe, 0},
};

ERL_NIF_INIT(Elixir.Fusile.NIF, functions, load, NULL, upgrade, NULL)
