/* When a kernel is compiled, and which tier runs each batch.
 *
 * No thread is set aside for this. Between batches, one of those that run the kernel takes it a stage
 * further. */
#include "bytecode/support/error.h"
#include "exec_cpu/native/specialised.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <uv.h>

/* Times in the interpreter, summed over threads. Compiling starts after about as long as it will take. */
enum {
    SLICE_NS = 500000, /* between two looks at the clock */
    LOOK_UP_NS = 1000000,
    COMPILE_NS = 40000000,
    COMPILE_NS_PER_INST = 200000
};

typedef enum stage { COLD, NOT_CACHED, COMPILING, NATIVE, INTERPRETED } stage;

struct cpu_tiers {
    const cpu_tiering *tiering;
    const kvm_kernel_source *source;
    const cpu_program *interpreted;
    cpu_native_program *native;
    bc_specialiser *specialiser; /* of a general variant that could gain */
    bool is_specialised, is_specialising_forced;

    /* Atomic: */
    stage stage;
    uint64_t spent;        /* in the interpreter: nanoseconds, or batches if the switch is forced */
    uint64_t last_tier_ns; /* if there is a specialiser */
    bool is_held;          /* by the one thread that may touch the rest */

    bc_arena *arena; /* of the key and the reply */
    bc_buffer key;   /* the toolchain's identity, then the request */
    cpu_compilation compilation;
    uint64_t start_ns;
    void *code;
    size_t code_size;
    char failure[200];
};

cpu_tiers *cpu_new_tiers(const cpu_tiering *tiering, const kvm_kernel_source *source,
                         const cpu_program *interpreted) {
    cpu_tiers *t = BC_NEW(interpreted->kernel->code.arena, cpu_tiers, 1);
    *t = (cpu_tiers){.tiering = tiering, .source = source, .interpreted = interpreted};
    if (tiering->toolchain) t->native = cpu_plan_native(interpreted);
    /* Without a toolchain a kernel still waits its time, so that only a busy one draws a notice. */
    t->stage = t->native ? COLD : tiering->missing && !tiering->forced_switch ? NOT_CACHED : INTERPRETED;
    return t;
}

const cpu_program *cpu_interpreted(const cpu_tiers *tiers) {
    return tiers->interpreted;
}

static stage stage_of(const cpu_tiers *t) {
    return __atomic_load_n(&t->stage, __ATOMIC_ACQUIRE);
}

/* ---- The stages, for the thread that holds the tiers ---- */

static stage fail(cpu_tiers *t, const char *why) {
    bc_copy_text(t->failure, sizeof t->failure, why);
    return INTERPRETED;
}

static stage install(cpu_tiers *t, const void *bytes, size_t size) {
    const cpu_reply *reply = bytes;
    const char *failure = cpu_reply_failure(bytes, size);
    if (failure) return fail(t, failure);
    char *code = mmap(NULL, reply->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED) return fail(t, uv_strerror(-errno));
    t->code = memcpy(code, reply, reply->size);
    t->code_size = reply->size;
    if (mprotect(code, reply->size, PROT_READ | PROT_EXEC))
        return fail(t, "the system does not let this process run code that it has made");
    code += reply->entry;
    memcpy(&t->native->entry, &code, sizeof code);
    return NATIVE;
}

static kvm_cache_key key_of(const cpu_tiers *t) {
    return (kvm_cache_key){.bytes = t->key.at, .size = t->key.count};
}

static stage look_up(cpu_tiers *t) {
    const kvm_services *services = t->tiering->services;
    t->start_ns = uv_hrtime();
    t->key.count = 0;
    bc_append(t->arena, &t->key, &t->tiering->toolchain->identity, sizeof t->tiering->toolchain->identity);
    cpu_write_request(t->arena, t->native, t->tiering->toolchain->target, CPU_MACHINE_CODE, &t->key);
    kvm_cache_key key = key_of(t);
    void *entry;
    size_t size;
    if (!services->cache_find(services, &key, &entry, &size)) return NOT_CACHED;
    stage next = cpu_reply_failure(entry, size) ? NOT_CACHED : install(t, entry, size);
    services->allocator.resize(services->allocator.user, entry, 0);
    return next;
}

static stage start(cpu_tiers *t) {
    const cpu_toolchain *toolchain = t->tiering->toolchain;
    if (!toolchain) return fail(t, t->tiering->missing);
    t->start_ns = uv_hrtime();
    int failure = cpu_start_compilation(&t->compilation, toolchain, t->key.at + sizeof toolchain->identity,
                                        t->key.count - sizeof toolchain->identity);
    if (failure) return fail(t, bc_sprintf(t->arena, "%s: %s", toolchain->path, uv_strerror(-failure)));
    cpu_advance_compilation(&t->compilation, t->arena, 0);
    return COMPILING;
}

