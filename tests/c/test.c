/* The C interface, from C. Its arguments are a folder to write in, and scores.fusile. */

#include "check.h"

#define CALL(op, result, ...) fusile_call(op, ARRAY(fusile_arg, __VA_ARGS__), result)

static const float numbers[] = {1, 2, 3, 4, 5, 6};
static const int64_t two_by_three[] = {2, 3};

/* Releases the tensor. */
static bool holds(fusile_tensor* tensor, const float* expected, size_t count) {
    float found[COUNT(numbers)];
    const size_t bytes = count * sizeof *found;
    const bool is_same =
        fusile_to_bytes(tensor, found, bytes) == FUSILE_OK && memcmp(found, expected, bytes) == 0;
    fusile_release(tensor);
    return is_same;
}

static void test_a_tensor_describes_itself(const fusile_tensor* x) {
    CHECK(fusile_ndim(x) == 2 && fusile_shape(x)[1] == 3 && fusile_nbytes(x) == sizeof numbers);
    CHECK(strcmp(fusile_dtype_name(fusile_dtype_of(x)), "float32") == 0);
    CHECK(strcmp(fusile_device_name(fusile_device_of(x)), "cpu") == 0);
    const void* data = NULL;
    CHECK(fusile_data_pointer(x, &data) == FUSILE_OK && ((const float*)data)[5] == 6);
    fusile_tensor* copy = NULL;
    CHECK(fusile_retain(x, &copy) == FUSILE_OK && holds(copy, numbers, 6));
}

static void test_ops_take_every_kind_of_argument(const fusile_tensor* x) {
    const fusile_arg matrix = fusile_arg_tensor(x);
    fusile_tensor* y = NULL;
    CHECK(!CALL("multiply", &y, matrix, fusile_arg_float(0.5)));
    CHECK(holds(y, (float[]){0.5F, 1, 1.5F, 2, 2.5F, 3}, 6));
    CHECK(!CALL("sum", &y, matrix, fusile_arg_int(1),
                fusile_arg_named("keepdims", fusile_arg_bool(true))));
    CHECK(fusile_ndim(y) == 2 && holds(y, (float[]){6, 15}, 2));
    CHECK(!CALL("permute_dims", &y, matrix, fusile_arg_ints((int64_t[]){1, 0}, 2)));
    CHECK(holds(y, (float[]){1, 4, 2, 5, 3, 6}, 6));
    CHECK(!CALL("full", &y, fusile_arg_uint(1), fusile_arg_complex(1, 2),
                fusile_arg_dtype(FUSILE_COMPLEX64)));
    CHECK(holds(y, (float[]){1, 2}, 2));
    const fusile_arg backwards[] = {fusile_arg_none(), fusile_arg_none(), fusile_arg_int(-2)};
    const fusile_arg subscripts[] = {fusile_arg_text("..."), fusile_arg_list(backwards, 3)};
    CHECK(!CALL("subscript", &y, matrix, fusile_arg_list(subscripts, 2)));
    CHECK(holds(y, (float[]){3, 1, 6, 4}, 4));
    CHECK(!CALL("eval", NULL, fusile_arg_list(&matrix, 1)));

    fusile_list* rows = NULL;
    CHECK(!fusile_call_list("unstack", &matrix, 1, &rows) && fusile_list_size(rows) == 2);
    CHECK(!fusile_retain(fusile_list_tensor(rows, 1), &y) && !fusile_list_tensor(rows, 2));
    fusile_list_release(rows);
    CHECK(holds(y, numbers + 3, 3));
    CHECK(strcmp(fusile_op_name(0), "abs") == 0 && fusile_op_name(100000) == NULL);
}

static void test_another_device_computes(const fusile_tensor* x) {
    fusile_device* device = NULL;
    fusile_tensor* moved = NULL;
    fusile_tensor* y = NULL;
    CHECK(!fusile_device_open("check", &device));
    CHECK(!CALL("to_device", &moved, fusile_arg_tensor(x),
                fusile_arg_named("device", fusile_arg_device(device))));
    CHECK(!CALL("max", &y, fusile_arg_tensor(moved)) && fusile_device_of(y) == device);
    CHECK(holds(y, numbers + 5, 1));
    fusile_release(moved);
    size_t count = 0;
    CHECK(!fusile_devices(&device, 1, &count) && count > 1 && device == fusile_device_of(x));
}

