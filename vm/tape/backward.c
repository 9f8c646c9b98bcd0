/* The adjoint of each kind of entry, from the tape's end to its start. */
#include "vm/buffer/buffer.h"
#include "vm/tape/sweep.h"

/* ---- The adjoints of storages ---- */

/* How many bytes of adjoint a byte of these floats has. */
static uint64_t widening(kvm_scalar scalar) {
    return bc_scalar_size(bc_widened(scalar)) / bc_scalar_size(scalar);
}

static void set_scalar(vm_sweep *s, vm_swept_storage *storage, kvm_scalar scalar) {
    if (storage->adjoint && storage->scalar != scalar) {
        bc_fail(&s->error, KVM_ERROR_REFUSED, "the gradient passes through one buffer both as %s and as %s",
                bc_scalar_name(scalar), bc_scalar_name(storage->scalar));
        bc_hint(&s->error, "give each type of float a buffer of its own");
        vm_check(s, KVM_ERROR_REFUSED);
    }
    if (!vm_holds_floats(scalar)) {
        bc_fail(&s->error, KVM_ERROR_REFUSED,
                "the gradient passes through floats that a host function holds as integers");
        bc_hint(&s->error, "give those floats an array of their own type");
        vm_check(s, KVM_ERROR_REFUSED);
    }
    storage->scalar = scalar;
}

/* For work that is about to be queued. */
static vm_bytes adjoint_of(vm_sweep *s, uint32_t number, kvm_scalar scalar, uint64_t offset, uint64_t size) {
    vm_swept_storage *storage = &s->storages.at[number];
    set_scalar(s, storage, scalar);
    vm_settle_clearing(s, storage->adjoint);
    uint64_t factor = widening(scalar);
    if (!storage->adjoint) {
        vm_take_buffer(s, &storage->adjoint, storage->size * factor);
        vm_sweep_fill(s, (vm_bytes){storage->adjoint, 0, storage->size * factor}, NULL, 0);
    }
    storage->adjoint_memory = NULL;
    return (vm_bytes){storage->adjoint, offset * factor, size * factor};
}

static vm_bytes adjoint_of_use(vm_sweep *s, const vm_tape_use *use, kvm_scalar scalar) {
    return adjoint_of(s, use->storage, scalar, use->offset, use->size);
}

static char *adjoint_on_host(vm_sweep *s, const vm_tape_use *use, kvm_scalar scalar) {
    vm_swept_storage *storage = &s->storages.at[use->storage];
    set_scalar(s, storage, scalar);
    if (!storage->adjoint_memory)
        storage->adjoint_memory = vm_bring_to_host(s, adjoint_of_use(s, use, scalar).buffer);
    return storage->adjoint_memory + use->offset * widening(scalar);
}

static void drop_adjoint(vm_sweep *s, vm_swept_storage *storage) {
    vm_forget_clearing(s, storage->adjoint);
    vm_give_buffer(s, &storage->adjoint);
    storage->adjoint_memory = NULL;
}

/* What an entry replaces has no effect on the loss. */
static void clear_adjoint(vm_sweep *s, const vm_tape_use *use) {
    vm_swept_storage *storage = &s->storages.at[use->storage];
    if (!storage->adjoint) return;
    if (use->size == storage->size)
        drop_adjoint(s, storage);
    else if (storage->adjoint_memory)
        memset(adjoint_on_host(s, use, storage->scalar), 0, use->size * widening(storage->scalar));
    else
        vm_sweep_fill(s, adjoint_of_use(s, use, storage->scalar), NULL, 0);
}

static void add_to_adjoint(vm_sweep *s, uint32_t number, kvm_scalar scalar, uint64_t offset, vm_bytes from) {
    bool is_zeros = !s->storages.at[number].adjoint;
    vm_bytes to = adjoint_of(s, number, scalar, offset, from.size / widening(scalar));
    if (is_zeros)
        vm_sweep_copy(s, to, from.buffer, from.offset);
    else
        vm_sweep_add(s, bc_widened(scalar), to, from.buffer, from.offset);
}

