#version 450
#include "common.glsl"

layout(binding = 4) buffer Quarters { float quarters[]; };
layout(binding = 4) buffer Fours { vec4 fours[]; };
layout(binding = 4) readonly buffer Threes { float first; vec3 threes[]; };
layout(binding = 4) buffer Unused { int unused[]; };
void main() {
    fours[2 * ID + 1] = fours[2 * ID + 1].wzyx * 2;
    quarters[8 * ID + 5] += 1;
    put(threes[2 * ID]); put(fours[2 * ID + 1][U(0) & 3]); put(fours.length()); put(threes.length()); put(quarters.length());
}
