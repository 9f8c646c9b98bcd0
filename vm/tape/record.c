/* Turning work into entries, and noting which earlier entries each one follows on. */
#include "vm/buffer/buffer.h"
#include "vm/sched/steps.h"
#include "vm/tape/derivatives.h"
#include "vm/tape/tape.h"
#include "vm/values.h"

uint32_t vm_find_storage(const kvm_tape *tape, const kvm_buffer *buffer) {
    const uint32_t *number = bc_map_find(&tape->serials, &buffer->serial, sizeof buffer->serial);
    return number ? *number - 1 : BC_NONE;
}

static uint32_t last_entry(const kvm_tape *tape) {
    return tape->entries.count - 1;
}

static uint32_t storage_of(kvm_tape *tape, const kvm_buffer *buffer) {
    uint32_t *number = bc_map_slot(tape->arena, &tape->serials, &buffer->serial, sizeof buffer->serial);
    if (*number) return *number - 1;
    BC_PUSH(tape->arena, tape->storages,
            (vm_tape_storage){.size = buffer->size,
                              .first_entry = last_entry(tape),
                              .last_write = BC_NONE,
                              .last_queued_write = BC_NONE,
                              .last_whole = BC_NONE,
                              .is_new = buffer->serial >= tape->first_serial});
    *number = tape->storages.count;
    return *number - 1;
}

vm_tape_entry *vm_add_entry(vm_recorder *r, vm_entry_kind kind) {
    kvm_tape *tape = r->tape;
    vm_end_segment_if_full(tape);
    BC_PUSH(tape->arena, tape->entries,
            (vm_tape_entry){
                .kind = (uint8_t)kind, .first_use = tape->uses.count, .links_before = tape->links.count});
    return &tape->entries.at[last_entry(tape)];
}

/* One that neither reads nor writes. */
static vm_tape_use *add_mention(kvm_tape *tape, const kvm_buffer *buffer, uint64_t offset, uint64_t size) {
    uint32_t number = storage_of(tape, buffer);
    vm_tape_storage *storage = &tape->storages.at[number];
    storage->last_entry = last_entry(tape);
    BC_PUSH(tape->arena, tape->uses,
            (vm_tape_use){.offset = offset,
                          .size = size,
                          .storage = number,
                          .previous = BC_NONE,
                          .covered_by = BC_NONE,
                          .last_write = storage->last_write});
    tape->entries.at[last_entry(tape)].use_count++;
    return &tape->uses.at[tape->uses.count - 1];
}

static vm_tape_use *add_use(kvm_tape *tape, const kvm_buffer *buffer, uint64_t offset, uint64_t size,
                            bool replaces) {
    vm_tape_use *use = add_mention(tape, buffer, offset, size);
    use->replaces = replaces;
    vm_tape_storage *storage = &tape->storages.at[use->storage];
    storage->is_new &= replaces;
    if (storage->is_new) storage->start = tape->entries.count;
    return use;
}

/* Finds the last use of the same bytes, and the last entry that had them all. */
static void link_use(kvm_tape *tape, vm_tape_use *use) {
    vm_tape_storage *storage = &tape->storages.at[use->storage];
    const uint64_t key[] = {use->storage, use->offset, use->size};
    uint32_t *number = bc_map_slot(tape->arena, &tape->regions, key, sizeof key);
    if (!*number) {
        BC_PUSH(tape->arena, tape->last_uses, (vm_last_use){BC_NONE, BC_NONE});
        *number = tape->last_uses.count;
    }
    vm_last_use *last = &tape->last_uses.at[*number - 1];
    uint32_t cover = last->entry;
    if (storage->last_whole != BC_NONE && (cover == BC_NONE || storage->last_whole > cover))
        cover = storage->last_whole;
    use->previous = last->use;
    use->covered_by = cover >= storage->known_from ? cover : BC_NONE;
    *last = (vm_last_use){.entry = last_entry(tape), .use = (uint32_t)(use - tape->uses.at)};
    if (use->size == storage->size) storage->last_whole = last_entry(tape);
}

static void note_write(kvm_tape *tape, const vm_tape_use *use, bool repeats) {
    vm_tape_storage *storage = &tape->storages.at[use->storage];
    storage->last_write = last_entry(tape);
    if (tape->entries.at[last_entry(tape)].kind != VM_ENTRY_STORE)
        storage->last_queued_write = last_entry(tape);
    if (!repeats) storage->known_from = tape->entries.count;
}

