/* Drawing and erasing the progress line. */
#include "tools/common/progress.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE "\r\033[K"

progress_line progress_line_new(void) {
    const char *terminal = getenv("TERM");
    return (progress_line){.is_wanted = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0),
                           .lock = PTHREAD_MUTEX_INITIALIZER};
}

/* A job in the background must not draw over the shell's prompt. */
static bool may_draw(void) {
    struct pollfd writable = {.fd = STDERR_FILENO, .events = POLLOUT};
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    return (foreground <= 0 || foreground == getpgrp()) && poll(&writable, 1, 0) > 0;
}

/* A line that wrapped could not be erased. */
static int usable_columns(void) {
    struct winsize window;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col - 1 : 79;
}

void progress_line_draw(progress_line *line, kvm_vm *vm, double seconds) {
    kvm_progress now = {.size = sizeof now};
    if (kvm_vm_progress(vm, NULL, &now, NULL) != KVM_OK || !now.submission) return;
    char text[128];
    if (now.kind == KVM_KERNEL)
        snprintf(text, sizeof text, "kernel %.40s: %d%% of blocks, %.1f s", now.function,
                 (int)(now.share * 100), seconds);
    else
        snprintf(text, sizeof text, "host %.40s: %.1f s", now.function, seconds);
    if (pthread_mutex_trylock(&line->lock) != 0) return;
    if (may_draw()) line->is_drawn = dprintf(STDERR_FILENO, ERASE "%.*s", usable_columns(), text) > 0;
    pthread_mutex_unlock(&line->lock);
}

void progress_line_hold(progress_line *line) {
    pthread_mutex_lock(&line->lock);
    if (line->is_drawn && may_draw()) dprintf(STDERR_FILENO, ERASE);
    line->is_drawn = false;
}

void progress_line_release(progress_line *line) {
    pthread_mutex_unlock(&line->lock);
}
