#version 450
#include "common.glsl"

void main() {
    vec4 v = F4(0);
    v.zx = v.xy; put(v);
    v.wyx += F3(4).zzy; put(v.abgr.yxw); put(vec4(v.xx, F2(8).ts));
}
