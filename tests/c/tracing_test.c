/* Traces, transforms and runs functions from C, on the CPU and as if on CUDA. */

#include <pthread.h>

#include "check.h"

typedef const fusile_tensor* tensor;

#define T fusile_arg_tensor
#define OP(name, ...) op(name, ARRAY(fusile_arg, __VA_ARGS__))
#define BEGIN(...) begin(ARRAY(fusile_spec, __VA_ARGS__))
#define FINISH(...) finish(ARRAY(tensor, __VA_ARGS__))
#define RUN(graph, ...) run(graph, ARRAY(tensor, __VA_ARGS__))
#define VECTOR(...) floats(1, ARRAY(float, __VA_ARGS__))
#define NUMBER(x) floats(0, ARRAY(float, x))
#define GAVE(list, index, ...) \
    CHECK(holds(fusile_list_tensor(list, index), ARRAY(float, __VA_ARGS__)))

static const fusile_dim three = {.min = 3};
static const fusile_dim length = {"length", 1, 8};
static const fusile_spec number = {.dtype = FUSILE_FLOAT32};
static const fusile_spec vector = {.dtype = FUSILE_FLOAT32, .ndim = 1, .shape = &length};

static fusile_device* device;
static fusile_trace* trace; /* null outside a trace */
static fusile_list* inputs;

/* What the helpers made, which `main` releases. */
enum { ROOM = 256 };
static fusile_tensor* tensors[ROOM];
static fusile_list* lists[ROOM];
static fusile_graph* graphs[ROOM];
static size_t made;

static tensor op(const char* name, const fusile_arg* args, size_t count) {
    CHECK(!fusile_trace_call(trace, name, args, count, &tensors[made]));
    return tensors[made++];
}

static const fusile_list* run(const fusile_graph* graph, const tensor* given, size_t count) {
    CHECK(!fusile_trace_run(trace, graph, given, count, &lists[made]));
    return lists[made++];
}

static tensor floats(int ndim, const float* values, size_t count) {
    CHECK(!fusile_from_bytes(values, count * sizeof *values, FUSILE_FLOAT32,
                             &(int64_t){(int64_t)count}, ndim, device, &tensors[made]));
    return tensors[made++];
}

static void begin(const fusile_spec* specs, size_t count) {
    CHECK(!fusile_trace_begin(specs, count, &trace, &inputs));
    lists[made++] = inputs;
}

static fusile_arg input(size_t place) { return T(fusile_list_tensor(inputs, place)); }

static const fusile_graph* finish(const tensor* outputs, size_t count) {
    CHECK(!fusile_trace_finish(trace, outputs, NULL, count, &graphs[made]));
    fusile_trace_release(trace);
    trace = NULL;
    return graphs[made++];
}

static fusile_graph* latest;

static const fusile_graph* transformed(fusile_status status) {
    CHECK(status == FUSILE_OK);
    return graphs[made++] = status == FUSILE_OK ? latest : NULL;
}
#define TRANSFORM(name, ...) transformed(fusile_graph_##name(__VA_ARGS__, &latest))

static bool holds(tensor x, const float* expected, size_t count) {
    float found[8];
    bool is_same = fusile_device_of(x) == device &&
                   fusile_to_bytes(x, found, count * sizeof *found) == FUSILE_OK;
    for (size_t i = 0; is_same && i < count; ++i) is_same = found[i] == expected[i];
    return is_same;
}

/* `sum(scale * x^3)` */
static const fusile_graph* sum_of_cubes(void) {
    BEGIN(vector, number);
    const tensor cubes = OP("multiply", input(0), T(OP("square", input(0))));
    return FINISH(OP("sum", T(OP("multiply", input(1), T(cubes)))));
}

static void test_a_graph_has_weights_and_named_sizes(void) {
    const tensor weight = NUMBER(10);
    BEGIN(vector);
    const tensor x = fusile_list_tensor(inputs, 0);
    CHECK(fusile_ndim(x) == 1 && fusile_shape(x) == NULL && fusile_nbytes(x) == 0);
    const tensor ramp = OP("arange", fusile_arg_extent(x, 0));
    const fusile_graph* f = FINISH(OP("add", T(ramp), T(OP("multiply", T(x), T(weight)))));
    CHECK(strcmp(fusile_graph_output(f, 0)->shape[0].text, "length") == 0);
    GAVE(RUN(f, VECTOR(1, 2)), 0, 10, 21);
    GAVE(RUN(f, VECTOR(3, 2, 1)), 0, 30, 21, 12);
}

