/* Finds the active work: forward over the tape for what is varied, and back for what is useful. It also
 * refuses the work that the tape could not follow. */
#include "vm/tape/sweep.h"

static void set_caller(kvm_place *place, const char *file, uint32_t line) {
    *place = (kvm_place){.line = line};
    bc_copy_text(place->file, sizeof place->file, file);
}

void vm_fail_at_launch(vm_sweep *s, const vm_tape_launch *launch, kvm_status status) {
    kvm_place *place = &s->error.launch;
    if (launch->file)
        set_caller(place, launch->file, launch->loc.line);
    else
        bc_set_place(launch->kernel->module->code, launch->loc, place);
    const bc_function *kernel = launch->kernel->code;
    if (!s->error.at.line) bc_set_place(launch->kernel->module->code, kernel->loc, &s->error.at);
    bc_copy_text(s->error.function, sizeof s->error.function, kernel->name);
    bc_throw(s->arena, s->error.status = status);
}

static vm_swept_storage *storage_of(const vm_sweep *s, const vm_tape_use *use) {
    return &s->storages.at[use->storage];
}

static bool has_any(const vm_byte_set *set, const vm_tape_use *use) {
    return vm_has_any_byte(set, use->offset, use->size);
}

static void mark(vm_sweep *s, vm_byte_set *set, const vm_tape_use *use, bool is_in) {
    (is_in ? vm_add_bytes : vm_remove_bytes)(s->arena, set, use->offset, use->size);
}

static bool has_any_node(const bool *set, const uint32_t *nodes, unsigned count) {
    for (unsigned k = 0; k < count; k++)
        if (set[nodes[k]]) return true;
    return false;
}

static void mark_nodes(bool *set, const uint32_t *nodes, unsigned count) {
    for (unsigned k = 0; k < count; k++) set[nodes[k]] = nodes[k] != 0;
}

static const vm_tape_use *use_of(const vm_sweep *s, const vm_tape_entry *entry, uint64_t param) {
    return vm_entry_use(s->tape, entry, entry->launch->args[param].use);
}

/* The only use, or the destination of a copy or a detour. */
static const vm_tape_use *target_of(const vm_sweep *s, const vm_tape_entry *entry) {
    return vm_entry_use(s->tape, entry, entry->use_count - 1U);
}

/* ---- Forward ---- */

static void mark_varied_launch(vm_sweep *s, const vm_tape_entry *entry, vm_swept_entry *swept) {
    const vm_tape_launch *launch = entry->launch;
    const bc_function *kernel = launch->kernel->code;
    for (uint32_t p = 0; p < kernel->params.count; p++) {
        kvm_type type = kernel->params.at[p].type;
        bool is_varied = type.rank ? has_any(&storage_of(s, use_of(s, entry, p))->varied, use_of(s, entry, p))
                                   : has_any_node(s->is_varied, launch->args[p].nodes, type.components);
        swept->inputs |= (uint64_t)is_varied << p;
    }
    EACH_BIT (p, launch->dependence->writes) {
        if (!(launch->dependence->sources[p] & swept->inputs)) continue;
        swept->outputs |= UINT64_C(1) << p;
        if (launch->dependence->bases >> p & 1)
            mark(s, &storage_of(s, use_of(s, entry, p))->bases, use_of(s, entry, p), true);
        mark(s, &storage_of(s, use_of(s, entry, p))->varied, use_of(s, entry, p), true);
    }
}

static bool is_result_varied(const vm_sweep *s, const vm_tape_entry *entry) {
    const vm_tape_use *first = vm_entry_use(s->tape, entry, 0);
    switch ((vm_entry_kind)entry->kind) {
    case VM_ENTRY_FILL:
        return entry->fill && has_any_node(s->is_varied, entry->fill->nodes, entry->fill->node_count);
    case VM_ENTRY_STORE: return s->is_varied[entry->node];
    case VM_ENTRY_COPY:
    case VM_ENTRY_LOAD:
    case VM_ENTRY_DETOUR:
    case VM_ENTRY_MAP: return has_any(&storage_of(s, first)->varied, first);
    case VM_ENTRY_GRADIENT: return true;
    case VM_ENTRY_UPLOAD:
    case VM_ENTRY_LAUNCH: break;
    }
    return false;
}

static void mark_varied(vm_sweep *s, const vm_tape_entry *entry, vm_swept_entry *swept) {
    if (entry->kind == VM_ENTRY_LAUNCH) {
        mark_varied_launch(s, entry, swept);
        return;
    }
    swept->outputs = is_result_varied(s, entry);
    if (entry->kind == VM_ENTRY_LOAD)
        s->is_varied[entry->node] |= swept->outputs;
    else if (swept->outputs || target_of(s, entry)->replaces)
        mark(s, &storage_of(s, target_of(s, entry))->varied, target_of(s, entry), swept->outputs);
}

