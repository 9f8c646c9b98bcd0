/* Times kvmrt/smoke_by_hand.kasm: smoke DEVICE THREADS INPUT ANSWER prints the milliseconds of the forward
 * and the backward pass. INPUT holds the velocity, the smoke and the target; ANSWER gets the picture, the
 * gradient and the loss. */
#include "bench.h"

#include <kvmrt/kvm.h>

enum { SIDE = 110, CELLS = SIDE * SIDE, SMOKE_STEPS = 100, WARM_UP_MS = 2000, REPEATS = 21 };

static kvm_error error;

static void check(kvm_status status) {
    if (status == KVM_OK) return;
    char text[4096];
    kvm_format_error(text, sizeof text, &error);
    fail("kvmrt", text);
}

static FILE *open_file(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (!file) fail(path, "cannot open it");
    return file;
}

static kvm_value read_plane(kvm_vm *vm, FILE *file, uint8_t components) {
    kvm_buffer *buffer;
    void *memory;
    size_t size = sizeof(float) * CELLS * components;
    check(kvm_buffer_create(vm, size, &buffer, &error));
    check(kvm_buffer_map(buffer, KVM_OUT, &memory, &error));
    if (fread(memory, size, 1, file) != 1) fail("the input", "it is too short");
    check(kvm_buffer_unmap(buffer, &error));
    return (kvm_value){.type = {.scalar = KVM_F32, .components = components, .rank = 2},
                       .as.array = {.buffer = buffer, .shape = {SIDE, SIDE}}};
}

static void write_bytes(FILE *file, const void *bytes, size_t size) {
    if (fwrite(bytes, size, 1, file) != 1) fail("the answer", "cannot write it");
}

static void write_plane(FILE *file, const kvm_value *plane) {
    void *memory;
    check(kvm_buffer_map(plane->as.array.buffer, KVM_IN, &memory, &error));
    write_bytes(file, memory, kvm_buffer_size(plane->as.array.buffer));
    check(kvm_buffer_unmap(plane->as.array.buffer, &error));
}

typedef struct simulation {
    kvm_module *module;
    kvm_value velocity, smoke, target, history;
    kvm_value picture, loss_and_gradient[2];
} simulation;

static double call_ms(const simulation *s, const char *name, const kvm_value *args, size_t arg_count,
                      kvm_value *results, size_t result_count) {
    double start = now_ms();
    check(kvm_call(kvm_module_find(s->module, name), args, arg_count, results, result_count, NULL, NULL,
                   &error));
    return now_ms() - start;
}

static void run_once(simulation *s, double *forward_ms, double *backward_ms) {
    kvm_buffer_release(s->picture.as.array.buffer);
    kvm_buffer_release(s->loss_and_gradient[1].as.array.buffer);
    *forward_ms = call_ms(s, "forward", (kvm_value[]){s->velocity, s->smoke, s->history}, 3, &s->picture, 1);
    *backward_ms = call_ms(s, "backward", (kvm_value[]){s->history, s->target}, 2, s->loss_and_gradient, 2);
}

int main(int argc, char **argv) {
    if (argc != 5) fail("usage", "smoke DEVICE THREADS INPUT ANSWER");
    kvm_vm *vm;
    simulation s = {0};
    kvm_vm_options options = {.size = sizeof options, .device = argv[1], .cpu_threads = parse_count(argv[2])};
    check(kvm_vm_create(&options, &vm, &error));
    check(kvm_module_from_file(vm, "kvmrt/smoke_by_hand.kasm", NULL, &s.module, &error));
    FILE *file = open_file(argv[3], "rb");
    s.velocity = read_plane(vm, file, 2);
    s.smoke = read_plane(vm, file, 1);
    s.target = read_plane(vm, file, 1);
    fclose(file);
    call_ms(&s, "new_history", (kvm_value[]){s.smoke, kvm_u32(SMOKE_STEPS)}, 2, &s.history, 1);

    double forward_ms[REPEATS], backward_ms[REPEATS];
    for (double start = now_ms(); now_ms() - start < WARM_UP_MS;) run_once(&s, forward_ms, backward_ms);
    for (int i = 0; i < REPEATS; i++) run_once(&s, &forward_ms[i], &backward_ms[i]);
    printf("%f %f\n", median(forward_ms, REPEATS), median(backward_ms, REPEATS));

    file = open_file(argv[4], "wb");
    write_plane(file, &s.picture);
    write_plane(file, &s.loss_and_gradient[1]);
    write_bytes(file, s.loss_and_gradient[0].as.f32, sizeof(float));
    if (fclose(file)) fail("the answer", "cannot write it");
    const kvm_value arrays[] = {s.velocity, s.smoke, s.target, s.history, s.picture, s.loss_and_gradient[1]};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) kvm_buffer_release(arrays[i].as.array.buffer);
    kvm_module_release(s.module);
    kvm_vm_release(vm);
    return 0;
}
