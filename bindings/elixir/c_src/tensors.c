#include "tensors.h"

#include <pthread.h>

struct resource {
    pthread_mutex_t mutex;
    fusile_tensor* handle; /* null once it is deallocated */
};

struct hold {
    fusile_tensor* handle;
    struct hold* next;
};

static ErlNifResourceType* tensor_type;
static _Thread_local struct hold* holds;

static void destroy_resource(ErlNifEnv* env, void* object) {
    (void)env;
    struct resource* resource = object;
    fusile_release(resource->handle);
    pthread_mutex_destroy(&resource->mutex);
}

bool open_tensor_type(ErlNifEnv* env) {
    tensor_type = enif_open_resource_type(env, NULL, "tensor", destroy_resource,
                                          ERL_NIF_RT_CREATE | ERL_NIF_RT_TAKEOVER, NULL);
    return tensor_type != NULL;
}

ERL_NIF_TERM make_tensor(ErlNifEnv* env, fusile_tensor* tensor) {
    struct resource* resource = enif_alloc_resource(tensor_type, sizeof *resource);
    pthread_mutex_init(&resource->mutex, NULL);
    resource->handle = tensor;
    const ERL_NIF_TERM term = enif_make_resource(env, resource);
    enif_release_resource(resource);
    return term;
}

static struct resource* get_resource(ErlNifEnv* env, ERL_NIF_TERM term) {
    void* resource = NULL;
    return enif_get_resource(env, term, tensor_type, &resource) ? resource : NULL;
}

bool is_tensor(ErlNifEnv* env, ERL_NIF_TERM term) { return get_resource(env, term) != NULL; }

const char* hold_tensor(ErlNifEnv* env, ERL_NIF_TERM term, const fusile_tensor** tensor) {
    struct resource* resource = get_resource(env, term);
    if (resource == NULL) return "the argument is no tensor";
    struct hold* hold = enif_alloc(sizeof *hold);
    if (hold == NULL) return "the host is out of memory";
    *hold = (struct hold){.next = holds};
    holds = hold;

    const char* problem = NULL;
    pthread_mutex_lock(&resource->mutex);
    if (resource->handle == NULL) {
        problem = "the tensor has been deallocated";
    } else if (fusile_retain(resource->handle, &hold->handle) != FUSILE_OK) {
        problem = fusile_last_error();
    }
    pthread_mutex_unlock(&resource->mutex);
    *tensor = hold->handle;
    return problem;
}

void release_held_tensors(void) {
    while (holds != NULL) {
        struct hold* hold = holds;
        holds = hold->next;
        fusile_release(hold->handle);
        enif_free(hold);
    }
}

bool deallocate_tensor(ErlNifEnv* env, ERL_NIF_TERM term) {
    struct resource* resource = get_resource(env, term);
    pthread_mutex_lock(&resource->mutex);
    fusile_tensor* handle = resource->handle;
    resource->handle = NULL;
    pthread_mutex_unlock(&resource->mutex);
    const bool was_live = handle != NULL;
    fusile_release(handle);
    return was_live;
}