vm_tape_use *vm_add_replacement(vm_recorder *r, const kvm_buffer *buffer, uint64_t offset, uint64_t size) {
    vm_tape_use *use = add_use(r->tape, buffer, offset, size, true);
    link_use(r->tape, use);
    note_write(r->tape, use, true);
    use->last_write = last_entry(r->tape);
    return use;
}

static void add_read(vm_recorder *r, kvm_buffer *buffer, uint64_t offset, uint64_t size, bool is_wanted) {
    link_use(r->tape, add_use(r->tape, buffer, offset, size, false));
    vm_save_use(r, buffer, is_wanted);
}

/* Any queued write starts the counts of a storage afresh. */
typedef struct tie_key {
    uint64_t offset;
    uint32_t storage, last_queued_write;
} tie_key;

static tie_key key_of_last_use(const kvm_tape *tape) {
    const vm_tape_use *use = &tape->uses.at[tape->uses.count - 1];
    return (tie_key){use->offset, use->storage, tape->storages.at[use->storage].last_queued_write};
}

uint32_t vm_count_loaded_ties(const kvm_tape *tape) {
    tie_key key = key_of_last_use(tape);
    const uint32_t *count = bc_map_find(&tape->ties, &key, sizeof key);
    return count && *count ? *count : 1;
}

static void store_ties(kvm_tape *tape) {
    tie_key key = key_of_last_use(tape);
    if (tape->next_ties > 1 || bc_map_find(&tape->ties, &key, sizeof key))
        *bc_map_slot(tape->arena, &tape->ties, &key, sizeof key) = tape->next_ties;
    tape->next_ties = 0;
}

vm_tape_entry *vm_add_access(vm_recorder *r, vm_entry_kind kind, const kvm_buffer *buffer, uint64_t offset,
                             kvm_scalar scalar) {
    vm_tape_entry *entry = vm_add_entry(r, kind);
    entry->scalar = (uint8_t)scalar;
    vm_tape_use *use = add_use(r->tape, buffer, offset, bc_scalar_size(scalar), kind == VM_ENTRY_STORE);
    if (!use->replaces) return entry;
    note_write(r->tape, use, true);
    store_ties(r->tape);
    return entry;
}

void vm_record_unseen_write(vm_recorder *r, vm_entry_kind kind, const kvm_buffer *buffer) {
    /* What the host program writes before the first use counts as what the buffer held at the start. */
    if (kind == VM_ENTRY_MAP && vm_find_storage(r->tape, buffer) == BC_NONE) return;
    vm_add_entry(r, kind);
    note_write(r->tape, add_use(r->tape, buffer, 0, buffer->size, true), false);
}

void vm_keep_module(kvm_tape *tape, kvm_module *module) {
    uintptr_t address = (uintptr_t)module;
    uint32_t *is_kept = bc_map_slot(tape->arena, &tape->kept_modules, &address, sizeof address);
    if (*is_kept) return;
    BC_PUSH(tape->arena, tape->modules, module);
    *is_kept = true;
    vm_lock(tape->vm);
    module->references++;
    vm_unlock(tape->vm);
}

static const char *keep_file(kvm_tape *tape, const char *file) {
    size_t length = strlen(file);
    uint32_t *number = bc_map_slot(tape->arena, &tape->kept_files, file, length);
    if (!*number) {
        BC_PUSH(tape->arena, tape->files, bc_strndup(tape->arena, file, length));
        *number = tape->files.count;
    }
    return tape->files.at[*number - 1];
}

void vm_record_detour(vm_recorder *r, const kvm_value *to, const kvm_value *from, vm_tape_place place) {
    kvm_tape *tape = r->tape;
    if (place.file) place.file = keep_file(tape, place.file);
    vm_add_entry(r, VM_ENTRY_DETOUR)->place = bc_duplicate(tape->arena, &place, 1, sizeof place);
    const kvm_view *source = &from->as.array, *target = &to->as.array;
    add_use(tape, source->buffer, source->offset, vm_array_bytes(from->type, source->shape), false);
    add_mention(tape, target->buffer, target->offset, vm_array_bytes(to->type, target->shape));
}

/* A program may lend an array anew at each step, only to take a result. What it held matters to no launch,
 * unless there is a later one, which will then save it. */
