#version 450
#include "common.glsl"

struct Cell { float weights[2]; mat2 turn; bool alive; };
layout(std140, binding = 4) buffer Quarters { float head; Cell cells[128]; } grid;
void main() {
    put(grid.cells[ID].turn * vec2(grid.cells[ID].weights[U(0) & 1], grid.head));
    grid.cells[ID].turn[U(1) & 1] = vec2(ID, 2); grid.cells[ID].alive = !grid.cells[ID].alive;
}
