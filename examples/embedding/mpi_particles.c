/* particles.kasm on several MPI ranks. Each holds a slab of the mesh, on a device of its own.
 *
 *   mpicc mpi_particles.c -o mpi_particles $(pkg-config --cflags --libs kvmrt)
 *   mpirun -n 4 --bind-to none ./mpi_particles ../particles.kasm [PARTICLES [ADDED [STEPS]]]
 *
 * It prints the same line as `kvm particles.kasm`, on any number of ranks. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for sched_getaffinity */
#endif

#include <inttypes.h>
#include <kvmrt/kvm.h>
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* A set of particles is these arrays. */
enum { IDS, PLACES, KINDS, CELLS, ARRAYS };

typedef struct rank {
    int number, count;
    kvm_vm *vm;
    kvm_module *module;
    kvm_run_options on_device;
    uint32_t mesh_cells;
    kvm_value held[ARRAYS];
} rank;

static kvm_error error;

/* One rank's failure must not leave the others waiting. */
static _Noreturn void fail(const char *text) {
    (void)fprintf(stderr, "%s\n", text);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

static void check(kvm_status status) {
    if (status == KVM_OK) return;
    char text[4096];
    kvm_format_error(text, sizeof text, &error);
    fail(text);
}

static void release(kvm_value *arrays, size_t count) {
    for (size_t i = 0; i < count; i++) kvm_buffer_release(arrays[i].as.array.buffer);
}

static uint32_t length_of(const kvm_value *array) {
    return array->as.array.shape[0];
}

static void call(const rank *r, const char *name, const kvm_value *args, size_t arg_count, kvm_value *results,
                 size_t result_count, kvm_event **event) {
    const kvm_function *host = kvm_module_find(r->module, name);
    check(kvm_call(host, args, arg_count, results, result_count, &r->on_device, event, &error));
}

/* Where part `number` starts, when `total` things are dealt out to the ranks. */
static uint32_t share(const rank *r, uint32_t total, int number) {
    return (uint32_t)((uint64_t)total * (unsigned)number / (unsigned)r->count);
}

/* ---- A device for each rank ---- */

/* The ranks of a machine take its GPUs in turn. CUDA and Vulkan may list the same ones, so only the first
 * executor that has any counts. */
static void choose_gpu(kvm_vm *vm, int local_number, kvm_device_info *chosen) {
    kvm_device_info info = {.size = sizeof info};
    uint32_t gpus[64], count = 0;
    for (uint32_t i = 0; count < COUNT(gpus) && kvm_device_list(vm, i, &info, NULL) == KVM_OK; i++) {
        if (info.kind != KVM_DEVICE_GPU || info.absent[0]) continue;
        if (count && strncmp(info.name, chosen->name, strcspn(info.name, ":")) != 0) break;
        *chosen = info;
        gpus[count++] = i;
    }
    if (count) check(kvm_device_list(vm, gpus[(unsigned)local_number % count], chosen, &error));
}

/* An equal share of the cores that mpirun, or a batch system, lets the ranks of this machine use. */
static uint32_t count_threads(MPI_Comm machine, int local_count) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) != 0) CPU_ZERO(&cores);
    MPI_Allreduce(MPI_IN_PLACE, &cores, sizeof cores, MPI_BYTE, MPI_BOR, machine);
    int each = CPU_COUNT(&cores) / local_count;
    return each > 1 ? (uint32_t)each : 1;
}

/* Without a GPU, they run on the CPU. $KVM_DEVICE overrules the choice. */
static void open_device(rank *r, const char *program) {
    MPI_Comm machine;
    int local_number, local_count;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_number);
    MPI_Comm_size(machine, &local_count);
    kvm_vm_options options = {.size = sizeof options, .cpu_threads = count_threads(machine, local_count)};
    MPI_Comm_free(&machine);

    check(kvm_vm_create(&options, &r->vm, &error));
    check(kvm_module_from_file(r->vm, program, NULL, &r->module, &error));

    kvm_device_info info = {.size = sizeof info, .name = "cpu"};
    bool is_given = getenv("KVM_DEVICE") != NULL;
    if (!is_given) choose_gpu(r->vm, local_number, &info);
    r->on_device.size = sizeof r->on_device;
    check(kvm_device_find(r->vm, is_given ? NULL : info.name, r->module, &r->on_device.device, &error));
    check(kvm_device_describe(r->on_device.device, &info, &error));
    (void)fprintf(stderr, "rank %d runs on %s (CPU threads: %u)\n", r->number, info.name,
                  options.cpu_threads);
}

/* Holds no particles yet, and learns the mesh's size from the program. */
static void start_empty(rank *r) {
    kvm_value counts;
    call(r, "create", (kvm_value[]){kvm_i32(0), kvm_u32(0), kvm_f64(0)}, 3, r->held, ARRAYS, NULL);
    call(r, "count", &r->held[CELLS], 1, &counts, 1, NULL);
    r->mesh_cells = length_of(&counts) - 1;
    release(&counts, 1);
}

/* ---- Exchanging movers ---- */

/* For each rank, how many particles and from which one on. */
typedef struct traffic {
    int *counts, *starts;
} traffic;

static traffic new_traffic(const rank *r) {
    int *numbers = calloc(2 * (size_t)r->count, sizeof *numbers);
    if (!numbers) fail("out of memory");
    return (traffic){numbers, numbers + r->count};
}

static void *map(const kvm_value *array, kvm_access access) {
    void *memory;
    check(kvm_buffer_map(array->as.array.buffer, access, &memory, &error));
    return memory;
}

static void unmap(const kvm_value *array) {
    check(kvm_buffer_unmap(array->as.array.buffer, &error));
}

