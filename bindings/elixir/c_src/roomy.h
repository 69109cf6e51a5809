#ifndef FUSILE_NIF_ROOMY_H
#define FUSILE_NIF_ROOMY_H

#include <fusile.h>

/* Runs `work` on a stack of its own, since a dirty scheduler's is too small for a kernel compiler.
   Gives its status, and sets `message` if that is a failure. */
fusile_status run_roomily(fusile_status (*work)(void* context), void* context,
                          const char** message);

#endif