static void count_release(void* count) { ++*(int*)count; }

static void test_borrowed_memory_is_released_once(void) {
    int releases = 0;
    fusile_tensor* x = NULL;
    CHECK(!fusile_borrow(numbers, FUSILE_FLOAT32, (int64_t[]){3}, (int64_t[]){2}, 1, NULL,
                         count_release, &releases, &x));
    CHECK(releases == 0 && holds(x, (float[]){1, 3, 5}, 3) && releases == 1);
}

static void test_files(const fusile_tensor* x, const char* folder) {
    char path[4096];
    snprintf(path, sizeof path, "%s/from_c.safetensors", folder);
    CHECK(!fusile_save(path, (const char*[]){"weights"}, &x, 1));
    fusile_list* loaded = NULL;
    fusile_tensor* y = NULL;
    CHECK(!fusile_load(path, NULL, &loaded) && strcmp(fusile_list_name(loaded, 0), "weights") == 0);
    CHECK(!fusile_retain(fusile_list_tensor(loaded, 0), &y) && holds(y, numbers, 6));
    fusile_list_release(loaded);

    const char header[] =
        "{\"w\":{\"dtype\":\"F8_E8M0\",\"shape\":[],\"data_offsets\":[0,1]},"
        "\"x\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[1,2]}}";
    FILE* file = fopen(path, "wb");
    fwrite(&(uint64_t){strlen(header)}, sizeof(uint64_t), 1, file);
    fprintf(file, "%swx", header);
    fclose(file);
    CHECK(!fusile_load(path, NULL, &loaded) && fusile_nbytes(fusile_list_tensor(loaded, 1)) == 1);
    CHECK(!fusile_list_tensor(loaded, 0) && strstr(fusile_last_error(), "F8_E8M0"));
    fusile_list_release(loaded);
    remove(path);
    FAILS(fusile_load(path, NULL, &loaded), FUSILE_FILE_ERROR, "from_c");
    FAILS(fusile_save(path, (const char*[]){"a", "a"}, (const fusile_tensor*[]){x, x}, 2),
          FUSILE_VALUE_ERROR, "'a'");
}

/* The file has `scores = sum(rows * {1, 10, 100}, axis 1)`, for 1 to 4 rows. */
static void test_a_graph_describes_itself(const fusile_graph* graph) {
    CHECK(fusile_graph_input_count(graph) == 1 && fusile_graph_output_count(graph) == 1);
    CHECK(!fusile_graph_input(graph, 1) && !fusile_graph_output(NULL, 0));
    const fusile_spec* rows = fusile_graph_input(graph, 0);
    CHECK(strcmp(rows->name, "rows") == 0 && rows->dtype == FUSILE_FLOAT32 && rows->ndim == 2);
    const fusile_dim batch = rows->shape[0];
    CHECK(strcmp(batch.text, "batch") == 0 && batch.min == 1 && batch.max == 4);
    CHECK(rows->shape[1].min == 3 && rows->shape[1].max == 3);
    CHECK(fusile_graph_output(graph, 0)->ndim == 1 && strstr(fusile_graph_text(graph), "multiply"));
}

