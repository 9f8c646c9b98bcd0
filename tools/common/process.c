/* Signal handling, and the list of temporary files that it needs. */
#include "tools/common/process.h"

#include "tools/common/messages.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The list only grows, so that a handler on any thread can walk it. */
typedef struct temporary {
    struct temporary *next;
    char path[];
} temporary;

static temporary *_Atomic temporaries;
static atomic_int diverted_to = -1;
static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

void process_pass_on_interrupt(int status) {
    if (status != EXIT_SIGNAL + SIGINT) return;
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    signal(SIGINT, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
    raise(SIGINT);
}

_Noreturn void process_abandon(int status) {
    for (const temporary *file = temporaries; file; file = file->next) unlink(file->path);
    process_pass_on_interrupt(status);
    _exit(status);
}

static void on_stop_signal(int number) {
    int saved = errno, descriptor = diverted_to;
    unsigned char byte = (unsigned char)number;
    if (descriptor < 0 || write(descriptor, &byte, 1) != 1) process_abandon(EXIT_SIGNAL + number);
    errno = saved;
}

/* Else a file that we open could become standard output. Using one of these still fails. */
static void occupy_closed_descriptors(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0 &&
            open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            _exit(EXIT_FAILED);
}

void process_start(void) {
    occupy_closed_descriptors();
    setvbuf(stderr, NULL, _IOLBF, 0);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    struct sigaction stop = {.sa_handler = on_stop_signal, .sa_flags = SA_RESTART}, inherited;
    sigemptyset(&stop.sa_mask);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        if (sigaction(stop_signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(stop_signals[i], &stop, NULL);
}

void process_divert_signals(int descriptor) {
    diverted_to = descriptor;
}

void process_ignore_signals(void) {
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) signal(stop_signals[i], SIG_IGN);
}

bool process_track_temporary(const char *path) {
    size_t size = strlen(path) + 1;
    temporary *file = malloc(sizeof *file + size);
    if (!file) return false;
    memcpy(file->path, path, size);
    file->next = temporaries;
    temporaries = file;
    return true;
}
