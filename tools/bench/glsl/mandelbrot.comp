#version 450
// How many steps each point takes to escape, up to `limit`. The image starts at -2 - 1.5i.
layout(local_size_x = 16, local_size_y = 16) in;
layout(push_constant) uniform Push { float pixel; uint limit; uint side; };
layout(binding = 0) writeonly buffer Counts { uint counts[]; };

void main() {
    uvec2 at = gl_GlobalInvocationID.xy;
    vec2 c = fma(vec2(at), vec2(pixel), vec2(-2.0, -1.5));
    float x = 0, y = 0;
    uint n = 0;
    for (; n < limit; n++) {
        float yy = y * y;
        if (fma(x, x, yy) > 4) break;
        y = fma(x + x, y, c.y);
        x = fma(x, x, c.x - yy);
    }
    counts[at.y * side + at.x] = n;
}
