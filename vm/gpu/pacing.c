/* Slices and fuel grow as far as a measurement proves safe, and shrink at once. */
#include "vm/gpu/pacing.h"

#include <math.h>

enum {
    MOST_GROWTH = 16,
    MOST_FUEL_GROWTH = 8,
    /* For each thread that the device can hold. A GPU that waits for memory at every instruction needs a few
     * milliseconds for the first, and one that never waits needs about 0.2 s for the second. */
    FIRST_INSTRUCTIONS = 1 << 14,
    ROUND_INSTRUCTIONS = 1 << 24,
    /* A polled kernel stops by itself. Its slices only show progress, so their ends should waste little. */
    POLLED_WAVES = 64,
    WIDEST_DEVICE = 1 << 20,             /* threads */
    LONGEST_TRIAL_NS = 10 * GPU_ROUND_NS /* twice this is still below a watchdog's two seconds */
};

static double clamp(double value, double least, double most) {
    return fmin(fmax(value, least), most);
}

static double headroom(double ns) {
    return ns * MOST_GROWTH < GPU_ROUND_NS ? MOST_GROWTH : GPU_ROUND_NS / ns;
}

static void observe(gpu_knee *knee, double amount, double ns) {
    /* If twice the work takes less than this much longer, most of the time does not depend on the work. */
    const double flat = 1.4, doubled = 1.9;
    if (knee->amount && ns > 2 * knee->ns * fmax(1, amount / knee->amount)) {
        *knee = (gpu_knee){0}; /* the costs have changed */
    } else if (knee->amount && amount >= doubled * knee->amount && !knee->is_found) {
        knee->is_found = ns >= flat * knee->ns;
        if (!knee->is_found && 2 * ns > GPU_ROUND_NS) knee->floor = amount;
    }
    knee->amount = amount;
    knee->ns = ns;
}

/* What should follow the latest measurement. Where that leaves little room to grow and none to shrink, it
 * tries twice as much, until time has been seen to grow too. */
static double next_amount(const gpu_knee *knee, double least) {
    double floor = fmax(least, knee->floor);
    bool is_stalled = knee->ns > GPU_ROUND_NS ? knee->amount <= floor : 2 * knee->ns > GPU_ROUND_NS;
    if (is_stalled && !knee->is_found && knee->ns < LONGEST_TRIAL_NS) return 2 * knee->amount;
    return fmax(floor, knee->amount * headroom(knee->ns));
}

static uint32_t fuel_limit(const gpu_traits *traits, const bc_gpu_interface *interface) {
    uint32_t most = traits->forced.fuel ? traits->forced.fuel : traits->policy.most_fuel;
    if (!traits->loop_limit) return most;
    return (uint32_t)clamp((double)traits->loop_limit - interface->upkeep, 1, most);
}

static double least_fuel(const gpu_load *load) {
    uint32_t most = fuel_limit(load->traits, load->interface);
    return load->traits->forced.fuel ? most : fmin(load->traits->policy.least_fuel, most);
}

uint32_t gpu_short_iterations(const gpu_traits *traits, const bc_gpu_interface *first) {
    return (uint32_t)fmin(traits->policy.short_iterations, fuel_limit(traits, first));
}

static double resident_threads(const gpu_load *load) {
    return (double)load->traits->processors * load->traits->processor_threads;
}

static double iteration_instructions(const gpu_load *load) {
    return fmin(load->interface->iteration_instructions, load->interface->instructions);
}

/* The most that a thread runs in one dispatch; of a polled one, a guess. */
static double thread_instructions(const gpu_load *load, double fuel) {
    if (load->pace == BC_GPU_POLLED) return FIRST_INSTRUCTIONS;
    double iterations = load->pace == BC_GPU_SHORT ? (double)load->iterations : fuel;
    return 1 + load->interface->instructions + iterations * iteration_instructions(load);
}

void gpu_find_gauge(gpu_load *load, gpu_gauge *gauges) {
    unsigned number = 0;
    while (load->pace == BC_GPU_SHORT && number + 1 < GPU_GAUGES && load->iterations >> number) number++;
    gpu_gauge *gauge = load->gauge = &gauges[number];
    if (gauge->dispatches) return;
    double waves = FIRST_INSTRUCTIONS / thread_instructions(load, least_fuel(load));
    gauge->threads = waves * resident_threads(load);
    gauge->dispatches = clamp(waves, 1, GPU_MAX_FLIGHTS);
}

static uint64_t stated_wave(const gpu_load *load) {
    const uint32_t *size = load->interface->workgroup;
    uint32_t blocks = load->traits->processor_threads / (size[0] * size[1] * size[2]);
    return load->traits->processors * (uint64_t)clamp(blocks, 1, load->traits->processor_blocks);
}

