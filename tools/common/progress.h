/* The line that shows, on a terminal, what a long run is doing. */
#ifndef TOOLS_COMMON_PROGRESS_H
#define TOOLS_COMMON_PROGRESS_H

#include <kvmrt/kvm.h>

#include <pthread.h>

typedef struct progress_line {
    bool is_wanted; /* standard error is a terminal that can erase a line */
    bool is_drawn;
    pthread_mutex_t lock;
} progress_line;

progress_line progress_line_new(void);

/* Never waits: it draws nothing while the line is held, or the terminal is stopped. */
void progress_line_draw(progress_line *line, kvm_vm *vm, double seconds);

/* Between these two the line is erased, and other text may be written. */
void progress_line_hold(progress_line *line);
void progress_line_release(progress_line *line);

#endif
