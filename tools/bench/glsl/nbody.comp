#version 450
// The softened pull of all bodies on each. The rows of `bodies` are x, y, z and mass; those of `pull`, x, y and z.
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Bodies { float bodies[]; };
layout(binding = 1) writeonly buffer Pull { float pull[]; };

vec3 position(uint i, uint n) {
    return vec3(bodies[i], bodies[n + i], bodies[2 * n + i]);
}

void main() {
    uint i = gl_GlobalInvocationID.x, n = uint(bodies.length()) / 4;
    vec3 here = position(i, n), sum = vec3(0);
    for (uint j = 0; j < n; j++) {
        vec3 d = position(j, n) - here;
        float r2 = fma(d.z, d.z, fma(d.y, d.y, fma(d.x, d.x, 0.01)));
        sum = fma(d, vec3(bodies[3 * n + j] / (r2 * sqrt(r2))), sum);
    }
    pull[i] = sum.x;
    pull[n + i] = sum.y;
    pull[2 * n + i] = sum.z;
}
