/* Prints one fixed cost, in ms, of the runtime that it is linked with.
 *
 *   PROGRAM DEVICE THREADS first          from nothing, through source text, to a small saxpy's result
 *   PROGRAM DEVICE THREADS queued COUNT   one of COUNT empty launches in a row
 *   PROGRAM DEVICE THREADS waited COUNT   the median of COUNT empty launches, each with its wait
 *   PROGRAM DEVICE THREADS idle   COUNT   the CPU time of the COUNT seconds that follow some launches */
#include "bench.h"

#include <string.h>
#include <unistd.h>

enum { SMALL = 1024, WARM_UP_LAUNCHES = 1000 };

static void first_result(runtime *r) {
    float x[SMALL], y[SMALL];
    for (int i = 0; i < SMALL; i++) x[i] = y[i] = (float)i;
    runtime_saxpy(r, x, y, SMALL);
    for (int i = 0; i < SMALL; i++)
        if (y[i] != (SAXPY_FACTOR + 1) * (float)i) fail("saxpy", "the answer is wrong");
}

static double queued_ms(runtime *r, uint32_t count) {
    double start = now_ms();
    for (uint32_t i = 0; i < count; i++) runtime_queue_empty(r);
    runtime_wait(r);
    return (now_ms() - start) / count;
}

static double waited_ms(runtime *r, uint32_t count) {
    double *times = allocated(calloc(count, sizeof *times));
    for (uint32_t i = 0; i < count; i++) times[i] = queued_ms(r, 1);
    double middle = median(times, count);
    free(times);
    return middle;
}

static double idle_ms(uint32_t seconds) {
    double start = clock_ms(CLOCK_PROCESS_CPUTIME_ID);
    while (seconds > 0) seconds = sleep(seconds);
    return clock_ms(CLOCK_PROCESS_CPUTIME_ID) - start;
}

static double warm_cost_ms(runtime *r, const char *name, uint32_t count) {
    queued_ms(r, WARM_UP_LAUNCHES);
    if (strcmp(name, "queued") == 0) return queued_ms(r, count);
    if (strcmp(name, "waited") == 0) return waited_ms(r, count);
    if (strcmp(name, "idle") == 0) return idle_ms(count);
    fail(name, "no such cost");
}

int main(int argc, char **argv) {
    bool first = argc == 4 && strcmp(argv[3], "first") == 0;
    if (!first && argc != 5) fail("usage", "PROGRAM DEVICE THREADS (first | queued|waited|idle COUNT)");
    double start = now_ms();
    runtime *r = runtime_open(argv[1], parse_count(argv[2]));
    first_result(r);
    printf("%.9f\n", first ? now_ms() - start : warm_cost_ms(r, argv[3], parse_count(argv[4])));
    runtime_close(r);
    return 0;
}
