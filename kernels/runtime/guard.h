/* Failures. `fail` unwinds to the innermost guard, so kernels carry no error paths:
 *
 *     Guard guard;
 *     if (guard_try(&guard)) work();
 *     if (guard_leave(&guard)) report(&guard.failure);
 */
#pragma once

#include <setjmp.h>

#include "runtime/heap.h"

typedef enum {
    FAIL_NONE,
    FAIL_CORRUPT,
    FAIL_QUERY,
    FAIL_LIMIT,
    FAIL_MEMORY_LIMIT,
    FAIL_NO_MEMORY,
    FAIL_ARGUMENT,
    FAIL_FETCH, /* the message is the address of the segment's `owner`, which knows why */
    FAIL_INTERRUPTED,
} FailureKind;

typedef struct {
    FailureKind kind;
    char message[1024];
} Failure;

typedef struct Guard {
    sigjmp_buf jump;
    struct Guard *outer;
    Heap heap;
    Failure failure;
} Guard;

void guard_enter(Guard *guard);
#define guard_try(guard) (guard_enter(guard), sigsetjmp((guard)->jump, 0) == 0)
FailureKind guard_leave(Guard *guard);

_Noreturn void fail(FailureKind kind, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A heap that lasts until the innermost guard is left. */
Heap *scratch_heap(void);
