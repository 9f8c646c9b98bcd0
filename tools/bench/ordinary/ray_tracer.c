/* Shares out the rows of ray_tracer.ispc. */
#include "peers.h"

void trace_row(const float *spheres, const float *colours, const float *finishes, int count, float *row,
               int y, int width, int height);

void ray_tracer(const float *spheres, const float *colours, const float *finishes, float *image, int count,
                int width, int height) {
#pragma omp parallel for schedule(dynamic, 4)
    for (int y = 0; y < height; y++)
        trace_row(spheres, colours, finishes, count, image + (size_t)y * width * 3, y, width, height);
}