/* MPI reads and writes the buffers in place. */
static kvm_value exchange_array(const rank *r, const kvm_value *leaving, traffic out, traffic in) {
    size_t size = kvm_scalar_size(leaving->type.scalar) * leaving->type.components;
    uint32_t length = (uint32_t)(in.starts[r->count - 1] + in.counts[r->count - 1]);
    kvm_value arriving = {.type = leaving->type, .as.array.shape = {length}};
    check(kvm_buffer_create(r->vm, size * length, &arriving.as.array.buffer, &error));
    MPI_Datatype element;
    MPI_Type_contiguous((int)size, MPI_BYTE, &element);
    MPI_Type_commit(&element);
    MPI_Alltoallv(map(leaving, KVM_IN), out.counts, out.starts, element, map(&arriving, KVM_OUT), in.counts,
                  in.starts, element, MPI_COMM_WORLD);
    MPI_Type_free(&element);
    unmap(leaving);
    unmap(&arriving);
    return arriving;
}

/* The leaving set is sorted by cell, so each rank's part of it is one stretch. */
static void exchange(const rank *r, const kvm_value *leaving, const kvm_value *cell_starts,
                     kvm_value *arriving) {
    traffic out = new_traffic(r), in = new_traffic(r);
    const uint32_t *starts = map(cell_starts, KVM_IN);
    for (int other = 0; other < r->count; other++) {
        out.starts[other] = (int)starts[share(r, r->mesh_cells, other)];
        out.counts[other] = (int)starts[share(r, r->mesh_cells, other + 1)] - out.starts[other];
    }
    unmap(cell_starts);
    MPI_Alltoall(out.counts, 1, MPI_INT, in.counts, 1, MPI_INT, MPI_COMM_WORLD);
    for (int other = 1; other < r->count; other++)
        in.starts[other] = in.starts[other - 1] + in.counts[other - 1];
    for (int k = 0; k < ARRAYS; k++) arriving[k] = exchange_array(r, &leaving[k], out, in);
    free(out.counts);
    free(in.counts);
}

/* ---- The simulation ---- */

/* Each rank makes a share of the new particles, wherever they belong, and sends them off with its movers. */
static void step(rank *r, uint32_t born, uint32_t births, bool at_start) {
    uint32_t first_birth = share(r, births, r->number);
    kvm_value push[] = {kvm_i32((int32_t)share(r, r->mesh_cells, r->number)),
                        kvm_i32((int32_t)share(r, r->mesh_cells, r->number + 1)),
                        kvm_i32((int32_t)(born + first_birth)),
                        kvm_u32(share(r, births, r->number + 1) - first_birth),
                        kvm_bool(at_start),
                        r->held[IDS],
                        r->held[PLACES],
                        r->held[KINDS],
                        r->held[CELLS]};
    kvm_value leaving[ARRAYS + 1]; /* and where each cell starts */
    call(r, "push_out", push, COUNT(push), leaving, COUNT(leaving), NULL);

    /* The device counts those that stay while the movers travel. The two share no buffer, so neither waits.
     */
    kvm_value rebuild[1 + 2 * ARRAYS], *counts = rebuild, *staying = rebuild + 1,
                                       *arriving = staying + ARRAYS;
    kvm_event *counted;
    call(r, "count", &r->held[CELLS], 1, counts, 1, &counted);
    exchange(r, leaving, &leaving[ARRAYS], arriving);
    check(kvm_event_wait(counted, KVM_FOREVER, &error));
    kvm_event_release(counted);

    memcpy(staying, r->held, sizeof r->held);
    call(r, "rebuild", rebuild, COUNT(rebuild), r->held, ARRAYS, NULL);
    release(rebuild, COUNT(rebuild));
    release(leaving, COUNT(leaving));
}

static void report(const rank *r) {
    uint64_t length = length_of(&r->held[IDS]), through;
    MPI_Scan(&length, &through, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    kvm_value args[1 + ARRAYS] = {kvm_u64(through - length)}, checksum;
    memcpy(args + 1, r->held, sizeof r->held);
    call(r, "checksum", args, COUNT(args), &checksum, 1, NULL);
    uint64_t own[] = {length, checksum.as.u64[0]}, all[2];
    MPI_Reduce(own, all, 2, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    if (r->number == 0) printf("%" PRIu64 " particles, checksum %016" PRIx64 "\n", all[0], all[1]);
}

int main(int argc, char **argv) {
    /* The VM has threads, but only this one calls MPI. */
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    rank r = {0};
    MPI_Comm_rank(MPI_COMM_WORLD, &r.number);
    MPI_Comm_size(MPI_COMM_WORLD, &r.count);

    enum { PARTICLES, ADDED, STEPS, SETTINGS };
    uint32_t settings[SETTINGS] = {1000000, 10000, 10};
    if (argc < 2 || argc > 2 + SETTINGS)
        fail("usage: mpi_particles particles.kasm [PARTICLES [ADDED [STEPS]]]");
    for (int i = 2; i < argc; i++) check(kvm_parse_scalar(argv[i], KVM_U32, &settings[i - 2], &error));
    if (settings[PARTICLES] + (uint64_t)settings[ADDED] * settings[STEPS] > INT32_MAX)
        fail("there are more particles than an i32 has ids");

    open_device(&r, argv[1]);
    start_empty(&r);
    step(&r, 0, settings[PARTICLES], true);
    for (uint32_t i = 0; i < settings[STEPS]; i++)
        step(&r, settings[PARTICLES] + i * settings[ADDED], settings[ADDED], false);
    report(&r);

    release(r.held, ARRAYS);
    kvm_module_release(r.module);
    kvm_vm_release(r.vm);
    MPI_Finalize();
    return 0;
}
