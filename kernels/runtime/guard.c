#include "runtime/guard.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local Guard *innermost;

void guard_enter(Guard *guard) {
    guard->outer = innermost;
    guard->heap = (Heap){0};
    guard->failure.kind = FAIL_NONE;
    innermost = guard;
}

FailureKind guard_leave(Guard *guard) {
    heap_release(&guard->heap);
    innermost = guard->outer;
    return guard->failure.kind;
}

void fail(FailureKind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    innermost->failure.kind = kind;
    vsnprintf(innermost->failure.message, sizeof innermost->failure.message, format, arguments);
    va_end(arguments);
    siglongjmp(innermost->jump, 1);
}

Heap *scratch_heap(void) { return &innermost->heap; }