static double read_float(kvm_scalar scalar, const void *memory, uint64_t index) {
    uint64_t bits = bc_load_scalar(scalar, memory, index);
    return scalar == KVM_F32 ? bc_f32(bits) : bc_f64(bits);
}

static uint64_t bits_of(kvm_scalar scalar, double value) {
    return scalar == KVM_F32 ? bc_f32_bits((float)value) : bc_f64_bits(value);
}

void vm_seed_array(vm_sweep *s, const vm_port *output, const kvm_value *seed) {
    kvm_scalar scalar = output->type.scalar, wide = bc_widened(scalar);
    vm_bytes from = {seed->as.array.buffer, seed->as.array.offset, output->size * widening(scalar)};
    if (!seed->type.rank) {
        uint64_t one = 0;
        bc_store_scalar(wide, &one, 0, bits_of(wide, 1));
        from = (vm_bytes){vm_take_temporary(s, from.size), 0, from.size};
        vm_sweep_fill(s, from, &one, bc_scalar_size(wide));
    }
    add_to_adjoint(s, output->storage, scalar, output->offset, from);
    vm_drop_temporaries(s);
}

/* ---- Launches ---- */

typedef struct reversal {
    vm_sweep *s;
    const vm_tape_entry *entry;
    const vm_tape_launch *launch;
    bc_adjoint_stages stages;
    vm_bytes adjoints[BC_MAX_KERNEL_PARAMS];
    uint64_t detached; /* the inputs whose adjoints go to a temporary first */
    kvm_buffer **temporaries;
    uint32_t *rows; /* of each temporary that has `rows_from` */
    bc_arena *scratch;
} reversal;

static const vm_tape_use *use_of(const reversal *r, uint64_t param) {
    return vm_entry_use(r->s->tape, r->entry, r->launch->args[param].use);
}

static bool overlaps_earlier(const reversal *r, uint64_t param, uint64_t bound) {
    const vm_tape_use *use = use_of(r, param);
    EACH_BIT (p, bound) {
        const vm_tape_use *other = use_of(r, p);
        if (other->storage == use->storage &&
            vm_ranges_overlap(use->offset, use->size, other->offset, other->size))
            return true;
    }
    return false;
}

static void bind_adjoints(reversal *r, const vm_swept_entry *swept) {
    uint64_t bound = 0;
    EACH_BIT (p, swept->adjoint->adjoint->adjoints) {
        kvm_type type = bc_differentiated_type(r->launch->kernel->code, (uint32_t)p);
        uint64_t bit = UINT64_C(1) << p;
        if (type.rank && (swept->inputs | swept->outputs) & bit && !overlaps_earlier(r, p, bound)) {
            r->adjoints[p] = adjoint_of_use(r->s, use_of(r, p), type.scalar);
            bound |= bit;
            continue;
        }
        uint64_t size = type.rank ? use_of(r, p)->size * widening(type.scalar) : bc_element_size(type);
        r->adjoints[p] = (vm_bytes){vm_take_temporary(r->s, size), 0, size};
        vm_sweep_fill(r->s, r->adjoints[p], NULL, 0);
        r->detached |= swept->inputs & bit;
    }
}

static void collect_detached(reversal *r) {
    EACH_BIT (p, r->detached) {
        kvm_type type = bc_differentiated_type(r->launch->kernel->code, (uint32_t)p);
        if (type.rank) {
            add_to_adjoint(r->s, use_of(r, p)->storage, type.scalar, use_of(r, p)->offset, r->adjoints[p]);
            continue;
        }
        const char *memory = vm_bring_to_host(r->s, r->adjoints[p].buffer);
        for (unsigned k = 0; k < type.components; k++)
            r->s->adjoints[r->launch->args[p].nodes[k]] += read_float(type.scalar, memory, k);
    }
}

