/* Finding the compiler program, and running it at the other end of a socket. */
#include "bytecode/support/error.h"
#include "bytecode/support/plugin.h"
#include "exec_cpu/native/native.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <uv.h>

#ifdef CPU_COMPILER_PLACES
/* From the folder of a built or an installed library or program. */
static const char *const places[] = {CPU_COMPILER_PLACES};

static bool identify(cpu_toolchain *toolchain) {
    struct stat file;
    if (stat(toolchain->path, &file) || !S_ISREG(file.st_mode)) return false;
    bc_copy_text(toolchain->identity.llvm, sizeof toolchain->identity.llvm, CPU_LLVM_VERSION);
    toolchain->identity.size = file.st_size;
    toolchain->identity.seconds = file.st_mtim.tv_sec;
    toolchain->identity.nanoseconds = file.st_mtim.tv_nsec;
    return true;
}

/* With 32 registers, a quarter stay free for a loop's own work. With 16, spilling a few costs less than
 * having half as many vectors to overlap. */
static cpu_target target_of(const cpu_isa *isa, bool is_wide) {
    bool has_avx512 = isa == &cpu_isa_avx512;
    is_wide |= has_avx512;
    return (cpu_target){.vector_lanes = is_wide ? 16 : 8,
                        .loop_registers = is_wide ? 24 : 16,
                        .has_mask_registers = is_wide,
                        .has_avx512 = has_avx512,
                        .has_byte_permutes = has_avx512 && __builtin_cpu_supports("avx512vbmi")};
}

const char *cpu_find_toolchain(const cpu_isa *isa, cpu_toolchain *toolchain) {
    if (isa == &cpu_isa_generic) return "native code needs AVX2";
    toolchain->is_expected = true;
    uint32_t is_wide;
    if (bc_read_setting("KVM_NATIVE_WIDE", 0, 1, &is_wide, &(kvm_error){0}))
        return "KVM_NATIVE_WIDE must be 0 or 1";
    toolchain->target = target_of(isa, is_wide);
    const char *chosen = secure_getenv("KVM_NATIVE_COMPILER");
    if (!chosen || !*chosen)
        return bc_find_companion("kvmrt-native", places, BC_COUNT(places), toolchain->path) &&
                       identify(toolchain)
                   ? NULL
                   : "the program kvmrt-native is not installed";
    bc_copy_text(toolchain->path, PATH_MAX, chosen);
    return strlen(chosen) < PATH_MAX && identify(toolchain) ? NULL : "KVM_NATIVE_COMPILER names no file";
}
#else
const char *cpu_find_toolchain(const cpu_isa *isa, cpu_toolchain *toolchain) {
    (void)isa, (void)toolchain;
    return "this build has no native code generator";
}
#endif

/* In a process group of its own, the program is not sent the signals of its host's terminal. */
static int spawn(pid_t *process, const char *path, const posix_spawn_file_actions_t *actions) {
    posix_spawnattr_t attributes;
    int failure = posix_spawnattr_init(&attributes);
    if (failure) return failure;
    sigset_t none;
    sigemptyset(&none);
    failure = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    if (!failure) failure = posix_spawnattr_setsigmask(&attributes, &none);
    if (!failure)
        failure = posix_spawn(process, path, actions, &attributes, (char *[]){(char *)path, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static int spawn_on_socket(pid_t *process, const char *path, int socket, int errors) {
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure) return failure;
    failure = posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
    if (!failure) failure = posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    if (!failure) failure = spawn(process, path, &actions);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

int cpu_start_compilation(cpu_compilation *c, const cpu_toolchain *toolchain, const void *request,
                          size_t size) {
    int ends[2], errors[2];
    pid_t process;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return errno;
    /* Nothing reads the pipe while the program runs, so it must not block. */
    int failure = pipe2(errors, O_CLOEXEC | O_NONBLOCK) ? errno : 0;
    if (!failure) {
        failure = spawn_on_socket(&process, toolchain->path, ends[1], errors[1]);
        close(errors[1]);
        if (failure) close(errors[0]);
    }
    close(ends[1]);
    if (failure)
        close(ends[0]);
    else
        *c = (cpu_compilation){.process = process,
                               .socket = ends[0],
                               .errors = errors[0],
                               .unsent = request,
                               .unsent_size = size};
    return failure;
}

static bool may_try_again(void) {
    return errno == EAGAIN || errno == EINTR;
}

bool cpu_advance_compilation(cpu_compilation *c, bc_arena *arena, int wait_ms) {
    struct pollfd ready = {.fd = c->socket, .events = c->unsent_size ? POLLOUT : POLLIN};
    if (poll(&ready, 1, wait_ms) <= 0) return false;
    while (c->unsent_size) {
        ssize_t sent = send(c->socket, c->unsent, c->unsent_size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0) return !may_try_again();
        c->unsent += sent;
        c->unsent_size -= (size_t)sent;
    }
    for (;;) {
        char bytes[4096];
        ssize_t size = recv(c->socket, bytes, sizeof bytes, MSG_DONTWAIT);
        if (size <= 0) return !size || !may_try_again();
        bc_append(arena, &c->reply, bytes, (size_t)size);
    }
}

bool cpu_read_complaint(const cpu_compilation *c, char *text, size_t size) {
    char all[PATH_MAX];
    ssize_t length = read(c->errors, all, sizeof all - 1);
    if (length <= 0) return false;
    all[length] = '\0';
    all[strcspn(all, "\n")] = '\0';
    const char *after_path = *all == '/' ? strstr(all, ": ") : NULL;
    bc_copy_text(text, size, after_path ? after_path + 2 : all);
    return true;
}

void cpu_end_compilation(cpu_compilation *c) {
    if (!c->process) return;
    close(c->socket);
    close(c->errors);
    /* A host that reaps every child may have taken this one, and its number may be another's by now. */
    if (waitpid(c->process, NULL, WNOHANG) == 0 && !kill(c->process, SIGKILL))
        while (waitpid(c->process, NULL, 0) < 0 && errno == EINTR) continue;
    c->process = 0;
}

/* A program that runs answers a request of no version with a refusal. */
void cpu_probe_toolchain(const cpu_toolchain *toolchain, char *why, size_t size) {
    enum { PATIENCE_MS = 5000 };
    static const cpu_request nothing;
    cpu_compilation c = {0};
    int failure = cpu_start_compilation(&c, toolchain, NULL, 0);
    if (failure) {
        (void)snprintf(why, size, "kvmrt-native cannot start: %s", uv_strerror(-failure));
        return;
    }
    (void)send(c.socket, &nothing, sizeof nothing, MSG_DONTWAIT | MSG_NOSIGNAL);
    char first;
    bool has_ended = poll(&(struct pollfd){.fd = c.socket, .events = POLLIN}, 1, PATIENCE_MS) > 0 &&
                     recv(c.socket, &first, 1, MSG_DONTWAIT) <= 0;
    if (has_ended && !cpu_read_complaint(&c, why, size))
        bc_copy_text(why, size, "kvmrt-native gives no answer");
    cpu_end_compilation(&c);
}
