#define _DEFAULT_SOURCE

#include "roomy.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { STACK_BYTES = 16 << 20, GUARD_BYTES = 64 << 10 };

/* A scheduler lives as long as the VM, and so does its stack. */
static _Thread_local struct {
    char* stack;
    fusile_status (*work)(void*);
    void* context;
    fusile_status status;
} job;

static void run_job(void) { job.status = job.work(job.context); }

fusile_status run_roomily(fusile_status (*work)(void*), void* context, const char** message) {
    if (job.stack == NULL) {
        char* stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
        if (stack == MAP_FAILED) {
            *message = "the host is out of memory";
            return FUSILE_MEMORY_ERROR;
        }
        mprotect(stack, GUARD_BYTES, PROT_NONE);
        job.stack = stack;
    }
    job.work = work;
    job.context = context;
    ucontext_t scheduler;
    ucontext_t roomy;
    getcontext(&roomy);
    roomy.uc_stack = (stack_t){.ss_sp = job.stack, .ss_size = STACK_BYTES};
    roomy.uc_link = &scheduler;
    makecontext(&roomy, run_job, 0);
    swapcontext(&scheduler, &roomy);
    if (job.status != FUSILE_OK) *message = fusile_last_error();
    return job.status;
}
