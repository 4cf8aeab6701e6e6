/* Work that the next round of progress does, outside every handler. */
#ifndef WEIR_BASE_TASK_H
#define WEIR_BASE_TASK_H

#include <stddef.h>

struct task {
    /* Runs once for each scheduling, and may free the task. Returns zero if it got nowhere. */
    int (*run)(struct task *task);
    struct task *next;
    struct task **link; /* what points to it; NULL unless it is scheduled */
};

static inline void task_schedule(struct task **list, struct task *task)
{
    if (task->link)
        return;
    if ((task->next = *list))
        task->next->link = &task->next;
    task->link = list;
    *list = task;
}

static inline void task_cancel(struct task *task)
{
    if (task->link && (*task->link = task->next))
        task->next->link = task->link;
    task->link = NULL;
}

/* Runs those that are scheduled now. What they schedule waits for the next call. */
static inline int tasks_run(struct task **list)
{
    int count = 0;
    struct task *due = *list;
    *list = NULL;
    if (due)
        due->link = &due;
    for (struct task *task; (task = due);) {
        task_cancel(task);
        count += task->run(task);
    }
    return count;
}

#endif