static bool only_receives(const kvm_tape *tape, const vm_tape_launch *launch, uint32_t p,
                          const kvm_buffer *buffer) {
    const bc_function *kernel = launch->kernel->code;
    bc_array_use accesses = kernel->array_uses->params[p];
    if (buffer->owned_bytes || vm_find_storage(tape, buffer) != BC_NONE) return false;
    return launch->dependence->writes >> p & 1 && !accesses.is_read &&
           (!accesses.has_atomics || bc_is_sum(kernel, p));
}

static vm_tape_launch *new_launch(vm_recorder *r, const vm_task *task) {
    kvm_tape *tape = r->tape;
    const kvm_function *kernel = task->function;
    vm_keep_module(tape, kernel->module);
    vm_tape_launch *launch =
        bc_alloc(tape->arena, 1, sizeof *launch + task->launch.arg_count * sizeof *launch->args);
    launch->kernel = kernel;
    launch->device = task->device;
    memcpy(launch->threads, task->launch.job.threads, sizeof launch->threads);
    launch->loc = r->loc;
    if (task->caller_file) {
        launch->file = keep_file(tape, task->caller_file);
        launch->loc.line = task->caller_line;
    }
    return launch;
}

vm_tape_launch *vm_record_launch(vm_recorder *r, const vm_task *task) {
    kvm_tape *tape = r->tape;
    vm_tape_launch *launch = new_launch(r, task);
    const vm_effects *effects;
    kvm_status status = vm_find_effects(launch->kernel, launch->threads, &effects, &tape->error);
    if (status) bc_throw(tape->arena, tape->error.status = status);
    launch->dependence = effects->dependence;

    vm_tape_entry *entry = vm_add_entry(r, VM_ENTRY_LAUNCH);
    entry->launch = launch;
    const bc_param *params = launch->kernel->code->params.at;
    uint64_t unsaved = 0;
    for (uint32_t p = 0; p < task->launch.arg_count; p++) {
        const kvm_kernel_arg *given = &task->launch.args[p];
        vm_tape_arg *arg = &launch->args[p];
        if (!params[p].type.rank) {
            memcpy(arg->bits, given->bits, sizeof arg->bits);
            continue;
        }
        arg->use = entry->use_count;
        memcpy(arg->shape, given->shape, sizeof arg->shape);
        kvm_buffer *buffer = task->launch.buffers[p];
        uint64_t size = vm_array_bytes(params[p].type, arg->shape);
        bool is_wanted = effects->primals >> p & 1;
        if (is_wanted || !only_receives(tape, launch, p, buffer)) {
            add_read(r, buffer, given->array.offset, size, is_wanted);
            continue;
        }
        link_use(tape, add_use(tape, buffer, given->array.offset, size, false));
        vm_save_zeros(r);
        unsaved |= UINT64_C(1) << p;
    }
    EACH_BIT (p, launch->dependence->writes)
        note_write(tape, vm_entry_use(tape, entry, launch->args[p].use),
                   launch->dependence->repeats && !(unsaved >> p & 1));
    return launch;
}

static bool is_zeros(const unsigned char *bytes, size_t size) {
    while (size && !bytes[size - 1]) size--;
    return !size;
}

static const vm_tape_fill *keep_pattern(kvm_tape *tape, const vm_transfer *transfer) {
    if (is_zeros(transfer->pattern, transfer->pattern_size)) return NULL;
    vm_tape_fill *fill = BC_NEW(tape->arena, vm_tape_fill, 1);
    fill->pattern_size = transfer->pattern_size;
    memcpy(fill->pattern, transfer->pattern, transfer->pattern_size);
    return fill;
}

void vm_record_transfer(vm_recorder *r, const vm_transfer *transfer) {
    if (!transfer->size) return;
    if (transfer->kind == KVM_COMMAND_COPY) {
        vm_add_entry(r, VM_ENTRY_COPY);
        add_read(r, transfer->from, transfer->from_offset, transfer->size, false);
    } else if (transfer->kind == KVM_COMMAND_FILL) {
        vm_add_entry(r, VM_ENTRY_FILL)->fill = keep_pattern(r->tape, transfer);
    } else {
        vm_add_entry(r, VM_ENTRY_UPLOAD);
    }
    vm_add_replacement(r, transfer->to, transfer->to_offset, transfer->size);
    if (transfer->kind == KVM_COMMAND_UPLOAD) vm_save_upload(r, transfer->host);
}
