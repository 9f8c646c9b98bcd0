/* A launch with sums has two plans: the kernel's batches, and then the buckets of all its sums.
 * A thread that runs pieces of either borrows a worker for that long. */
#include "bytecode/analysis/array_uses.h"
#include "bytecode/support/error.h"
#include "exec_cpu/sums/accumulator.h"
#include "exec_cpu/sums/sums.h"

#include <string.h>
#include <uv.h>

enum {
    /* Buckets are large enough for a log to hold several terms for each, and their planes fit the L2 cache.
     */
    LEAST_SHIFT = 10,
    MOST_SHIFT = 17,
    USUAL_BUCKETS = 256,
    OWN_PLANE_BUDGET = 256 << 20,
    BUDGET_SHARE = 8,            /* of the room under a memory limit, for each budget */
    MOST_RECORDS_LEFT = 2048,    /* in a log, for the one thread that ends the kernel's plan to flush */
    MOST_TERMS_ALONE = 16 << 10, /* fewer are finished quicker than other threads are woken */
};

typedef struct worker {
    struct worker *next;
    uv_thread_t owner; /* the last thread that had it, whose cache holds its planes */
    bool is_busy;
    cpu_slabs slabs;
    cpu_terms *terms[BC_MAX_KERNEL_PARAMS]; /* NULL for a parameter that is no sum */
    cpu_collector collectors[];
} worker;

typedef struct launch {
    cpu_tiers *tiers;
    const bc_function *kernel;
    cpu_slabs slabs;
    bool is_finishing;
    cpu_budgets budgets;
    uv_mutex_t lock; /* guards the list, `owner` and `is_busy` */
    worker *workers;
    uint32_t sum_count;
    cpu_sum sums[];
} launch;

static worker *new_worker(launch *l, kvm_error *error) {
    cpu_slabs slabs = {.services = l->slabs.services, .error = error};
    size_t size = sizeof(worker) + l->sum_count * sizeof(cpu_collector);
    worker *w = cpu_carve(&slabs, size);
    if (!w) return NULL;
    memset(w, 0, size);
    w->slabs = slabs;
    for (uint32_t p = 0, s = 0; p < l->kernel->params.count; p++) {
        if (!bc_is_sum(l->kernel, p)) continue;
        w->collectors[s].sum = &l->sums[s];
        w->collectors[s].slabs = &w->slabs;
        w->terms[p] = &w->collectors[s++].terms;
    }
    w->next = l->workers;
    l->workers = w;
    return w;
}

/* A thread keeps to its own worker while there are fewer workers than cores. */
static worker *borrow_worker(launch *l, kvm_error *error) {
    uv_thread_t self = uv_thread_self();
    worker *own = NULL, *idle = NULL;
    uint32_t count = 0;
    uv_mutex_lock(&l->lock);
    for (worker *w = l->workers; w && !own; w = w->next, count++) {
        if (!w->is_busy) idle = w;
        if (!w->is_busy && uv_thread_equal(&w->owner, &self)) own = w;
    }
    if (!own) own = idle && count >= l->slabs.services->cpu_threads ? idle : new_worker(l, error);
    if (own) {
        own->owner = self;
        own->is_busy = true;
        own->slabs.error = error;
    }
    uv_mutex_unlock(&l->lock);
    return own;
}

static void return_worker(launch *l, worker *w) {
    uv_mutex_lock(&l->lock);
    w->is_busy = false;
    uv_mutex_unlock(&l->lock);
}

static kvm_status finish_buckets(const launch *l, worker *w, const kvm_job *job, uint64_t first,
                                 uint64_t end) {
    uint64_t number = 0;
    for (uint32_t s = 0; s < l->sum_count; number += l->sums[s++].bucket_count) {
        const cpu_sum *sum = &l->sums[s];
        for (uint64_t b = first > number ? first - number : 0; b < sum->bucket_count && number + b < end;
             b++) {
            if (__atomic_load_n(job->stop, __ATOMIC_RELAXED)) return KVM_OK;
            if (!cpu_finish_bucket(&w->collectors[s], &sum->buckets[b])) return KVM_ERROR_MEMORY;
        }
    }
    return KVM_OK;
}

kvm_status cpu_run_sums(kvm_job *job, void *state, uint64_t first, uint64_t count, void *scratch,
                        kvm_error *error) {
    launch *l = state;
    worker *w = borrow_worker(l, error);
    if (!w) return KVM_ERROR_MEMORY;
    kvm_status status = l->is_finishing
                            ? finish_buckets(l, w, job, first, first + count)
                            : cpu_run_tiers(job, l->tiers, w->terms, first, count, scratch, error);
    for (uint32_t s = 0; s < l->sum_count && !status; s++)
        if (w->collectors[s].log_count > MOST_RECORDS_LEFT && !cpu_flush_log(&w->collectors[s]))
            status = KVM_ERROR_MEMORY;
    return_worker(l, w);
    return status;
}

