/* What the C tests share. Each test is one source file. */

#ifndef FUSILE_TESTS_CHECK_H
#define FUSILE_TESTS_CHECK_H

#include <fusile.h>
#include <stdio.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(condition) check(condition, #condition, __LINE__)
#define FAILS(call, status, phrase) CHECK((call) == (status) && strstr(fusile_last_error(), phrase))
/* An array and its count, as two arguments. */
#define ARRAY(type, ...) (type[]){__VA_ARGS__}, COUNT(((type[]){__VA_ARGS__}))

static int failures;

static void check(bool holds, const char* condition, int line) {
    if (holds) return;
    fprintf(stderr, "line %d: %s\n  the last error: %s\n", line, condition, fusile_last_error());
    ++failures;
}

#endif
