/* kvm, run again and again in one process that keeps a device open. Starting a GPU's driver and creating its
 * context takes far longer than a test case does.
 *
 *   resident_kvm DEVICE SOCKET
 *
 * Each message on that descriptor is a folder and kvm's arguments, each ended by a zero. The answer is one
 * byte, the exit status. tests/conformance/resident.py is the other side. */
#include <kvmrt/kvm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_BYTES = 1 << 16 };

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_main(int argc, char **argv);
int __wrap_main(int argc, char **argv);

/* False once the other side has gone. */
static bool serve(int socket, char *program) {
    static char message[MOST_BYTES], *words[MOST_BYTES + 1];
    ssize_t size = recv(socket, message, sizeof message, MSG_TRUNC);
    if (size <= 0 || size > MOST_BYTES || message[size - 1] || chdir(message) != 0) return false;
    int count = 0;
    for (char *word = message; word < message + size; word += strlen(word) + 1) words[count++] = word;
    words[0] = program;
    words[count] = NULL;
    unsigned char status = (unsigned char)__real_main(count, words);
    return fflush(NULL) == 0 && send(socket, &status, 1, 0) == 1;
}

int __wrap_main(int argc, char **argv) {
    if (argc != 3) return EXIT_FAILURE;
    kvm_vm *vm = NULL;
    kvm_device *device;
    /* If this fails, so will each run, which then says why. */
    if (kvm_vm_create(NULL, &vm, NULL) == KVM_OK) (void)kvm_device_find(vm, argv[1], NULL, &device, NULL);
    while (serve((int)strtol(argv[2], NULL, 10), argv[0])) continue;
    kvm_vm_release(vm);
    return EXIT_SUCCESS;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
