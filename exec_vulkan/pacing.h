/* Sizing slices so that a submission takes about 50 ms: far below any watchdog, and far above a round trip.
 *
 * A gauge belongs to one variant of a kernel and one bound on a thread's loop iterations. It learns how many
 * such blocks fit a submission. */
#ifndef EXEC_VULKAN_PACING_H
#define EXEC_VULKAN_PACING_H

#include <stdbool.h>
#include <stdint.h>

enum { VK_TARGET_NS = 50000000 };

/* All zeros has not been started. */
typedef struct vk_gauge {
    uint64_t blocks;      /* that fill a submission */
    uint64_t most_blocks; /* that would still end soon if every thread made every iteration */
    uint64_t recorded;    /* blocks in the submission that is being put together */
    bool is_warm;         /* it has run before, so the driver has finished compiling */
    bool pauses;          /* its latest dispatch did */
} vk_gauge;

/* `work` bounds one block's: its threads, times their iterations, times the words of the module. */
void vk_gauge_start(vk_gauge *gauge, double work);

/* After a submission that took `ns` in all, and was thought to be `share` full. Clears `recorded`. */
void vk_gauge_learn(vk_gauge *gauge, uint64_t ns, double share);

/* How many blocks to put in one dispatch. `cores` is a software device's, else 0. */
uint64_t vk_gauge_slice(const vk_gauge *gauge, uint32_t cores);

/* The fuel for a paused slice's next turn. Its threads only get fewer, so the last turn is a safe guide. */
uint32_t vk_next_fuel(uint32_t fuel, uint64_t ns, uint32_t most);

#endif
