/* How much work to hand a GPU before waiting for it.
 *
 * A round should take about 50 ms: far below any watchdog, soon enough for a cancel, and far above a round
 * trip. The first is sized by counting instructions, and later ones by how long the last took. Two things
 * make time grow more slowly than work, and less work would then gain nothing:
 *
 *   - A GPU runs a *wave* of hundreds of blocks in the time of one. No slice is smaller than that.
 *   - Pausing has a cost that does not depend on the fuel. Fuel grows until it outweighs that cost. */
#ifndef VM_GPU_PACING_H
#define VM_GPU_PACING_H

#include "bytecode/gpu/dispatch.h"

enum { GPU_ROUND_NS = 50000000, GPU_MAX_FLIGHTS = 256 };

/* What a device does about long kernels. */
typedef struct gpu_policy {
    bc_gpu_pace long_pace;
    uint32_t short_iterations;
    uint32_t least_fuel, most_fuel;
    /* What a dispatch may cost each thread that the device can hold, if no loop ends early. Measurements
     * cannot lift this, since the next blocks may be far more costly than the last. */
    uint32_t most_instructions;
} gpu_policy;

#define GPU_CUDA_POLICY ((gpu_policy){BC_GPU_POLLED, 1 << 16, 2048, 1 << 20, 1 << 24})
#define GPU_CUDA_WATCHDOG_POLICY ((gpu_policy){BC_GPU_RESUMABLE, 1 << 12, 2048, 1 << 20, 1 << 17})
#define GPU_VULKAN_POLICY ((gpu_policy){BC_GPU_RESUMABLE, 1 << 14, 1024, 1 << 20, 1 << 24})

/* What the environment forces, for finding faults. 0 forces nothing. */
typedef struct gpu_settings {
    uint32_t fuel;             /* every dispatch gets this much, and no longer launch is short */
    uint32_t specialise_after; /* so many launches, however brief */
} gpu_settings;

typedef struct gpu_traits {
    gpu_policy policy;
    gpu_settings forced;
    uint32_t loop_limit; /* the iterations that the driver allows a dispatch; 0 for any number */
    uint32_t max_grid[3];
    uint64_t memory_bytes;

    /* Each processor holds so many threads at once, in at most so many blocks. */
    uint32_t processors, processor_threads, processor_blocks;
    bool may_be_wider; /* those numbers are a low guess */
    bool is_software;
    bool has_timestamps; /* so a timed command need not be a round of its own */
} gpu_traits;

/* Finds the amount of work up to which time hardly grows. All zeros has seen nothing. */
typedef struct gpu_knee {
    double amount, ns; /* the latest measurement */
    double floor;      /* so much has taken hardly longer than half of it */
    bool is_found;     /* more has taken longer */
} gpu_knee;

/* What launches of one variant, with like bounds on their loops, have shown. All zeros has seen nothing. */
typedef struct gpu_gauge {
    double threads, dispatches; /* either fills a round */
    gpu_knee wave;              /* in threads */
    double fuel, fuel_threads;  /* so much fuel fills a round, in a slice of so many threads */
    bool pauses_cheaply;
    bool is_warm; /* it has run, so the driver has finished compiling */

    double counted_threads, counted_dispatches; /* in the round that has just ended */
} gpu_gauge;

/* A gauge for each power of two of a short launch's iterations. */
enum { GPU_GAUGES = 18 };

/* A launch, as far as its time goes. */
typedef struct gpu_load {
    const gpu_traits *traits;
    const bc_gpu_interface *interface;
    bc_gpu_pace pace;
    uint64_t iterations;  /* the most, if it is short */
    double block_threads; /* that start, on average */
    gpu_gauge *gauge;
} gpu_load;

/* Up to which a launch is short. `first` is the interface of BC_GPU_FIRST_VARIANT. */
uint32_t gpu_short_iterations(const gpu_traits *traits, const bc_gpu_interface *first);

/* Picks the load's gauge from its variant's GPU_GAUGES, and starts it if it is new. */
void gpu_find_gauge(gpu_load *load, gpu_gauge *gauges);

/* The blocks that the device runs at once, and those that the next slice should have. */
uint64_t gpu_wave_blocks(const gpu_load *load);
uint64_t gpu_slice_blocks(const gpu_load *load);

/* For a slice's first dispatch; 0 unless it is resumable. */
uint32_t gpu_first_fuel(const gpu_load *load, uint64_t blocks);

/* How much of a round a dispatch is expected to take. */
double gpu_share(const gpu_load *load, uint64_t blocks, uint32_t fuel);

/* After a round: count each first dispatch that has run, and then let each of them learn. `is_alone` says
 * that nothing else ran. */
void gpu_count(const gpu_load *load, uint64_t blocks);
void gpu_learn(const gpu_load *load, uint64_t ns, bool is_alone);

/* After a dispatch has paused: the fuel for the next. `turns` is the slice's own, and starts as zeros. */
uint32_t gpu_next_fuel(const gpu_load *load, gpu_knee *turns, uint64_t blocks, uint32_t fuel, uint64_t ns);

#endif
