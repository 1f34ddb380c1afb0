/* The process's worker threads. They start on demand, and again after a fork. */
#pragma once

#include "runtime/guard.h"

/* `worker` is below the `threads` given, and no two running tasks share it. The caller is 0. */
typedef void Task(void *context, int worker, size_t index);

/* Runs tasks 0 to `count` - 1, started in order, each under its own guard. The first failure
 * stops the rest and is raised here. */
void parallel_for(int threads, size_t count, Task *task, void *context);

/* From within a task: starts no more of its fellows. Those that ran are the first so many. */
void parallel_stop(void);

/* Asked on calling threads between tasks, a few times a second. True fails the call. */
extern int (*interrupt_hook)(void);
