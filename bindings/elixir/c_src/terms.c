#include "terms.h"

#include <math.h>
#include <stdalign.h>
#include <string.h>

#include "tensors.h"

enum { MAX_NESTING = 6, MAX_ITEMS = 1 << 20, MAX_TEXT = 1 << 16 };

ERL_NIF_TERM make_text(ErlNifEnv* env, const char* text) {
    ERL_NIF_TERM term;
    const size_t size = strlen(text);
    memcpy(enif_make_new_binary(env, size, &term), text, size);
    return term;
}

ERL_NIF_TERM make_ok(ErlNifEnv* env, ERL_NIF_TERM value) {
    return enif_make_tuple2(env, enif_make_atom(env, "ok"), value);
}

ERL_NIF_TERM make_error(ErlNifEnv* env, const char* message) {
    return enif_make_tuple2(env, enif_make_atom(env, "error"), make_text(env, message));
}

ERL_NIF_TERM make_failure(ErlNifEnv* env, fusile_status status, const char* message) {
    if (status != FUSILE_MEMORY_ERROR) return make_error(env, message);
    return enif_make_tuple2(env, enif_make_atom(env, "no_memory"), make_text(env, message));
}

ERL_NIF_TERM make_results(ErlNifEnv* env, fusile_list* results) {
    ERL_NIF_TERM list = enif_make_list(env, 0);
    for (size_t i = fusile_list_size(results); i-- > 0;) {
        const fusile_tensor* member = fusile_list_tensor(results, i);
        fusile_tensor* tensor = NULL;
        const ERL_NIF_TERM value = member != NULL && fusile_retain(member, &tensor) == FUSILE_OK
                                       ? make_tensor(env, tensor)
                                       : make_error(env, fusile_last_error());
        const ERL_NIF_TERM name = make_text(env, fusile_list_name(results, i));
        list = enif_make_list_cell(env, enif_make_tuple2(env, name, value), list);
    }
    fusile_list_release(results);
    return list;
}

void* scratch(ErlNifEnv* env, size_t bytes) {
    ERL_NIF_TERM owner;
    unsigned char* room = enif_make_new_binary(env, bytes + alignof(fusile_arg), &owner);
    return room + -(uintptr_t)room % alignof(fusile_arg);
}

const char* get_name(ErlNifEnv* env, ERL_NIF_TERM atom) {
    enum { MAX_ATOM = 256 };
    char* name = scratch(env, MAX_ATOM);
    return enif_get_atom(env, atom, name, MAX_ATOM, ERL_NIF_LATIN1) > 0 ? name : "?";
}

/* Erlang has no floats for the infinities and NaN, and Nx writes them as these atoms. */
static fusile_arg from_atom(const char* name) {
    if (strcmp(name, "nil") == 0) return fusile_arg_none();
    if (strcmp(name, "true") == 0) return fusile_arg_bool(true);
    if (strcmp(name, "false") == 0) return fusile_arg_bool(false);
    if (strcmp(name, "nan") == 0) return fusile_arg_float(NAN);
    if (strcmp(name, "infinity") == 0) return fusile_arg_float(INFINITY);
    if (strcmp(name, "neg_infinity") == 0) return fusile_arg_float(-INFINITY);
    return fusile_arg_text(name);
}

static const char* get_nested(ErlNifEnv* env, ERL_NIF_TERM term, int depth, fusile_arg* argument);

static const char* get_list(ErlNifEnv* env, ERL_NIF_TERM list, int depth, fusile_arg* argument) {
    unsigned count = 0;
    if (!enif_get_list_length(env, list, &count)) return "a list is improper";
    if (count > MAX_ITEMS || depth > MAX_NESTING) return "a list is too long or too deep";
    fusile_arg* items = scratch(env, count * sizeof *items);
    *argument = fusile_arg_list(items, count);
    for (ERL_NIF_TERM item; enif_get_list_cell(env, list, &item, &list); ++items) {
        const char* problem = get_nested(env, item, depth + 1, items);
        if (problem != NULL) return problem;
    }
    return NULL;
}

static const char* get_text(ErlNifEnv* env, ErlNifBinary bytes, fusile_arg* argument) {
    if (bytes.size > MAX_TEXT || memchr(bytes.data, 0, bytes.size) != NULL)
        return "a string is too long, or has a null byte";
    char* text = memcpy(scratch(env, bytes.size + 1), bytes.data, bytes.size);
    text[bytes.size] = 0;
    *argument = fusile_arg_text(text);
    return NULL;
}

static const char* get_nested(ErlNifEnv* env, ERL_NIF_TERM term, int depth, fusile_arg* argument) {
    ErlNifSInt64 integer = 0;
    ErlNifUInt64 natural = 0;
    double real = 0;
    ErlNifBinary bytes;
    int arity = 0;
    const ERL_NIF_TERM* parts = NULL;
    if (enif_is_list(env, term)) return get_list(env, term, depth, argument);
    if (enif_inspect_binary(env, term, &bytes)) return get_text(env, bytes, argument);
    if (enif_get_tuple(env, term, &arity, &parts)) {
        if (arity != 2 || !enif_is_atom(env, parts[0]) || depth > MAX_NESTING)
            return get_list(env, enif_make_list_from_array(env, parts, arity), depth, argument);
        const char* problem = get_nested(env, parts[1], depth + 1, argument);
        argument->name = get_name(env, parts[0]);
        /* As `load` gives for a member that it cannot read. */
        const bool is_error = problem == NULL && argument->kind == FUSILE_ARG_TEXT &&
                              strcmp(argument->name, "error") == 0;
        return is_error ? argument->value.text : problem;
    }
    if (is_tensor(env, term)) {
        *argument = fusile_arg_tensor(NULL);
        return hold_tensor(env, term, &argument->value.tensor);
    }
    if (enif_get_int64(env, term, &integer)) {
        *argument = fusile_arg_int(integer);
    } else if (enif_get_uint64(env, term, &natural)) {
        *argument = fusile_arg_uint(natural);
    } else if (enif_get_double(env, term, &real)) {
        *argument = fusile_arg_float(real);
    } else if (enif_is_atom(env, term)) {
        *argument = from_atom(get_name(env, term));
    } else {
        return "an argument is no tensor, number of 64 bits, atom, string, list or tuple";
    }
    return NULL;
}

const char* get_argument(ErlNifEnv* env, ERL_NIF_TERM term, fusile_arg* argument) {
    return get_nested(env, term, 0, argument);
}

const char* get_string(ErlNifEnv* env, ERL_NIF_TERM term, const char** text) {
    ErlNifBinary bytes;
    if (!enif_inspect_binary(env, term, &bytes)) return "a name or a path is no string";
    fusile_arg argument = fusile_arg_none();
    const char* problem = get_text(env, bytes, &argument);
    *text = argument.value.text;
    return problem;
}

const char* get_tensors(ErlNifEnv* env, ERL_NIF_TERM list, const fusile_tensor*** tensors,
                        size_t* count) {
    fusile_arg argument;
    const char* problem = get_argument(env, list, &argument);
    if (problem != NULL) return problem;
    if (argument.kind != FUSILE_ARG_LIST) return "the tensors are no list";
    *count = argument.count;
    *tensors = scratch(env, argument.count * sizeof(fusile_tensor*));
    for (size_t i = 0; i < argument.count; ++i) {
        if (argument.value.items[i].kind != FUSILE_ARG_TENSOR) return "an item is no tensor";
        (*tensors)[i] = argument.value.items[i].value.tensor;
    }
    return NULL;
}