static void test_derivatives(void) {
    const fusile_graph* f = sum_of_cubes();
    const fusile_list* y =
        RUN(TRANSFORM(value_and_grad, f, ARRAY(size_t, 1, 0)), VECTOR(1, 2), NUMBER(2));
    GAVE(y, 0, 18);
    GAVE(y, 1, 9);
    GAVE(y, 2, 6, 24);
    GAVE(RUN(TRANSFORM(vjp, f, ARRAY(size_t, 0)), VECTOR(1, 2), NUMBER(2), NUMBER(-1)), 1, -6, -24);

    /* A Hessian-vector product. */
    const fusile_graph* slope = TRANSFORM(value_and_grad, f, ARRAY(size_t, 0));
    y = RUN(TRANSFORM(jvp, slope, ARRAY(size_t, 0)), VECTOR(1, 2), NUMBER(2), VECTOR(1, 10));
    GAVE(y, 2, 246);
    GAVE(y, 3, 12, 240);
}

static void test_vmap(void) {
    const fusile_graph* f = TRANSFORM(vmap, sum_of_cubes(), ARRAY(size_t, 1), &three);
    GAVE(RUN(f, VECTOR(1, 2), VECTOR(1, 2, 3)), 0, 9, 18, 27);
}

static void test_a_branch_is_a_step_and_has_a_gradient(void) {
    BEGIN(number);
    const fusile_graph* square = FINISH(OP("square", input(0)));
    BEGIN(number);
    const fusile_graph* negate = FINISH(OP("negative", input(0)));
    const fusile_graph* either = TRANSFORM(cond, square, negate);
    BEGIN(number);
    const tensor is_positive = OP("greater", input(0), fusile_arg_int(0));
    const fusile_list* chosen = RUN(either, is_positive, fusile_list_tensor(inputs, 0));
    const fusile_graph* f = FINISH(fusile_list_tensor(chosen, 0));
    const fusile_graph* slope = TRANSFORM(value_and_grad, f, ARRAY(size_t, 0));
    GAVE(RUN(slope, NUMBER(3)), 1, 6);
    GAVE(RUN(slope, NUMBER(-3)), 1, -1);
}

static void test_loops(void) {
    BEGIN(number, number);
    const fusile_graph* is_short = FINISH(OP("less", input(0), input(1)));
    BEGIN(number, number);
    const fusile_graph* doubled =
        FINISH(OP("add", input(0), input(0)), fusile_list_tensor(inputs, 1));
    GAVE(RUN(TRANSFORM(while, is_short, doubled), NUMBER(3), NUMBER(100)), 0, 192);
    GAVE(RUN(TRANSFORM(scan, doubled, 2, &three), NUMBER(3), NUMBER(0)), 0, 24);

    BEGIN(number, number);
    const tensor product = OP("multiply", input(0), input(1));
    const fusile_graph* step = FINISH(product, product);
    const fusile_graph* products = TRANSFORM(scan, step, 1, &length);
    const fusile_list* y =
        RUN(TRANSFORM(value_and_grad, products, ARRAY(size_t, 1)), NUMBER(1), VECTOR(2, 3, 4));
    GAVE(y, 1, 2, 6, 24);
    GAVE(y, 2, 12, 8, 6);
}

static void* square_in_trace(void* x) {
    *(tensor*)x = OP("square", T(*(tensor*)x));
    return NULL;
}

static void test_a_trace_belongs_to_no_thread(void) {
    BEGIN(number);
    tensor x = fusile_list_tensor(inputs, 0);
    for (int turn = 0; turn < 2; ++turn) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, square_in_trace, &x) && !pthread_join(thread, NULL));
    }

    /* Meanwhile this thread computes, and begins and finishes another trace. */
    fusile_trace* open = trace;
    trace = NULL;
    const fusile_graph* other = sum_of_cubes();
    GAVE(RUN(other, VECTOR(2), NUMBER(1)), 0, 8);
    trace = open;
    const fusile_graph* f = FINISH(x);
    GAVE(RUN(f, NUMBER(3)), 0, 81);
}

