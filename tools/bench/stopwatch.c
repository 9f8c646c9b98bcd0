/* Runs a program, then prints its wall time in ms and its peak memory in MiB.
 * A child's peak starts at its parent's size, so the parent must be far smaller than Python. */
#include "bench.h"

#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 2) fail("usage", "stopwatch PROGRAM [ARGUMENT...]");
    double start = now_ms();
    pid_t child;
    int error = posix_spawn(&child, argv[1], NULL, NULL, argv + 1, environ);
    if (error) fail(argv[1], strerror(error));

    int status;
    struct rusage usage;
    if (wait4(child, &status, 0, &usage) < 0) fail("wait4", strerror(errno));
    if (WIFSIGNALED(status)) fail(argv[1], strsignal(WTERMSIG(status)));
    printf("%.6f %.6f\n", now_ms() - start, (double)usage.ru_maxrss / 1024);
    return WEXITSTATUS(status);
}
