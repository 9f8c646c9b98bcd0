/* Running a segment again from its checkpoint, on buffers of the sweep's own, to remake its snapshots.
 *
 * A launch whose result depends on the order of its atomics is never run again: the tape has kept what came
 * of it. A race cannot be seen in the code, so what the segment leaves is compared with later snapshots. */
#include "vm/buffer/buffer.h"
#include "vm/tape/sweep.h"

static uint32_t segment_of(const kvm_tape *tape, uint32_t entry) {
    uint32_t low = 0, high = tape->segments.count;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        *(tape->segments.at[middle].first_entry <= entry ? &low : &high) = middle;
    }
    return low;
}

const vm_witnesses *vm_find_witnesses(vm_sweep *s) {
    const kvm_tape *tape = s->tape;
    vm_witnesses *all = BC_NEW(s->arena, vm_witnesses, tape->segments.count);
    for (uint32_t segment = 1; !tape->keeps_all && segment < tape->segments.count; segment++) {
        uint32_t first = tape->segments.at[segment].first_entry;
        for (uint32_t u = vm_first_use(tape, first); u < vm_first_use(tape, vm_segment_end(tape, segment));
             u++) {
            const vm_tape_use *use = &tape->uses.at[u];
            if (!use->snapshot || !use->snapshot->buffer || use->replaces || !s->is_relevant[u]) continue;
            if (use->covered_by >= first || use->last_write >= first) continue;
            uint32_t writer = segment_of(tape, use->last_write);
            if (writer == segment_of(tape, use->covered_by)) BC_PUSH(s->arena, all[writer], u);
        }
    }
    return all;
}

static vm_bytes replayed(vm_sweep *s, const vm_tape_use *use) {
    vm_swept_storage *storage = &s->storages.at[use->storage];
    if (!storage->replayed) vm_take_buffer(s, &storage->replayed, storage->size);
    return (vm_bytes){storage->replayed, use->offset, use->size};
}

static vm_snapshot **recomputed(const vm_sweep *s, uint32_t use) {
    return &s->recomputed.at[use - s->first_recomputed];
}

kvm_buffer *vm_snapshot_of(vm_sweep *s, const vm_tape_use *use) {
    const vm_snapshot *snapshot =
        use->snapshot ? use->snapshot : *recomputed(s, (uint32_t)(use - s->tape->uses.at));
    return snapshot->buffer ? snapshot->buffer : vm_zeros(s, use->size);
}

void vm_drop_recomputed(vm_sweep *s) {
    BC_EACH (vm_snapshot *, snapshot, s->recomputed)
        if (*snapshot) vm_give_buffer(s, &(*snapshot)->buffer);
    s->recomputed.count = 0;
}

/* The parameters whose snapshots an entry's adjoint reads, and the tape lacks. */
static uint64_t find_missing(const vm_sweep *s, uint32_t e) {
    const vm_tape_entry *entry = &s->tape->entries.at[e];
    uint64_t missing = 0;
    EACH_BIT (p, s->entries[e].adjoint ? s->entries[e].adjoint->adjoint->primals : 0)
        missing |= (uint64_t)!vm_entry_use(s->tape, entry, entry->launch->args[p].use)->snapshot << p;
    return missing;
}

static void recompute(vm_sweep *s, uint32_t u, bool is_missing) {
    const vm_tape_use *use = &s->tape->uses.at[u];
    vm_snapshot **slot = recomputed(s, u);
    if (use->previous != BC_NONE && use->previous >= s->first_recomputed &&
        vm_sees_the_same(use, &s->tape->uses.at[use->previous]))
        *slot = *recomputed(s, use->previous);
    if (*slot || !is_missing) return;
    *slot = BC_NEW(s->arena, vm_snapshot, 1);
    vm_take_buffer(s, &(*slot)->buffer, use->size);
    vm_sweep_copy(s, (vm_bytes){(*slot)->buffer, 0, use->size}, replayed(s, use).buffer, use->offset);
}

static void launch_again(vm_sweep *s, uint32_t e) {
    const vm_tape_entry *entry = &s->tape->entries.at[e];
    const vm_tape_launch *launch = entry->launch;
    uint64_t missing = find_missing(s, e);
    kvm_value args[BC_MAX_KERNEL_PARAMS];
    s->device = launch->device;
    for (uint32_t p = 0; p < launch->kernel->code->params.count; p++) {
        args[p] = vm_recorded_argument(launch, p);
        if (!args[p].type.rank) continue;
        uint32_t u = entry->first_use + launch->args[p].use;
        recompute(s, u, missing >> p & 1);
        vm_bytes bytes = replayed(s, &s->tape->uses.at[u]);
        args[p].as.array.buffer = bytes.buffer;
        args[p].as.array.offset = bytes.offset;
    }
    if (launch->dependence->repeats) vm_sweep_launch(s, launch->kernel, launch->threads, args, launch);
}

