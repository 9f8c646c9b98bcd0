/* Particles to a grid, with a copy of the grid for each thread. The copies are then added, so nothing is
 * locked, and the result depends on the number of threads. */
#include "peers.h"

#include <stdlib.h>
#include <string.h>

void scatter(const float (*particles)[4], float *grid, int count, int n) {
    size_t nodes = (size_t)n * n * n;
    float *grids[MOST_THREADS];
#pragma omp parallel
    {
        float *own = grids[omp_get_thread_num()] = calloc(nodes, sizeof *own);
        if (!own) abort();
#pragma omp for
        for (int i = 0; i < count; i++) {
            const float *p = particles[i];
            int x = (int)p[0], y = (int)p[1], z = (int)p[2];
            float fx = p[0] - (float)x, fy = p[1] - (float)y, fz = p[2] - (float)z;
            float near = p[3] * (1 - fx), far = p[3] * fx;
            for (int dz = 0; dz < 2; dz++)
                for (int dy = 0; dy < 2; dy++) {
                    float *node = &own[((z + dz) * n + y + dy) * n + x];
                    float share = (dy ? fy : 1 - fy) * (dz ? fz : 1 - fz);
                    node[0] += near * share;
                    node[1] += far * share;
                }
        }
        int team = omp_get_num_threads();
#pragma omp for
        for (size_t first = 0; first < nodes; first += n) {
            memcpy(grid + first, grids[0] + first, n * sizeof *grid);
            for (int t = 1; t < team; t++)
                for (size_t i = first; i < first + n; i++) grid[i] += grids[t][i];
        }
        free(own);
    }
}