static void test_graphs(const fusile_tensor* x, const char* folder, const char* file) {
    char path[4096];
    snprintf(path, sizeof path, "%s/from_c.fusile", folder);
    fusile_graph* graph = NULL;
    CHECK(!fusile_graph_load(file, &graph) && !fusile_graph_save(graph, path));
    fusile_graph_release(graph);
    graph = NULL;
    CHECK(!fusile_graph_load(path, &graph));
    remove(path);
    if (graph == NULL) return;
    test_a_graph_describes_itself(graph);

    fusile_list* outputs = NULL;
    fusile_tensor* y = NULL;
    CHECK(!CALL("tile", &y, fusile_arg_tensor(x), fusile_arg_ints((int64_t[]){3, 1}, 2)));
    FAILS(fusile_graph_run(graph, (const fusile_tensor*[]){y}, 1, &outputs), FUSILE_SHAPE_ERROR,
          "batch");
    fusile_release(y);
    FAILS(fusile_graph_run(graph, NULL, 1, &outputs), FUSILE_VALUE_ERROR, "null");
    FAILS(fusile_graph_run(NULL, &x, 1, &outputs), FUSILE_VALUE_ERROR, "null");
    FAILS(fusile_graph_load(path, &graph), FUSILE_FILE_ERROR, "from_c.fusile");
    CHECK(outputs == NULL && !fusile_graph_run(graph, &x, 1, &outputs));
    fusile_graph_release(graph);
    CHECK(fusile_list_size(outputs) == 1 && strcmp(fusile_list_name(outputs, 0), "scores") == 0);
    CHECK(!fusile_retain(fusile_list_tensor(outputs, 0), &y) && holds(y, (float[]){321, 654}, 2));
    fusile_list_release(outputs);
}

static void test_mistakes_have_their_statuses(const fusile_tensor* x) {
    const fusile_arg matrix = fusile_arg_tensor(x);
    fusile_tensor* y = NULL;
    fusile_device* device = NULL;
    fusile_arg ring = fusile_arg_list(&ring, 1);
    FAILS(CALL("matmul", &y, matrix, matrix), FUSILE_SHAPE_ERROR, "(2, 3)");
    FAILS(CALL("frobnicate", &y, matrix), FUSILE_VALUE_ERROR, "frobnicate");
    FAILS(CALL("add", &y, matrix), FUSILE_TYPE_ERROR, "takes 2");
    FAILS(CALL("sum", &y, matrix, fusile_arg_text("rows")), FUSILE_TYPE_ERROR, "argument 2");
    FAILS(CALL("sum", &y, matrix, fusile_arg_named("keep", matrix)), FUSILE_TYPE_ERROR, "keepdims");
    FAILS(CALL("take", &y, matrix, fusile_arg_int(6)), FUSILE_INDEX_ERROR, "index 6");
    FAILS(CALL("unstack", &y, matrix), FUSILE_TYPE_ERROR, "fusile_call_list");
    FAILS(CALL("abs", &y, fusile_arg_tensor(NULL)), FUSILE_VALUE_ERROR, "null");
    FAILS(CALL("abs", NULL, matrix), FUSILE_VALUE_ERROR, "null");
    FAILS(CALL("stack", &y, ring), FUSILE_VALUE_ERROR, "nest");
    FAILS(fusile_device_open("abacus", &device), FUSILE_DEVICE_ERROR, "abacus");
    FAILS(fusile_to_bytes(x, &y, sizeof y), FUSILE_SHAPE_ERROR, "24 bytes");
    FAILS(fusile_from_bytes(numbers, 4, (fusile_dtype)99, NULL, 0, NULL, &y), FUSILE_TYPE_ERROR,
          "99");
    FAILS(fusile_from_bytes(numbers, 4, FUSILE_FLOAT32, NULL, -1, NULL, &y), FUSILE_SHAPE_ERROR,
          "-1");
    CHECK(y == NULL && device == NULL);

    const void* data = NULL;
    CHECK(!CALL("ones", &y, fusile_arg_int(INT64_C(1) << 50)));
    FAILS(fusile_data_pointer(y, &data), FUSILE_MEMORY_ERROR, "");
    fusile_release(y);
}

int main(int count, char** arguments) {
    if (count != 3) return 2;
    fusile_tensor* x = NULL;
    CHECK(!fusile_from_bytes(numbers, sizeof numbers, FUSILE_FLOAT32, two_by_three, 2, NULL, &x));
    test_a_tensor_describes_itself(x);
    test_ops_take_every_kind_of_argument(x);
    test_another_device_computes(x);
    test_borrowed_memory_is_released_once();
    test_files(x, arguments[1]);
    test_graphs(x, arguments[1], arguments[2]);
    test_mistakes_have_their_statuses(x);
    fusile_release(x);
    return failures > 0;
}