static kvm_buffer *temporary(reversal *r, uint32_t index) {
    if (r->temporaries[index]) return r->temporaries[index];
    const bc_adjoint_temporary *wanted = &r->stages.temporaries.at[index];
    uint64_t size = wanted->size;
    if (wanted->rows_from != BC_NONE) {
        vm_read_bytes(r->s, (vm_bytes){r->temporaries[wanted->rows_from], 0, sizeof(uint32_t)},
                      &r->rows[index]);
        if (__builtin_mul_overflow(size, r->rows[index], &size)) size = UINT64_MAX;
    }
    kvm_buffer *made = r->temporaries[index] = vm_take_temporary(r->s, size);
    kvm_buffer *from = wanted->copy_of == BC_NONE ? NULL : vm_snapshot_of(r->s, use_of(r, wanted->copy_of));
    vm_sweep_copy(r->s, (vm_bytes){made, 0, size}, from, 0);
    return made;
}

static kvm_value stage_argument(reversal *r, kvm_type type, const bc_adjoint_arg *arg) {
    if (arg->source == BC_NUMBER) return kvm_u32(arg->index);
    if (!type.rank) return vm_recorded_argument(r->launch, arg->index);
    kvm_value value = {.type = type, .as.array = {0}};
    kvm_view *view = &value.as.array;
    memcpy(view->shape, arg->shape, sizeof view->shape);
    if (arg->source == BC_PRIMAL) {
        view->buffer = vm_snapshot_of(r->s, use_of(r, arg->index));
    } else if (arg->source == BC_ADJOINT) {
        view->buffer = r->adjoints[arg->index].buffer;
        view->offset = r->adjoints[arg->index].offset;
    } else {
        view->buffer = temporary(r, arg->index);
        if (r->stages.temporaries.at[arg->index].rows_from != BC_NONE) view->shape[0] = r->rows[arg->index];
    }
    return value;
}

typedef struct scheduling {
    reversal *r;
    const bc_adjoint *adjoint;
} scheduling;

static void schedule(void *context) {
    const scheduling *job = context;
    reversal *r = job->r;
    bc_argument args[BC_MAX_KERNEL_PARAMS];
    for (uint32_t p = 0; p < r->launch->kernel->code->params.count; p++)
        args[p] = (bc_argument){.shape = r->launch->args[p].shape, .bits = r->launch->args[p].bits};
    r->stages = bc_schedule_adjoint(r->scratch, job->adjoint, r->launch->threads, args, &r->s->error);
}

/* Of the last stage. A temporary would not last until it runs. */
static bool put_off(const reversal *r, const bc_adjoint *adjoint, const bc_adjoint_stage *stage,
                    const kvm_function *kernel, const kvm_value *args) {
    vm_clearing clearing = {.kernel = kernel, .array = args[0], .origin = r->launch};
    if (!bc_ends_with_clearing(adjoint, &r->stages, &clearing.box)) return false;
    uint32_t param = stage->args[0].index;
    if (r->adjoints[param].buffer != r->s->storages.at[use_of(r, param)->storage].adjoint) return false;
    memcpy(clearing.threads, stage->threads, sizeof clearing.threads);
    vm_put_off_clearing(r->s, &clearing);
    return true;
}

static bool is_adjoint_zero(vm_sweep *s, const vm_tape_use *use) {
    const vm_swept_storage *storage = &s->storages.at[use->storage];
    if (!storage->adjoint) return true;
    const char *memory = adjoint_on_host(s, use, storage->scalar);
    for (uint64_t i = 0; i < use->size / bc_scalar_size(storage->scalar); i++)
        if (read_float(bc_widened(storage->scalar), memory, i) != 0) return false;
    return true;
}