static void find_varied(vm_sweep *s) {
    const kvm_tape *tape = s->tape;
    BC_EACH (const vm_port, input, s->inputs)
        if (input->nodes) mark_nodes(s->is_varied, input->nodes, input->type.components);
    uint32_t link = 0, next = 0;
    for (uint32_t e = 0; e <= tape->entries.count; e++) {
        for (; next < s->inputs.count && s->starts[next]->start == e; next++) {
            const vm_port *input = s->starts[next];
            if (!input->nodes)
                vm_add_bytes(s->arena, &s->storages.at[input->storage].varied, input->offset, input->size);
        }
        for (; link < vm_links_before(tape, e); link++)
            s->is_varied[tape->links.at[link].to] |= s->is_varied[tape->links.at[link].from];
        if (e < tape->entries.count) mark_varied(s, &tape->entries.at[e], &s->entries[e]);
    }
}

/* ---- Back ---- */

static bc_adjoint_request request_for(const vm_sweep *s, const vm_tape_entry *entry,
                                      const vm_swept_entry *swept) {
    const bc_dependence *dependence = entry->launch->dependence;
    bc_adjoint_request request = {.inputs = swept->inputs, .outputs = swept->outputs};
    EACH_BIT (p, swept->inputs & dependence->reads)
        request.bases |= (uint64_t)has_any(&storage_of(s, use_of(s, entry, p))->bases, use_of(s, entry, p))
                         << p;
    EACH_BIT (p, swept->outputs & dependence->bases)
        for (unsigned plane = 0; plane < BC_PLANES; plane++)
            if (!(storage_of(s, use_of(s, entry, p))->shown_planes >> plane & 1))
                request.unshown[plane] |= UINT64_C(1) << p;
    return request;
}

/* One without an adjoint is left to the sweep, since a later kernel may have overwritten all that it gave. */
static bool find_adjoint(vm_sweep *s, const vm_tape_entry *entry, vm_swept_entry *swept) {
    const vm_tape_launch *launch = entry->launch;
    bc_adjoint_request request = request_for(s, entry, swept);
    kvm_status status = vm_find_adjoint(launch->kernel, launch->threads, request, &swept->adjoint,
                                        &swept->refusal, &s->error);
    if (status) vm_fail_at_launch(s, launch, status);
    EACH_BIT (p, request.bases)
        storage_of(s, use_of(s, entry, p))->shown_planes |=
            swept->adjoint ? swept->adjoint->adjoint->shown_planes : BC_ALL_PLANES;
    return swept->adjoint;
}

/* One buffer may be given as floats to one kernel, and as integers to another. */
static void refuse_integers(vm_sweep *s, const vm_tape_launch *launch, uint64_t params) {
    EACH_BIT (p, params) {
        const bc_param *param = &launch->kernel->code->params.at[p];
        if (vm_holds_floats(bc_differentiated_type(launch->kernel->code, (uint32_t)p).scalar)) continue;
        bc_fail(&s->error, KVM_ERROR_REFUSED,
                "the gradient passes through '%s', which holds floats as integers", param->name);
        bc_hint(&s->error, "give those floats an array of their own type");
        vm_fail_at_launch(s, launch, KVM_ERROR_REFUSED);
    }
}

static void mark_useful_launch(vm_sweep *s, const vm_tape_entry *entry, vm_swept_entry *swept,
                               bool *is_useful) {
    const vm_tape_launch *launch = entry->launch;
    uint64_t sources = 0;
    EACH_BIT (p, swept->outputs) {
        if (has_any(&storage_of(s, use_of(s, entry, p))->useful, use_of(s, entry, p)))
            sources |= launch->dependence->sources[p];
        else
            swept->outputs &= ~(UINT64_C(1) << p);
    }
    swept->inputs &= sources;
    if (!swept->outputs || !find_adjoint(s, entry, swept)) return;
    refuse_integers(s, launch, swept->inputs | swept->outputs);
    EACH_BIT (p, swept->inputs) {
        kvm_type type = launch->kernel->code->params.at[p].type;
        if (type.rank)
            mark(s, &storage_of(s, use_of(s, entry, p))->useful, use_of(s, entry, p), true);
        else
            mark_nodes(is_useful, launch->args[p].nodes, type.components);
    }
}

static void refuse_unseen(vm_sweep *s, const vm_tape_entry *entry) {
    if (entry->kind == VM_ENTRY_DETOUR) {
        bc_fail(&s->error, KVM_ERROR_REFUSED,
                "the gradient passes through floats that left the tape's arrays, and come back here");
        bc_hint(&s->error,
                "keep them in kvmrt's own arrays, and compute with them in a kernel; or, if they are "
                "constants, pass them through kvmrt.stop_gradient");
        if (entry->place->file) set_caller(&s->error.at, entry->place->file, entry->place->line);
    } else if (entry->kind == VM_ENTRY_MAP) {
        bc_fail(
            &s->error, KVM_ERROR_REFUSED,
            "the gradient passes through an array that other code could write while the tape was recording");
        bc_hint(&s->error, "change it with a kernel, a fill or an upload; or map or export a copy of it");
    } else {
        bc_fail(&s->error, KVM_ERROR_REFUSED,
                "the loss depends on another tape's gradient, which has no derivative");
        bc_hint(&s->error, "take that gradient before this tape begins, or pass it through stop_gradient");
    }
    vm_check(s, KVM_ERROR_REFUSED);
}

