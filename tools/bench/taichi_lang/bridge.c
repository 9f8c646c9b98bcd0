/* Lets workloads.c, built as a shared library, time and check a peer that is written in Python. */
#include "../bench.h"

typedef void runner(const char *workload, void *const *arrays, const uint32_t *lengths, bool is_float);

runner *python_run;

void peer_run(peer *p, const job *j) {
    (void)p;
    python_run(j->name, j->arrays, j->lengths, j->is_float);
}
