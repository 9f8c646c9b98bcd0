/* kvmrt-native: compiles one kernel for the library, which is at the other end of the socket on standard
 * input. It trusts the request, and frees nothing, since it ends with the reply. */
#include "exec_cpu/native/compiler/generator.h"

#include <llvm-c/ErrorHandling.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

static void send_all(const void *bytes, size_t size) {
    for (const char *at = bytes, *end = at + size; at < end;) {
        ssize_t sent = send(STDIN_FILENO, at, (size_t)(end - at), MSG_NOSIGNAL);
        if (sent <= 0) _exit(1);
        at += sent;
    }
}

static _Noreturn void fail(const char *message) {
    size_t size = strlen(message) + 1;
    send_all(&(cpu_reply){(uint32_t)(sizeof(cpu_reply) + size), BC_NONE}, sizeof(cpu_reply));
    send_all(message, size);
    _exit(1);
}

static void give_up(int signal) {
    (void)signal;
    fail("LLVM did not finish within a minute");
}

/* A fault in LLVM must not keep a core busy for as long as the user's program runs. */
static void limit_time(void) {
    enum { MOST_SECONDS = 60 };
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = give_up}, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = MOST_SECONDS}, NULL);
}

static bool receive(void *bytes, size_t size) {
    return recv(STDIN_FILENO, bytes, size, MSG_WAITALL) == (ssize_t)size;
}

/* Nothing follows the request, so this returns only once the library has gone. */
static void *end_with_the_library(void *unused) {
    char byte;
    (void)unused;
    receive(&byte, 1);
    _exit(1);
}

static void read_code(generator *g, const cpu_request_inst *insts) {
    const cpu_request *request = g->request;
    g->code.arena = g->arena;
    for (const cpu_request_value *v = g->values; v < g->values + request->value_count; v++)
        BC_PUSH(g->arena, g->code.values,
                (bc_value){.type = {.scalar = v->scalar, .components = v->components, .rank = v->rank},
                           .kind = v->kind,
                           .component = v->component,
                           .bits = v->bits});
    for (const cpu_request_inst *from = insts; from < insts + request->inst_count; from++) {
        bc_ref *operands = (bc_ref *)g->words + from->operands;
        BC_PUSH(g->arena, g->code.insts,
                (bc_inst){.op = from->op,
                          .dst_count = from->dst_count,
                          .src_count = from->src_count,
                          .aux = from->aux,
                          .dst = operands,
                          .src = operands + from->dst_count});
    }
    for (uint32_t k = 0; k < request->param_count; k++)
        BC_PUSH(g->arena, g->code.params, g->words[request->params + k]);
}

static void serve(void *context) {
    generator *g = context;
    size_t size = g->request->size - sizeof *g->request;
    void *body = bc_alloc(g->arena, size, 1);
    if (!receive(body, size)) fail("the request is cut short");
    pthread_t watcher;
    if (!pthread_create(&watcher, NULL, end_with_the_library, NULL)) pthread_detach(watcher);

    g->values = body;
    const cpu_request_inst *insts = (const void *)(g->values + g->request->value_count);
    g->words = (const void *)(insts + g->request->inst_count);
    read_code(g, insts);
    gen_plan(g);
    bc_buffer reply = {0};
    bc_append(g->arena, &reply, &(cpu_reply){.entry = sizeof(cpu_reply)}, sizeof(cpu_reply));
    if (g->request->product == CPU_PLAN) {
        gen_describe(g, &reply);
    } else {
        gen_kernel(g);
        const char *failure = gen_object(g, &reply);
        if (failure) fail(failure);
    }
    ((cpu_reply *)reply.at)->size = reply.count;
    send_all(reply.at, reply.count);
    shutdown(STDIN_FILENO, SHUT_WR);
}

int main(void) {
    closefrom(STDERR_FILENO + 1); /* whatever the host has left open */
    cpu_request request;
    if (!receive(&request, sizeof request)) {
        (void)fputs("kvmrt-native compiles kernels for the kvmrt library, which starts it when it needs to\n",
                    stderr);
        return 2;
    }
    if (request.version != CPU_PROTOCOL_VERSION)
        fail("the compiler belongs to another version of the library");
    LLVMInstallFatalErrorHandler(fail);
    limit_time();
    generator g = {.arena = bc_arena_new(&bc_libc_allocator), .request = &request};
    kvm_status status = g.arena ? bc_try(g.arena, serve, &g) : KVM_ERROR_MEMORY;
    if (status) fail(status == KVM_ERROR_MEMORY ? "out of memory" : "an instruction has no translation");
    _exit(0);
}
