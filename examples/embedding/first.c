/* A first program: y = 2x + y on the best device.
 *   cc first.c $(pkg-config --cflags --libs kvmrt) */
#include <kvmrt/kvm.h>
#include <stdio.h>

static const char source[] = "kernel saxpy(a: f32, x: in f32[], y: inout f32[])\n"
                             "    xi = load x[gid.x]\n"
                             "    yi = load y[gid.x]\n"
                             "    r = fma a, xi, yi\n"
                             "    store y[gid.x], r\n"
                             "end\n";

int main(void) {
    float x[4] = {1, 2, 3, 4}, y[4] = {10, 20, 30, 40};
    kvm_vm *vm = NULL;
    kvm_module *module = NULL;
    kvm_buffer *bx = NULL, *by = NULL;
    kvm_error error;
    bool failed =
        kvm_vm_create(NULL, &vm, &error) || kvm_module_from_source(vm, source, NULL, &module, &error) ||
        kvm_buffer_wrap(vm, x, sizeof x, &bx, &error) || kvm_buffer_wrap(vm, y, sizeof y, &by, &error);
    kvm_value args[] = {kvm_f32(2), kvm_array(bx, KVM_F32, 4), kvm_array(by, KVM_F32, 4)};
    void *results; /* y itself: the map waits, and brings a GPU's results there */
    failed =
        failed ||
        kvm_launch(kvm_module_find(module, "saxpy"), kvm_threads(4, 1, 1), args, 3, NULL, NULL, &error) ||
        kvm_buffer_map(by, KVM_IN, &results, &error) || kvm_buffer_unmap(by, &error);
    kvm_buffer_release(bx);
    kvm_buffer_release(by);
    kvm_module_release(module);
    kvm_vm_release(vm);
    if (failed) return fprintf(stderr, "%s\n", error.message), 1;
    printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);
    return 0;
}