/* For a launch that has no adjoint. If no gradient has reached what it wrote, it needs none. */
static void refuse_if_reached(vm_sweep *s, const vm_tape_entry *entry, const vm_swept_entry *swept) {
    const vm_tape_launch *launch = entry->launch;
    EACH_BIT (p, swept->outputs) {
        const vm_tape_use *use = vm_entry_use(s->tape, entry, launch->args[p].use);
        if (is_adjoint_zero(s, use)) continue;
        s->error = *swept->refusal;
        vm_fail_at_launch(s, launch, KVM_ERROR_REFUSED);
    }
}

static void reverse_launch(vm_sweep *s, const vm_tape_entry *entry, const vm_swept_entry *swept) {
    if (!swept->adjoint->adjoint->module) return;
    reversal r = {.s = s, .entry = entry, .launch = entry->launch, .scratch = bc_arena_child(s->arena)};
    s->device = r.launch->device;
    kvm_status status = bc_try(s->arena, schedule, &(scheduling){&r, swept->adjoint->adjoint});
    if (status == KVM_ERROR_MEMORY) bc_throw(s->arena, status);
    if (status) vm_fail_at_launch(s, r.launch, KVM_ERROR_REFUSED);
    r.temporaries = BC_NEW(r.scratch, kvm_buffer *, r.stages.temporaries.count);
    r.rows = BC_NEW(r.scratch, uint32_t, r.stages.temporaries.count);
    vm_offer_clearing(s, r.scratch, entry, swept, &r.stages);
    bind_adjoints(&r, swept);
    BC_EACH (const bc_adjoint_stage, stage, r.stages.list) {
        const kvm_function *kernel = &swept->adjoint->module->functions[stage->kernel];
        kvm_value args[BC_MAX_KERNEL_PARAMS];
        for (uint32_t p = 0; p < kernel->code->params.count; p++)
            args[p] = stage_argument(&r, kernel->code->params.at[p].type, &stage->args[p]);
        bool is_last = stage + 1 == r.stages.list.at + r.stages.list.count;
        if (!is_last || !put_off(&r, swept->adjoint->adjoint, stage, kernel, args))
            vm_sweep_launch(s, kernel, stage->threads, args, r.launch);
    }
    collect_detached(&r);
    vm_drop_temporaries(s);
    bc_arena_free(r.scratch);
}

/* ---- The other entries ---- */

static void reverse_copy(vm_sweep *s, const vm_tape_use *from, const vm_tape_use *to) {
    vm_swept_storage *source = &s->storages.at[from->storage], *target = &s->storages.at[to->storage];
    if (!target->adjoint) return;
    if (!source->adjoint && from->size == source->size && to->size == target->size) {
        source->scalar = target->scalar;
        source->adjoint = target->adjoint;
        target->adjoint = NULL;
        target->adjoint_memory = NULL;
        return;
    }
    add_to_adjoint(s, from->storage, target->scalar, from->offset, adjoint_of_use(s, to, target->scalar));
}

/* Each node was written to every `count`th scalar of the use. */
static void reverse_stores(vm_sweep *s, const vm_tape_use *use, kvm_scalar scalar, const uint32_t *nodes,
                           uint32_t count) {
    const char *memory = adjoint_on_host(s, use, scalar);
    for (uint64_t i = 0; i < use->size / bc_scalar_size(scalar); i++)
        s->adjoints[nodes[i % count]] += read_float(bc_widened(scalar), memory, i);
}

static void reverse_load(vm_sweep *s, const vm_tape_entry *entry, const vm_tape_use *use) {
    kvm_scalar wide = bc_widened(entry->scalar);
    char *memory = adjoint_on_host(s, use, entry->scalar);
    bc_store_scalar(wide, memory, 0, bits_of(wide, read_float(wide, memory, 0) + s->adjoints[entry->node]));
}

