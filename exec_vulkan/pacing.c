/* Slices start small enough for a slow device, grow as far as a measurement proves safe, and shrink at once.
 */
#include "exec_vulkan/pacing.h"

/* With about five words to an instruction, an integrated GPU needs under a millisecond for the first, and
 * about a second for the last. The last is a bound for kernels whose cost changes with their data. */
static const double first_work = 0x1p28, most_work = 0x1p41;

enum { MOST_GROWTH = 16 };

static uint64_t clamp(double value, uint64_t most) {
    return value < 1 ? 1 : value < (double)most ? (uint64_t)value : most;
}

static double headroom(uint64_t ns) {
    return ns * MOST_GROWTH < VK_TARGET_NS ? MOST_GROWTH : VK_TARGET_NS / (double)ns;
}

void vk_gauge_start(vk_gauge *gauge, double work) {
    gauge->most_blocks = clamp(most_work / work, UINT32_MAX);
    gauge->blocks = clamp(first_work / work, gauge->most_blocks);
}

void vk_gauge_learn(vk_gauge *gauge, uint64_t ns, double share) {
    if (!gauge->recorded) return;
    /* However the time was divided, this gauge's blocks took no more than all of it. */
    uint64_t proven = clamp((double)gauge->recorded * headroom(ns), gauge->most_blocks);
    if (proven > gauge->blocks)
        gauge->blocks = proven;
    else if (ns > VK_TARGET_NS && gauge->is_warm)
        gauge->blocks = clamp((double)gauge->blocks * share * headroom(ns), gauge->blocks);
    gauge->is_warm = true;
    gauge->recorded = 0;
}

/* A software device gives each core an equal run of a dispatch's blocks, and waits for the slowest. Fewer
 * blocks than cores would end no sooner, and short runs are more alike than long ones. But its threads sleep
 * between dispatches, and Linux may leave them on one core if they only ever run for a few milliseconds. */
uint64_t vk_gauge_slice(const vk_gauge *gauge, uint32_t cores) {
    enum { LONG_RUN = 16 };
    if (!cores) return gauge->blocks;
    uint64_t run = gauge->blocks > cores ? gauge->blocks / cores : 1;
    return (run < LONG_RUN ? run : run / 2) * cores;
}

uint32_t vk_next_fuel(uint32_t fuel, uint64_t ns, uint32_t most) {
    return (uint32_t)clamp(fuel * headroom(ns), most);
}
