/* Runs the host function `main` of a module or source, with its defaults, and shows what it prints.
 *   cc run.c -o run $(pkg-config --cflags --libs kvmrt) && ./run ../walk.kasm */
#include <kvmrt/kvm.h>
#include <stdio.h>

static void show(void *stream, const char *text, size_t length) {
    fwrite(text, 1, length, stream);
}

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: run PROG\n"), 2;
    kvm_vm_options options = {.size = sizeof options, .on_output = show, .user = stdout};
    kvm_vm *vm = NULL;
    kvm_module *module = NULL;
    kvm_error error;
    bool failed = kvm_vm_create(&options, &vm, &error) ||
                  kvm_module_from_file(vm, argv[1], NULL, &module, &error) ||
                  kvm_call(kvm_module_find(module, "main"), NULL, 0, NULL, 0, NULL, NULL, &error);
    kvm_module_release(module);
    kvm_vm_release(vm);
    if (!failed) return 0;
    char text[2048];
    kvm_format_error(text, sizeof text, &error);
    return fprintf(stderr, "%s\n", text), 1;
}