static stage collect(cpu_tiers *t, int wait_ms) {
    if (!cpu_advance_compilation(&t->compilation, t->arena, wait_ms)) return COMPILING;
    bc_buffer reply = t->compilation.reply;
    if (!reply.count && cpu_read_complaint(&t->compilation, t->failure, sizeof t->failure))
        return INTERPRETED;
    stage next = install(t, reply.at, reply.count);
    kvm_cache_key key = key_of(t);
    if (next == NATIVE) t->tiering->services->cache_store(t->tiering->services, &key, reply.at, reply.count);
    return next;
}

typedef struct move {
    cpu_tiers *tiers;
    stage from, to;
    int wait_ms;
} move;

static void make_move(void *context) {
    move *m = context;
    m->to = m->from == COLD         ? look_up(m->tiers)
            : m->from == NOT_CACHED ? start(m->tiers)
                                    : collect(m->tiers, m->wait_ms);
}

static void drop_work(cpu_tiers *t) {
    cpu_end_compilation(&t->compilation);
    bc_arena_free(t->arena);
    t->arena = NULL;
    t->key = (bc_buffer){0};
}

static void notify_of_failure(const cpu_tiers *t) {
    const cpu_tiering *tiering = t->tiering;
    if (t->is_specialised) return;
    if (tiering->policy != CPU_TIERED || __atomic_exchange_n(tiering->has_notified, true, __ATOMIC_RELAXED))
        return;
    char text[2 * sizeof t->failure];
    (void)snprintf(text, sizeof text, "kernel '%.100s' runs without native code, which is slower: %s",
                   t->source->name, t->failure);
    tiering->services->notice(tiering->services, text);
}

/* Goes on from stage `from`, unless another thread is doing so or has. False if memory ran out, in which case
 * a later call starts afresh. */
static bool advance(cpu_tiers *t, stage from, int wait_ms) {
    const kvm_services *services = t->tiering->services;
    if (__atomic_exchange_n(&t->is_held, true, __ATOMIC_ACQUIRE)) {
        if (wait_ms) uv_sleep(1);
        return true;
    }
    move m = {.tiers = t, .from = from, .to = COLD, .wait_ms = wait_ms};
    bool has_memory = true;
    if (stage_of(t) == from) {
        if (!t->arena) t->arena = bc_arena_new(&services->allocator);
        has_memory = t->arena && bc_try(t->arena, make_move, &m) == KVM_OK;
        if (m.to == NATIVE)
            services->translated(services, cpu_device_names[t->tiering->policy], t->source,
                                 uv_hrtime() - t->start_ns, from == COLD);
        __atomic_store_n(&t->stage, m.to, __ATOMIC_RELEASE);
        if (m.to == INTERPRETED) notify_of_failure(t);
        if (m.to != NOT_CACHED && m.to != COMPILING) drop_work(t);
    }
    __atomic_store_n(&t->is_held, false, __ATOMIC_RELEASE);
    return has_memory;
}

void cpu_free_tiers(cpu_tiers *t) {
    /* Code that came too late for this run serves the next. */
    if (t->stage == COMPILING) bc_try(t->arena, make_move, &(move){.tiers = t, .from = COMPILING});
    drop_work(t);
    if (t->code) munmap(t->code, t->code_size);
    bc_arena_free(t->interpreted->kernel->code.arena);
}

/* ---- Launches ---- */

static kvm_status compile_now(cpu_tiers *t, const kvm_job *job, kvm_error *error) {
    enum { WAIT_MS = 10 };
    for (stage now; (now = stage_of(t)) < NATIVE;) {
        if (__atomic_load_n(job->stop, __ATOMIC_RELAXED))
            return bc_fail(error, KVM_ERROR_CANCELLED, "cancelled");
        if (!advance(t, now, WAIT_MS))
            return bc_fail(error, KVM_ERROR_MEMORY, "out of memory while translating '%s'", t->source->name);
    }
    if (!*t->failure) return KVM_OK;
    bc_fail(error, KVM_ERROR_UNSUPPORTED, "cannot compile '%s' to native code: %s", t->source->name,
            t->failure);
    bc_hint(error, "device 'cpu:interp' runs it without compiling");
    return KVM_ERROR_UNSUPPORTED;
}

kvm_status cpu_plan_tiers(cpu_tiers *t, const kvm_job *job, kvm_plan *plan, kvm_error *error) {
    uint32_t size = t->interpreted->frame_size, native_size = t->native ? t->native->program.frame_size : 0;
    *plan = (kvm_plan){.pieces = cpu_count_batches(t->interpreted, job, t->tiering->services->cpu_threads),
                       .scratch_size = size > native_size ? size : native_size,
                       .state = t};
    return t->tiering->policy == CPU_COMPILED ? compile_now(t, job, error) : KVM_OK;
}

