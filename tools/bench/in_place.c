/* For the C and ISPC peers, which work on the job's own arrays and need no set-up. */
#include "bench.h"

peer *peer_open(const job *j, const char *device, uint32_t threads) {
    (void)j, (void)device, (void)threads;
    return NULL;
}

void peer_bind(peer *p, const job *j) {
    (void)p, (void)j;
}

void peer_unbind(peer *p) {
    (void)p;
}

void peer_close(peer *p) {
    (void)p;
}