static kvm_status end_launch(kvm_job *job, kvm_plan *plan, kvm_error *error) {
    launch *l = plan->state;
    (void)job, (void)error;
    for (worker *w = l->workers, *next; w; w = next) {
        next = w->next;
        cpu_return_slabs(&w->slabs);
    }
    uv_mutex_destroy(&l->lock);
    cpu_return_slabs(&l->slabs);
    return KVM_OK;
}

static bool empty_workers(launch *l, uint64_t *term_count, kvm_error *error) {
    for (worker *w = l->workers; w; w = w->next) {
        w->slabs.error = error;
        for (cpu_collector *c = w->collectors; c < w->collectors + l->sum_count; c++) {
            if (!cpu_drain_terms(&c->terms) || !cpu_flush_log(c)) return false;
            *term_count += c->term_count;
        }
    }
    return true;
}

static kvm_status end_kernel(kvm_job *job, kvm_plan *plan, kvm_error *error) {
    launch *l = plan->state;
    if (__atomic_load_n(job->stop, __ATOMIC_RELAXED)) return end_launch(job, plan, error);
    uint64_t term_count = 0, buckets = 0;
    kvm_status status = empty_workers(l, &term_count, error) ? KVM_OK : KVM_ERROR_MEMORY;
    for (uint32_t s = 0; s < l->sum_count; s++) buckets += l->sums[s].bucket_count;
    l->is_finishing = true;
    if (!status && term_count > MOST_TERMS_ALONE && !job->is_alone) {
        plan->pieces = buckets;
        plan->then = end_launch;
        return KVM_OK;
    }
    if (!status && term_count) status = cpu_run_sums(job, l, 0, buckets, NULL, error);
    end_launch(job, plan, error);
    return status;
}

/* A worker with many threads gets a small plane after one full list. A large one waits for the terms, since
 * most of the threads may add none. */
static uint64_t terms_before_plane(const launch *l, const kvm_job *job, const cpu_sum *sum) {
    uint64_t terms = sum->cells / CPU_CELLS_PER_TERM;
    if (cpu_plane_size(sum, (size_t)sum->cells) > CPU_SMALL_PLANE) return terms;
    double threads =
        (double)job->threads[0] * job->threads[1] * job->threads[2] / l->slabs.services->cpu_threads;
    return terms >= CPU_DRAIN_AT && threads > (double)terms ? CPU_DRAIN_AT - 1 : terms;
}

static bool begin_sum(launch *l, const kvm_job *job, cpu_sum *sum, kvm_type type, const kvm_kernel_arg *arg) {
    *sum = (cpu_sum){.isa = cpu_interpreted(l->tiers)->isa,
                     .cells = type.components,
                     .components = type.components,
                     .is_f64 = type.scalar == KVM_F64,
                     .shift = LEAST_SHIFT,
                     .budgets = &l->budgets};
    for (unsigned d = 0; d < type.rank; d++) sum->cells *= arg->shape[d];
    if (!sum->cells) return true;
    sum->terms_before_plane = terms_before_plane(l, job, sum);
    sum->array = (char *)arg->array.memory + arg->array.offset;
    while (sum->shift < MOST_SHIFT && sum->cells >> sum->shift > USUAL_BUCKETS) sum->shift++;
    sum->bucket_count = (uint32_t)((sum->cells - 1) >> sum->shift) + 1;
    sum->buckets = cpu_carve(&l->slabs, sum->bucket_count * sizeof *sum->buckets);
    if (sum->buckets) memset(sum->buckets, 0, sum->bucket_count * sizeof *sum->buckets);
    return sum->buckets != NULL;
}

kvm_status cpu_plan_sums(const kvm_services *services, const kvm_job *job, kvm_plan *plan, kvm_error *error) {
    const bc_function *kernel = cpu_interpreted(plan->state)->kernel->function;
    size_t count = (size_t)__builtin_popcountll(kernel->array_uses->sums);
    cpu_slabs slabs = {.services = services, .error = error};
    launch *l = cpu_carve(&slabs, sizeof *l + count * sizeof *l->sums);
    if (!l) return KVM_ERROR_MEMORY;
    uint64_t share = services->scratch_room(services) / BUDGET_SHARE;
    cpu_budgets budgets = {.planes = share < OWN_PLANE_BUDGET ? share : OWN_PLANE_BUDGET, .logs = share};
    *l = (launch){.tiers = plan->state, .kernel = kernel, .slabs = slabs, .budgets = budgets};
    kvm_status status = KVM_OK;
    for (uint32_t p = 0; p < kernel->params.count && !status; p++)
        if (bc_is_sum(kernel, p) &&
            !begin_sum(l, job, &l->sums[l->sum_count++], kernel->params.at[p].type, &job->args[p]))
            status = KVM_ERROR_MEMORY;
    if (!status && uv_mutex_init(&l->lock)) status = bc_out_of_memory(error);
    if (status) {
        cpu_return_slabs(&l->slabs);
        return status;
    }
    plan->state = l;
    plan->then = end_kernel;
    return KVM_OK;
}
