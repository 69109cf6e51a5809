#ifndef FUSILE_NIF_ROOMY_H
#define FUSILE_NIF_ROOMY_H

#include <fusile.h>

/* Runs `work` on a stack of its own, since a dirty scheduler's is too small for a kernel compiler.
   Gives null, or the message of the failure. */
const char* run_roomily(fusile_status (*work)(void* context), void* context);

#endif