uint64_t gpu_wave_blocks(const gpu_load *load) {
    double found = fmin(load->gauge->wave.floor, WIDEST_DEVICE) / load->block_threads;
    return (uint64_t)fmax((double)stated_wave(load), round(found));
}

uint64_t gpu_slice_blocks(const gpu_load *load) {
    enum { LONG_RUN = 16 };
    double threads = load->gauge->threads;
    if (load->pace != BC_GPU_POLLED)
        threads = fmin(threads, resident_threads(load) * load->traits->policy.most_instructions /
                                    thread_instructions(load, least_fuel(load)));
    uint64_t wave = gpu_wave_blocks(load);
    double least = load->pace == BC_GPU_POLLED ? POLLED_WAVES : 1;
    uint64_t waves = (uint64_t)clamp(round(threads / load->block_threads) / (double)wave, least, UINT32_MAX);
    /* A software device gives each core an equal run of blocks, and waits for the slowest. Short runs are
     * more alike than long ones. But its threads sleep between dispatches, and Linux may leave them on one
     * core if they only ever run for a few milliseconds. */
    if (load->traits->is_software && waves >= LONG_RUN) waves /= 2;
    return waves * wave;
}

uint32_t gpu_first_fuel(const gpu_load *load, uint64_t blocks) {
    if (load->pace != BC_GPU_RESUMABLE) return 0;
    const gpu_gauge *gauge = load->gauge;
    double threads = (double)blocks * load->block_threads;
    double proven = gauge->fuel * fmin(1, gauge->fuel_threads / threads);
    double safe = resident_threads(load) * load->traits->policy.most_instructions /
                  (threads * iteration_instructions(load));
    return (uint32_t)clamp(fmin(proven, safe), least_fuel(load), fuel_limit(load->traits, load->interface));
}

double gpu_share(const gpu_load *load, uint64_t blocks, uint32_t fuel) {
    double threads = (double)blocks * load->block_threads;
    double measured = fmax(threads / load->gauge->threads, 1 / load->gauge->dispatches);
    if (load->pace == BC_GPU_POLLED) return measured;
    double waves = fmax(1, threads / resident_threads(load));
    return fmax(measured, waves * thread_instructions(load, fuel) / ROUND_INSTRUCTIONS);
}

void gpu_count(const gpu_load *load, uint64_t blocks) {
    load->gauge->counted_threads += (double)blocks * load->block_threads;
    load->gauge->counted_dispatches++;
}

/* However the round's time was divided, this gauge's dispatches took no more than all of it. */
void gpu_learn(const gpu_load *load, uint64_t ns, bool is_alone) {
    gpu_gauge *gauge = load->gauge;
    if (!gauge->counted_dispatches) return;
    double growth = headroom((double)ns), threads = gauge->counted_threads * growth,
           dispatches = clamp(gauge->counted_dispatches * growth, 1, GPU_MAX_FLIGHTS);
    if (is_alone && gauge->is_warm && load->traits->may_be_wider) {
        observe(&gauge->wave, gauge->counted_threads, (double)ns);
        threads = fmax(threads, next_amount(&gauge->wave, (double)stated_wave(load) * load->block_threads));
    }
    if (ns > GPU_ROUND_NS && gauge->is_warm) {
        gauge->threads = threads;
        gauge->dispatches = dispatches;
        gauge->fuel *= growth;
    } else {
        gauge->threads = fmax(gauge->threads, threads);
        gauge->dispatches = fmax(gauge->dispatches, dispatches);
    }
    gauge->is_warm = true;
    gauge->counted_threads = gauge->counted_dispatches = 0;
}

/* A slice's threads only get fewer, so its last turn is a safe guide to its next. Only its first says what
 * another slice can take. */
uint32_t gpu_next_fuel(const gpu_load *load, gpu_knee *turns, uint64_t blocks, uint32_t fuel, uint64_t ns) {
    gpu_gauge *gauge = load->gauge;
    if (!turns->amount) {
        /* Slowly, since fuel that goes unused still keeps other dispatches out of the round. */
        gauge->fuel = fuel * fmin(2, headroom((double)ns));
        gauge->fuel_threads = (double)blocks * load->block_threads;
        turns->is_found = gauge->pauses_cheaply && ns < UINT64_C(2) * GPU_ROUND_NS;
    }
    observe(turns, fuel, (double)ns);
    gauge->pauses_cheaply = turns->is_found && !turns->floor;
    double next = fmin(next_amount(turns, least_fuel(load)), (double)MOST_FUEL_GROWTH * fuel);
    return (uint32_t)fmin(next, fuel_limit(load->traits, load->interface));
}