static void run_again(vm_sweep *s, uint32_t e) {
    const vm_tape_entry *entry = &s->tape->entries.at[e];
    const vm_tape_use *use = vm_entry_use(s->tape, entry, 0);
    const vm_tape_fill *fill = entry->fill;
    switch ((vm_entry_kind)entry->kind) {
    case VM_ENTRY_LAUNCH: launch_again(s, e); break;
    case VM_ENTRY_FILL:
        vm_sweep_fill(s, replayed(s, use), fill ? fill->pattern : NULL, fill ? fill->pattern_size : 0);
        break;
    case VM_ENTRY_COPY: vm_sweep_copy(s, replayed(s, use + 1), replayed(s, use).buffer, use->offset); break;
    case VM_ENTRY_STORE: vm_sweep_fill(s, replayed(s, use), &entry->bits, (uint32_t)use->size); break;
    case VM_ENTRY_UPLOAD:
        if (use->snapshot) vm_sweep_copy(s, replayed(s, use), use->snapshot->buffer, 0);
        break;
    case VM_ENTRY_LOAD: /* whatever came of it is on the tape */
    case VM_ENTRY_DETOUR:
    case VM_ENTRY_MAP: /* the next use is in the checkpoint */
    case VM_ENTRY_GRADIENT: break;
    }
}

static void replay_entry(vm_sweep *s, const vm_segment *segment, uint32_t e) {
    const kvm_tape *tape = s->tape;
    const vm_tape_entry *entry = &tape->entries.at[e];
    uint32_t end = entry->first_use + entry->use_count;
    for (uint32_t u = entry->first_use; u < end; u++) {
        const vm_tape_use *use = &tape->uses.at[u];
        if (use->snapshot && s->is_relevant[u] && vm_is_in_checkpoint(use, segment))
            vm_sweep_copy(s, replayed(s, use), use->snapshot->buffer, 0);
    }
    if (s->entries[e].is_relevant) run_again(s, e);
    for (uint32_t u = entry->first_use; u < end; u++) {
        uint32_t storage = tape->uses.at[u].storage;
        if (tape->storages.at[storage].last_entry == e) vm_give_buffer(s, &s->storages.at[storage].replayed);
    }
}

/* The language does not say which NaN an operation gives. The high word of an f64's is a NaN of f32 too. */
static bool are_the_same(const char *a, const char *b, uint64_t size) {
    if (!memcmp(a, b, size)) return true;
    for (uint64_t i = 0; i < size / sizeof(float); i++) {
        uint64_t x = bc_load_scalar(KVM_F32, a, i), y = bc_load_scalar(KVM_F32, b, i);
        if (x != y &&
            !(bc_eval(BC_ISNAN, KVM_F32, KVM_BOOL, x, 0, 0) && bc_eval(BC_ISNAN, KVM_F32, KVM_BOOL, y, 0, 0)))
            return false;
    }
    return size % sizeof(float) == 0;
}

static _Noreturn void refuse_difference(vm_sweep *s, const vm_tape_use *witness) {
    const vm_tape_entry *writer = &s->tape->entries.at[witness->last_write];
    bc_fail(&s->error, KVM_ERROR_REFUSED,
            "the gradient has to run the recorded work again, and %s gave other values the second time",
            writer->kind == VM_ENTRY_LAUNCH ? "this kernel" : "that");
    bc_hint(&s->error,
            "look for a race in it or before it, or give the tape more 'ample_bytes' so that it keeps "
            "every step");
    if (writer->kind == VM_ENTRY_LAUNCH) vm_fail_at_launch(s, writer->launch, KVM_ERROR_REFUSED);
    bc_throw(s->arena, KVM_ERROR_REFUSED);
}

static void compare(vm_sweep *s, const vm_tape_use *witness) {
    kvm_buffer *both = vm_take_temporary(s, 2 * witness->size);
    vm_sweep_copy(s, (vm_bytes){both, 0, witness->size}, witness->snapshot->buffer, 0);
    vm_sweep_copy(s, (vm_bytes){both, witness->size, witness->size}, replayed(s, witness).buffer,
                  witness->offset);
    const char *bytes = vm_bring_to_host(s, both);
    if (!are_the_same(bytes, bytes + witness->size, witness->size)) refuse_difference(s, witness);
    vm_drop_temporaries(s);
}

void vm_replay(vm_sweep *s, uint32_t index, const vm_witnesses *witnesses) {
    const kvm_tape *tape = s->tape;
    const vm_segment *segment = &tape->segments.at[index];
    uint32_t end = vm_segment_end(tape, index), e = segment->first_entry;
    while (e < end && !find_missing(s, e)) e++;
    if (e == end) return;

    s->first_recomputed = vm_first_use(tape, segment->first_entry);
    for (uint32_t u = s->first_recomputed; u < vm_first_use(tape, end); u++)
        BC_PUSH(s->arena, s->recomputed, NULL);
    for (e = segment->first_entry; e < end; e++) replay_entry(s, segment, e);
    BC_EACH (const uint32_t, u, *witnesses) compare(s, &tape->uses.at[*u]);
    for (uint32_t u = s->first_recomputed; u < vm_first_use(tape, end); u++)
        vm_give_buffer(s, &s->storages.at[tape->uses.at[u].storage].replayed);
}