static void test_mistakes_in_a_trace(void) {
    fusile_trace* none = NULL;
    fusile_list* list = NULL;
    fusile_graph* graph = NULL;
    fusile_tensor* y = NULL;
    const fusile_spec negative = {.ndim = 1, .shape = &(fusile_dim){.min = -1}};
    FAILS(fusile_trace_begin(&negative, 1, &none, &list), FUSILE_SHAPE_ERROR, "-1");
    FAILS(fusile_trace_begin(&(fusile_spec){.ndim = 1}, 1, &none, &list), FUSILE_VALUE_ERROR,
          "null");
    FAILS(fusile_trace_finish(NULL, NULL, NULL, 0, &graph), FUSILE_VALUE_ERROR, "null");

    BEGIN(number);
    const tensor older = fusile_list_tensor(inputs, 0);
    fusile_trace* first = trace;
    FAILS(fusile_to_bytes(older, &(float){0}, sizeof(float)), FUSILE_VALUE_ERROR, "tracing");
    FAILS(fusile_trace_call(trace, "arange", ARRAY(fusile_arg, fusile_arg_extent(older, 0)), &y),
          FUSILE_SHAPE_ERROR, "no axis 0");
    BEGIN(number);
    const tensor mixed = OP("add", T(older), input(0));
    FAILS(fusile_trace_finish(first, &mixed, NULL, 1, &graph), FUSILE_VALUE_ERROR, "escaped");
    FAILS(fusile_trace_finish(trace, &mixed, NULL, 1, &graph), FUSILE_VALUE_ERROR, "tracing");
    fusile_trace_release(first);
    const fusile_graph* nothing = finish(NULL, 0);
    FAILS(fusile_graph_while(nothing, nothing, &graph), FUSILE_VALUE_ERROR, "no output");
    CHECK(none == NULL && list == NULL && graph == NULL && y == NULL);
}

static void test_mistakes_in_a_transform(void) {
    fusile_graph* graph = NULL;
    const fusile_graph* f = sum_of_cubes();
    BEGIN(vector, number);
    const fusile_graph* g = FINISH(OP("sin", input(0)));
    FAILS(fusile_graph_value_and_grad(g, ARRAY(size_t, 0), &graph), FUSILE_SHAPE_ERROR, "sum it");
    FAILS(fusile_graph_vjp(f, ARRAY(size_t, 2), &graph), FUSILE_VALUE_ERROR, "place 2");
    FAILS(fusile_graph_jvp(f, ARRAY(size_t, 0, 0), &graph), FUSILE_VALUE_ERROR, "twice");
    FAILS(fusile_graph_vmap(f, NULL, 0, &three, &graph), FUSILE_VALUE_ERROR, "empty");
    FAILS(fusile_graph_cond(f, g, &graph), FUSILE_SHAPE_ERROR, "branches");
    FAILS(fusile_graph_while(f, g, &graph), FUSILE_VALUE_ERROR, "state");
    FAILS(fusile_graph_scan(f, 2, &three, &graph), FUSILE_VALUE_ERROR, "carry 2");
    FAILS(fusile_graph_cond(f, NULL, &graph), FUSILE_VALUE_ERROR, "null");
    CHECK(graph == NULL);
}

static void release_all(void) {
    while (made > 0) {
        --made;
        fusile_release(tensors[made]);
        fusile_list_release(lists[made]);
        fusile_graph_release(graphs[made]);
        tensors[made] = NULL;
        lists[made] = NULL;
        graphs[made] = NULL;
    }
}

int main(void) {
    const char* names[] = {"cpu", "check:cuda"};
    for (size_t i = 0; i < COUNT(names); ++i) {
        CHECK(!fusile_device_open(names[i], &device));
        test_a_graph_has_weights_and_named_sizes();
        test_derivatives();
        test_vmap();
        test_a_branch_is_a_step_and_has_a_gradient();
        test_loops();
        test_a_trace_belongs_to_no_thread();
        test_mistakes_in_a_trace();
        test_mistakes_in_a_transform();
        release_all();
    }
    return failures > 0;
}