/* For floats that go on by other ways than a kernel. */
static void take_as_it_is(vm_sweep *s, vm_swept_storage *storage, uint64_t offset, uint64_t size) {
    vm_add_bytes(s->arena, &storage->useful, offset, size);
    storage->shown_planes = BC_ALL_PLANES;
}

static void mark_useful(vm_sweep *s, const vm_tape_entry *entry, vm_swept_entry *swept, bool *is_useful) {
    if (entry->kind == VM_ENTRY_LAUNCH) {
        mark_useful_launch(s, entry, swept, is_useful);
        return;
    }
    const vm_tape_use *first = vm_entry_use(s->tape, entry, 0), *target = target_of(s, entry);
    vm_byte_set *useful = &storage_of(s, target)->useful;
    swept->outputs &= entry->kind == VM_ENTRY_LOAD ? is_useful[entry->node] : has_any(useful, target);
    if (target->replaces) mark(s, useful, target, false);
    if (!swept->outputs) return;
    if (entry->kind == VM_ENTRY_COPY || entry->kind == VM_ENTRY_LOAD)
        take_as_it_is(s, storage_of(s, first), first->offset, first->size);
    else if (entry->kind == VM_ENTRY_FILL)
        mark_nodes(is_useful, entry->fill->nodes, entry->fill->node_count);
    else if (entry->kind == VM_ENTRY_STORE)
        is_useful[entry->node] = true;
    else
        refuse_unseen(s, entry);
}

static bool writes_relevant(const vm_sweep *s, const vm_tape_entry *entry) {
    if (entry->kind != VM_ENTRY_LAUNCH)
        return target_of(s, entry)->replaces && storage_of(s, target_of(s, entry))->is_relevant;
    EACH_BIT (p, entry->launch->dependence->writes)
        if (storage_of(s, use_of(s, entry, p))->is_relevant) return true;
    return false;
}

static void find_relevant(vm_sweep *s, const vm_tape_entry *entry, vm_swept_entry *swept) {
    swept->is_relevant = swept->outputs || writes_relevant(s, entry);
    for (uint32_t k = entry->use_count; swept->is_relevant && k--;) {
        const vm_tape_use *use = vm_entry_use(s->tape, entry, k);
        vm_swept_storage *storage = storage_of(s, use);
        if (!use->replaces || use->size == storage->size) storage->is_relevant = !use->replaces;
    }
    for (uint32_t k = 0; k < entry->use_count; k++)
        s->is_relevant[entry->first_use + k] = storage_of(s, vm_entry_use(s->tape, entry, k))->is_relevant;
}

static void check_refusals(vm_sweep *s, const bool *is_useful) {
    BC_EACH (const vm_tape_refusal, refusal, s->tape->refusals) {
        if (!s->is_varied[refusal->node] || !is_useful[refusal->node]) continue;
        int length = (int)strcspn(refusal->text, "\n");
        bc_fail(&s->error, KVM_ERROR_REFUSED, "%.*s", length, refusal->text);
        bc_hint(&s->error, "%s", refusal->text + length + 1);
        bc_set_place(refusal->host->module->code, refusal->loc, &s->error.at);
        bc_copy_text(s->error.function, sizeof s->error.function, refusal->host->code->name);
        vm_check(s, KVM_ERROR_REFUSED);
    }
}

/* Takes the links from `*link` back to `first`. */
static void mark_useful_links(const kvm_tape *tape, bool *is_useful, uint32_t *link, uint32_t first) {
    for (; *link > first; --*link)
        is_useful[tape->links.at[*link - 1].from] |= is_useful[tape->links.at[*link - 1].to];
}

static void find_useful(vm_sweep *s) {
    const kvm_tape *tape = s->tape;
    bool *is_useful = BC_NEW(s->arena, bool, tape->node_count);
    BC_EACH (const vm_port, output, s->outputs) {
        if (output->nodes)
            mark_nodes(is_useful, output->nodes, output->type.components);
        else
            take_as_it_is(s, &s->storages.at[output->storage], output->offset, output->size);
    }
    uint32_t link = tape->links.count;
    for (uint32_t e = tape->entries.count; e--;) {
        mark_useful_links(tape, is_useful, &link, vm_links_before(tape, e));
        mark_useful(s, &tape->entries.at[e], &s->entries[e], is_useful);
        find_relevant(s, &tape->entries.at[e], &s->entries[e]);
    }
    mark_useful_links(tape, is_useful, &link, 0);
    check_refusals(s, is_useful);
}

void vm_find_activity(vm_sweep *s) {
    const kvm_tape *tape = s->tape;
    s->entries = BC_NEW(s->arena, vm_swept_entry, tape->entries.count);
    s->is_relevant = BC_NEW(s->arena, bool, tape->uses.count);
    s->is_varied = BC_NEW(s->arena, bool, tape->node_count);
    find_varied(s);
    find_useful(s);
}