static kvm_status run_program(const cpu_program *program, cpu_batch batch, uint64_t first, uint64_t count) {
    batch.program = program;
    kvm_status status = program->isa->run(&batch, first, count);
    return status == KVM_ERROR_CANCELLED ? bc_fail(batch.error, status, "cancelled") : status;
}

/* Looks again only once a slice's time has gathered, however short the launches are. */
static void count_time(cpu_tiers *t, stage now, uint64_t ns) {
    uint64_t spent = __atomic_add_fetch(&t->spent, ns, __ATOMIC_RELAXED);
    uint64_t due =
        now == COLD ? LOOK_UP_NS
                    : COMPILE_NS + (uint64_t)COMPILE_NS_PER_INST * t->interpreted->kernel->code.insts.count;
    if (spent >= due && spent / SLICE_NS != (spent - ns) / SLICE_NS) advance(t, now, 0);
}

kvm_status cpu_run_tiers(kvm_job *job, cpu_tiers *tiers, cpu_terms *const *terms, uint64_t first,
                         uint64_t count, void *scratch, kvm_error *error) {
    enum { GROWTH = 8 };
    cpu_tiers *t = tiers;
    const cpu_batch batch = {
        .frame = scratch, .job = job, .terms = terms, .services = t->tiering->services, .error = error};
    uint64_t forced = t->tiering->forced_switch, slice = 1;
    stage now;
    while ((now = stage_of(t)) < NATIVE) {
        if (slice > count) slice = count;
        uint64_t start_ns = uv_hrtime();
        kvm_status status = run_program(t->interpreted, batch, first, slice);
        if (!status && forced && __atomic_add_fetch(&t->spent, 1, __ATOMIC_RELAXED) >= forced)
            status = compile_now(t, job, error);
        if (status) return status;
        uint64_t ns = uv_hrtime() - start_ns;
        if (!forced) count_time(t, now, ns);
        first += slice;
        count -= slice;
        if (!count) return KVM_OK;
        if (!forced && ns < SLICE_NS && slice < count / GROWTH + 1) slice *= GROWTH;
    }
    uint64_t start_ns = t->specialiser ? uv_hrtime() : 0;
    kvm_status status =
        run_program(now == NATIVE ? &t->native->program : t->interpreted, batch, first, count);
    if (t->specialiser) __atomic_add_fetch(&t->last_tier_ns, uv_hrtime() - start_ns, __ATOMIC_RELAXED);
    return status;
}

/* ---- Specialised variants ---- */

/* Specialising gains less than compiling does, so it waits for a few times as long as it will take. */
static bc_patience patience_for(const cpu_tiers *t) {
    enum { LAUNCHES = 4, COMPILATIONS = 3, TRANSLATION_NS = 2000000, TRANSLATION_NS_PER_INST = 20000 };
    uint64_t insts = t->interpreted->kernel->code.insts.count;
    return (bc_patience){t->native ? COMPILATIONS * (COMPILE_NS + COMPILE_NS_PER_INST * insts)
                                   : TRANSLATION_NS + TRANSLATION_NS_PER_INST * insts,
                         LAUNCHES};
}

void cpu_make_general(cpu_tiers *t, uint32_t forced) {
    const bc_settings *settings = t->source->settings;
    if (settings && bc_is_skipped(settings, "specialise")) return;
    t->is_specialising_forced = forced;
    t->specialiser =
        bc_new_specialiser(t->interpreted->kernel, forced ? (bc_patience){0, forced} : patience_for(t));
}

void cpu_make_specialised(cpu_tiers *t, const cpu_tiers *general) {
    t->is_specialised = true;
    if (stage_of(general) == INTERPRETED) t->stage = INTERPRETED;
}

const bc_constants *cpu_choose_constants(cpu_tiers *t, const kvm_job *job, const bc_argument *args) {
    if (!t->specialiser || (stage_of(t) < NATIVE && !t->is_specialising_forced)) return NULL;
    return bc_choose_constants(t->specialiser, job->threads, args,
                               __atomic_load_n(&t->last_tier_ns, __ATOMIC_RELAXED));
}

bool cpu_has_caught_up(cpu_tiers *t, const cpu_tiers *general, const kvm_job *job) {
    if (stage_of(general) != NATIVE) return true;
    stage now = stage_of(t);
    if (now < NATIVE && t->tiering->policy == CPU_COMPILED)
        (void)compile_now(t, job, &(kvm_error){0});
    else if (now < NATIVE)
        advance(t, now, 0);
    return stage_of(t) == NATIVE;
}
