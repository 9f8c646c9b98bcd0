#version 450
#include "common.glsl"

struct Step { ivec2 by; float cost; bool diagonal; };
const Step STEPS[3] = Step[](Step(ivec2(1, 0), 1.0, false), Step(ivec2(1, -1), 1.5, true), Step(ivec2(0, 2), 2.0, false));
const int GRID[2][3] = {{1, 2, 3}, {-4, 5, 6}};
void main() {
    Step s = STEPS[U(0) % 3];
    put(s.by.x); put(s.by.y); put(s.cost); put(s.diagonal); put(GRID[U(1) & 1][U(2) % 3]);
    int copy[3] = GRID[1];
    copy[U(3) % 3] = 0; put(copy[U(4) % 3]);
}
