/* Fusile for C, and for any language that can call C. Every function is thread-safe, and one
   that fails leaves its outputs as they were. */

#ifndef FUSILE_H
#define FUSILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <fusile/status.h>

/* An enum from C may hold any int, which C++ has to be told. */
#ifdef __cplusplus
#define FUSILE_ANY_INT : int
extern "C" {
#else
#define FUSILE_ANY_INT
#endif

/** The message of this thread's last failure, until its next. */
const char* fusile_last_error(void);
/** "major.minor.patch" */
const char* fusile_version(void);

typedef enum fusile_dtype FUSILE_ANY_INT {
    FUSILE_BOOL,
    FUSILE_INT8,
    FUSILE_INT16,
    FUSILE_INT32,
    FUSILE_INT64,
    FUSILE_UINT8,
    FUSILE_UINT16,
    FUSILE_UINT32,
    FUSILE_UINT64,
    FUSILE_FLOAT16,
    FUSILE_BFLOAT16,
    FUSILE_FLOAT32,
    FUSILE_FLOAT64,
    FUSILE_COMPLEX64,
    FUSILE_COMPLEX128,
    FUSILE_FLOAT8_E4M3FN,
    FUSILE_FLOAT8_E5M2
} fusile_dtype;

/** "float32", or null for a number that is no dtype. */
const char* fusile_dtype_name(int dtype);

/** A device stays open, and is never released. Where one is taken, null is the default device. */
typedef struct fusile_device fusile_device;

/** "cpu", "cuda", "cuda:1", "opencl", "webgpu" */
fusile_status fusile_device_open(const char* name, fusile_device** device);
const char* fusile_device_name(const fusile_device* device);
/** Gives the number of devices that can be opened, and as many of them as there is room for. */
fusile_status fusile_devices(fusile_device** devices, size_t room, size_t* count);

/** An immutable array, evaluated when it is read. Release each that a function gives. */
typedef struct fusile_tensor fusile_tensor;

/** A copy of `bytes` of row-major host memory, which must fill the shape. */
fusile_status fusile_from_bytes(const void* data, size_t bytes, fusile_dtype dtype,
                                const int64_t* shape, int ndim, const fusile_device* device,
                                fusile_tensor** tensor);
/** No copy: `data` is in the device's memory, and must stay unchanged until `release(context)` is
    called, which a failure never does. `strides`, in elements, and `release` may be null. */
fusile_status fusile_borrow(const void* data, fusile_dtype dtype, const int64_t* shape,
                            const int64_t* strides, int ndim, const fusile_device* device,
                            void (*release)(void* context), void* context, fusile_tensor** tensor);
/** Evaluates the tensor, and copies it to exactly `fusile_nbytes` of host memory. */
fusile_status fusile_to_bytes(const fusile_tensor* tensor, void* data, size_t bytes);
/** The address of its row-major elements on its device, for as long as the handle lives. */
fusile_status fusile_data_pointer(const fusile_tensor* tensor, const void** data);
/** Another handle of the same tensor. */
fusile_status fusile_retain(const fusile_tensor* tensor, fusile_tensor** copy);
void fusile_release(fusile_tensor* tensor);

/** Of a null tensor these give 0. So do `fusile_shape` and `fusile_nbytes` of one whose extents
    depend on a trace's named sizes. */
int fusile_ndim(const fusile_tensor* tensor);
const int64_t* fusile_shape(const fusile_tensor* tensor);
size_t fusile_nbytes(const fusile_tensor* tensor);
fusile_dtype fusile_dtype_of(const fusile_tensor* tensor);
fusile_device* fusile_device_of(const fusile_tensor* tensor);

/** What tensors hold on all devices. A garbage collector cannot see that for itself. */
size_t fusile_live_bytes(void);

/** Several tensors, perhaps with names. Release each list that a function gives. */
typedef struct fusile_list fusile_list;

size_t fusile_list_size(const fusile_list* list);
/** These belong to the list, and are null past its end. The tensor is also null for a file's member
    whose dtype Fusile lacks, which `fusile_last_error` then names. */
const fusile_tensor* fusile_list_tensor(const fusile_list* list, size_t index);
const char* fusile_list_name(const fusile_list* list, size_t index);
void fusile_list_release(fusile_list* list);

typedef enum fusile_kind FUSILE_ANY_INT {
    FUSILE_ARG_NONE,
    FUSILE_ARG_BOOL,
    FUSILE_ARG_INT,
    FUSILE_ARG_UINT,
    FUSILE_ARG_FLOAT,
    FUSILE_ARG_COMPLEX,
    FUSILE_ARG_TEXT, /**< also an enumerator, a dtype or a device, by its name */
    FUSILE_ARG_TENSOR,
    FUSILE_ARG_INTS,
    FUSILE_ARG_LIST,
    FUSILE_ARG_EXTENT
} fusile_kind;

/** An argument of an op. The functions below make them; they only point to what they are given. */
typedef struct fusile_arg {
    fusile_kind kind;
    const char* name; /**< of an option; null for a positional argument */
    size_t count;
    union {
        int64_t integer;
        uint64_t natural;
        double parts[2];
        const char* text;
        const fusile_tensor* tensor;
        const int64_t* integers;
        const struct fusile_arg* items;
    } value;
} fusile_arg;

fusile_arg fusile_arg_none(void);
fusile_arg fusile_arg_bool(bool value);
fusile_arg fusile_arg_int(int64_t value);
fusile_arg fusile_arg_uint(uint64_t value);
fusile_arg fusile_arg_float(double value);
fusile_arg fusile_arg_complex(double real, double imaginary);
fusile_arg fusile_arg_text(const char* text);
fusile_arg fusile_arg_dtype(fusile_dtype dtype);
fusile_arg fusile_arg_device(const fusile_device* device);
fusile_arg fusile_arg_tensor(const fusile_tensor* tensor);
fusile_arg fusile_arg_ints(const int64_t* values, size_t count);
fusile_arg fusile_arg_list(const fusile_arg* items, size_t count);
/** The extent of one of a tensor's axes, which in a trace may depend on named sizes. */
fusile_arg fusile_arg_extent(const fusile_tensor* tensor, size_t axis);
fusile_arg fusile_arg_named(const char* name, fusile_arg value);

/** Calls the C++ op of this name: "add", "sum", "nn.linear". Its arguments come in their order,
    and its options and its `device` by name. `result` is null for an op that gives nothing. */
fusile_status fusile_call(const char* op, const fusile_arg* args, size_t count,
                          fusile_tensor** result);
/** For an op that gives several tensors. */
fusile_status fusile_call_list(const char* op, const fusile_arg* args, size_t count,
                               fusile_list** results);
/** The ops in alphabetical order, and then null. */
const char* fusile_op_name(size_t index);

/** .npy, .npz, .safetensors or .safetensors.index.json, by the extension. The one tensor of a .npy
    has the name "". */
fusile_status fusile_load(const char* path, const fusile_device* device, fusile_list** tensors);
/** `names` may be null for a .npy. */
fusile_status fusile_save(const char* path, const char* const* names,
                          const fusile_tensor* const* tensors, size_t count);

/** A function that was traced, or saved as a .fusile file. It runs on any device, at any sizes
    within its bounds, and is compiled when it first does. Release each that a function gives. */
typedef struct fusile_graph fusile_graph;

/** An extent of a graph's input or output. To give one, write `{.min = 784}` if it is fixed, and
    `{"batch", 1, 64}` for a named size. */
typedef struct fusile_dim {
    const char* text; /**< "784", "batch", "2 * length + 1" */
    int64_t min;
    int64_t max; /**< `min` if the extent is fixed, and INT64_MAX if it has no bound */
} fusile_dim;

typedef struct fusile_spec {
    const char* name;
    fusile_dtype dtype;
    int ndim;
    const fusile_dim* shape;
} fusile_spec;

/** Verifies the file, and runs nothing of it. */
fusile_status fusile_graph_load(const char* path, fusile_graph** graph);
fusile_status fusile_graph_save(const fusile_graph* graph, const char* path);
/** On the device of the inputs. The outputs have their names, and may outlive the graph. */
fusile_status fusile_graph_run(const fusile_graph* graph, const fusile_tensor* const* inputs,
                               size_t count, fusile_list** outputs);
void fusile_graph_release(fusile_graph* graph);

size_t fusile_graph_input_count(const fusile_graph* graph);
size_t fusile_graph_output_count(const fusile_graph* graph);
/** These belong to the graph, and are null past the count. */
const fusile_spec* fusile_graph_input(const fusile_graph* graph, size_t index);
const fusile_spec* fusile_graph_output(const fusile_graph* graph, size_t index);
/** One line for each op. It belongs to the graph, and is null after a failure. */
const char* fusile_graph_text(const fusile_graph* graph);

/** A graph in the making. It calls nothing back and belongs to no thread, and any number may be
    open at once. Its tensors are of no use in another trace. */
typedef struct fusile_trace fusile_trace;

/** Gives a stand-in for each input, which has no value. An input's name may be null. */
fusile_status fusile_trace_begin(const fusile_spec* inputs, size_t count, fusile_trace** trace,
                                 fusile_list** stand_ins);
/** `fusile_call`, `fusile_call_list` and `fusile_graph_run`, as steps of the trace. A tensor from
    outside it becomes a weight. With a null trace they are just those functions. */
fusile_status fusile_trace_call(fusile_trace* trace, const char* op, const fusile_arg* args,
                                size_t count, fusile_tensor** result);
fusile_status fusile_trace_call_list(fusile_trace* trace, const char* op, const fusile_arg* args,
                                     size_t count, fusile_list** results);
fusile_status fusile_trace_run(fusile_trace* trace, const fusile_graph* graph,
                               const fusile_tensor* const* inputs, size_t count,
                               fusile_list** outputs);
/** The graph that computes these outputs. `names` may be null. The trace stays open. */
fusile_status fusile_trace_finish(fusile_trace* trace, const fusile_tensor* const* outputs,
                                  const char* const* names, size_t count, fusile_graph** graph);
void fusile_trace_release(fusile_trace* trace);

/* Transforms. Each makes a graph of others, which it may outlive, and they nest in any order.
   The new graph's inputs and outputs have the default names. `by` lists the places of the inputs
   to differentiate by. */

/** Gives the outputs of `f`, and then the gradients of the first, which is one real number. */
fusile_status fusile_graph_value_and_grad(const fusile_graph* f, const size_t* by, size_t count,
                                          fusile_graph** graph);
/** Takes the inputs of `f` and a cotangent for each output. Gives the outputs, and then a
    cotangent for each of `by`. */
fusile_status fusile_graph_vjp(const fusile_graph* f, const size_t* by, size_t count,
                               fusile_graph** graph);
/** Takes the inputs of `f` and a tangent for each of `by`. Gives the outputs, and then their
    tangents. */
fusile_status fusile_graph_jvp(const fusile_graph* f, const size_t* by, size_t count,
                               fusile_graph** graph);
/** The inputs at the places in `mapped`, and all outputs, gain a first axis of extent `batch`. */
fusile_status fusile_graph_vmap(const fusile_graph* f, const size_t* mapped, size_t count,
                                const fusile_dim* batch, fusile_graph** graph);
/** Takes a bool without axes, and then the inputs that both branches take. Only one runs. */
fusile_status fusile_graph_cond(const fusile_graph* if_true, const fusile_graph* if_false,
                                fusile_graph** graph);
/** `while (test(state)) state = body(state);`, where the state is all the inputs. It has no
    reverse derivatives. */
fusile_status fusile_graph_while(const fusile_graph* test, const fusile_graph* body,
                                 fusile_graph** graph);
/** A loop of `steps` passes. The first `carried` inputs and outputs of `body` are its state. The
    others gain a first axis, with a position for each pass. */
fusile_status fusile_graph_scan(const fusile_graph* body, size_t carried, const fusile_dim* steps,
                                fusile_graph** graph);

#ifdef __cplusplus
}
#endif

#endif