static void reverse_active(vm_sweep *s, const vm_tape_entry *entry, const vm_swept_entry *swept) {
    const vm_tape_use *use = vm_entry_use(s->tape, entry, 0);
    switch ((vm_entry_kind)entry->kind) {
    case VM_ENTRY_LAUNCH: (swept->adjoint ? reverse_launch : refuse_if_reached)(s, entry, swept); break;
    case VM_ENTRY_COPY: reverse_copy(s, use, use + 1); break;
    case VM_ENTRY_FILL:
        reverse_stores(s, use, entry->scalar, entry->fill->nodes, entry->fill->node_count);
        break;
    case VM_ENTRY_STORE: reverse_stores(s, use, entry->scalar, &entry->node, 1); break;
    case VM_ENTRY_LOAD: reverse_load(s, entry, use); break;
    case VM_ENTRY_UPLOAD: /* never active */
    case VM_ENTRY_MAP:    /* refused if active */
    case VM_ENTRY_DETOUR:
    case VM_ENTRY_GRADIENT: break;
    }
}

static void reverse_entry(vm_sweep *s, uint32_t e) {
    const kvm_tape *tape = s->tape;
    const vm_tape_entry *entry = &tape->entries.at[e];
    if (s->entries[e].outputs) reverse_active(s, entry, &s->entries[e]);
    for (uint32_t k = 0; k < entry->use_count; k++)
        if (vm_entry_use(tape, entry, k)->replaces) clear_adjoint(s, vm_entry_use(tape, entry, k));
}

/* An adjoint of zero adds zero, even by an infinite weight. */
static void reverse_links(vm_sweep *s, uint32_t first, uint32_t end) {
    while (end-- > first) {
        const vm_tape_link *link = &s->tape->links.at[end];
        if (s->adjoints[link->to] != 0) s->adjoints[link->from] += link->weight * s->adjoints[link->to];
    }
}

static void deliver(vm_sweep *s, vm_port *input) {
    if (input->nodes) return;
    vm_swept_storage *storage = &s->storages.at[input->storage];
    uint64_t size = input->size * widening(input->type.scalar);
    vm_take_buffer(s, &input->result, size);
    vm_bytes from = {0};
    if (storage->adjoint)
        from = adjoint_of(s, input->storage, input->type.scalar, input->offset, input->size);
    vm_sweep_copy(s, (vm_bytes){input->result, 0, size}, from.buffer, from.offset);
}

/* Delivers the inputs that start at this entry. `left` counts those that have yet to be. */
static uint32_t deliver_at(vm_sweep *s, uint32_t entry, uint32_t left) {
    for (; left && s->starts[left - 1]->start == entry; left--) deliver(s, s->starts[left - 1]);
    return left;
}

/* Nothing before a storage's first entry adds to its adjoint, so only an input's is wanted from there on. */
static void drop_finished(vm_sweep *s, uint32_t e) {
    const vm_tape_entry *entry = &s->tape->entries.at[e];
    for (uint32_t k = 0; k < entry->use_count; k++) {
        uint32_t number = vm_entry_use(s->tape, entry, k)->storage;
        if (s->tape->storages.at[number].first_entry == e && !s->storages.at[number].is_input)
            drop_adjoint(s, &s->storages.at[number]);
    }
}

void vm_sweep_back(vm_sweep *s) {
    const kvm_tape *tape = s->tape;
    const vm_witnesses *witnesses = vm_find_witnesses(s);
    uint32_t left = deliver_at(s, tape->entries.count, s->inputs.count);
    for (uint32_t segment = tape->segments.count; segment--;) {
        vm_replay(s, segment, &witnesses[segment]);
        for (uint32_t e = vm_segment_end(tape, segment); e-- > tape->segments.at[segment].first_entry;) {
            reverse_links(s, vm_links_before(tape, e), vm_links_before(tape, e + 1));
            reverse_entry(s, e);
            drop_finished(s, e);
            left = deliver_at(s, e, left);
        }
        vm_drop_recomputed(s);
    }
    reverse_links(s, 0, vm_links_before(tape, 0));
    vm_await_work(s);
}
