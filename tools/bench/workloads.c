/* Times one workload on the peer that it is linked with.
 *
 *   PROGRAM DEVICE THREADS save  WORKLOAD FILE   writes the answer to FILE
 *   PROGRAM DEVICE THREADS time  WORKLOAD FILE   prints the median warm time in ms; fails unless FILE agrees
 */
#include "bench.h"

#include <math.h>
#include <string.h>

enum { PAGE = 4096, MAX_RUNS = 50, TIMED_MS = 250 };

static job find_job(const char *name, uint32_t shrink) {
    uint32_t items = ITEMS / shrink / shrink, grid = GRID / shrink, image = IMAGE / shrink;
    uint32_t bodies = BODIES / shrink, side = MATRIX / shrink > MATMUL_TILE ? MATRIX / shrink : MATMUL_TILE;
    const job jobs[] = {
        {SAXPY, true, "saxpy", items, {items, 0, items}, {0}, NULL},
        {REDUCE, false, "reduce", items, {items, 0, 1}, {0}, NULL},
        {STENCIL, true, "stencil", grid, {0, grid * grid, grid * grid}, {0}, NULL},
        {MATMUL, true, "matmul", side, {side * side, side * side, side * side}, {0}, NULL},
        {MANDELBROT, false, "mandelbrot", image, {0, 0, image * image}, {0}, NULL},
        /* Rows of x y z mass, and of ax ay az. */
        {NBODY, true, "nbody", bodies, {4 * bodies, 0, 3 * bodies}, {0}, NULL},
        {HISTOGRAM, false, "histogram", items, {items, 0, BINS}, {0}, NULL},
        {HIST_PRIVATE, false, "hist_private", items, {items, 0, BINS}, {0}, NULL},
        {WALK, false, "walk", WALKERS / shrink / shrink, {0, 0, 1}, {0}, NULL},
    };
    for (size_t k = 0; k < sizeof jobs / sizeof *jobs; k++)
        if (strcmp(jobs[k].name, name) == 0) return jobs[k];
    fail(name, "no such workload");
}

static void *new_array(uint32_t length) {
    return allocated(aligned_alloc(PAGE, (length * sizeof(uint32_t) / PAGE + 1) * PAGE));
}

/* Random words, or floats in [0, 1). Seed 0 gives zeros. */
static void fill(const job *j, int array, uint64_t seed) {
    for (size_t i = 0; i < j->lengths[array]; i++) {
        seed *= 6364136223846793005u;
        if (j->is_float)
            ((float *)j->arrays[array])[i] = (float)(seed >> 40) * 0x1p-24f;
        else
            ((uint32_t *)j->arrays[array])[i] = (uint32_t)(seed >> 32);
    }
}

static void bind_fresh_inputs(peer *p, const job *j) {
    fill(j, A, 1);
    fill(j, B, 3);
    fill(j, OUT, j->id == SAXPY || j->id == STENCIL ? 3 : 0);
    peer_bind(p, j);
}

static double median_warm_ms(peer *p, const job *j) {
    double times[MAX_RUNS], total = 0;
    size_t count = 0;
    bind_fresh_inputs(p, j);
    peer_run(p, j);
    while (count < MAX_RUNS && total < TIMED_MS) {
        *j->device_ms = 0;
        double start = now_ms();
        peer_run(p, j);
        times[count] = *j->device_ms > 0 ? *j->device_ms : now_ms() - start;
        total += times[count++];
    }
    peer_unbind(p);
    return median(times, count);
}

/* Compilers fuse and order float operations differently, so these agree within 1e-4 of the largest. */
static size_t count_wrong_floats(const float *got, const float *expected, size_t count) {
    float largest = 0;
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++)
        if (fabsf(expected[i]) > largest) largest = fabsf(expected[i]);
    for (size_t i = 0; i < count; i++) wrong += !(fabsf(got[i] - expected[i]) <= 1e-4f * largest);
    return wrong;
}

static size_t count_wrong_words(const uint32_t *got, const uint32_t *expected, size_t count) {
    size_t wrong = 0;
    for (size_t i = 0; i < count; i++) wrong += got[i] != expected[i];
    return wrong;
}

static void check_answer(const job *j, const char *path) {
    uint32_t count = j->lengths[OUT];
    void *expected = new_array(count);
    FILE *file = fopen(path, "rb");
    if (!file || fread(expected, sizeof(uint32_t), count, file) != count || fclose(file) != 0)
        fail(path, "cannot read the answer");
    size_t wrong = j->is_float ? count_wrong_floats(j->arrays[OUT], expected, count)
                               : count_wrong_words(j->arrays[OUT], expected, count);
    free(expected);
    /* One rounding changes the counts along mandelbrot's chaotic edge: 0.5% of its pixels may differ. */
    if (wrong > (j->id == MANDELBROT ? count / 200 : 0))
        fail(j->name, "the answer differs from the reference");
}

static void save_answer(const job *j, const char *path) {
    uint32_t count = j->lengths[OUT];
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(j->arrays[OUT], sizeof(uint32_t), count, file) != count || fclose(file) != 0)
        fail(path, "cannot write the answer");
}

int main(int argc, char **argv) {
    if (argc != 6 || (strcmp(argv[3], "time") != 0 && strcmp(argv[3], "save") != 0))
        fail("usage", "PROGRAM DEVICE THREADS save|time WORKLOAD FILE");
    bool timed = strcmp(argv[3], "time") == 0;
    job j = find_job(argv[4], requested_shrink());
    double device_ms = 0;
    j.device_ms = &device_ms;
    for (int k = 0; k < ARRAYS; k++) j.arrays[k] = new_array(j.lengths[k]);
    peer *p = peer_open(&j, argv[1], parse_count(argv[2]));
    if (timed) printf("%.6f\n", median_warm_ms(p, &j));

    /* The answer comes last, so that it is that of the code which was timed, after any change of tier. */
    bind_fresh_inputs(p, &j);
    peer_run(p, &j);
    peer_unbind(p);
    (timed ? check_answer : save_answer)(&j, argv[5]);

    peer_close(p);
    for (int k = 0; k < ARRAYS; k++) free(j.arrays[k]);
    return 0;
}
