/* Putting a running host function on the tapes: the hooks of bytecode/gradient/host.h, and its launches.
 * A call counts its own nodes from 1, and each tape adds its `node_base`. */
#include "bytecode/gradient/host.h"
#include "vm/host/machine.h"
#include "vm/tape/tape.h"
#include "vm/values.h"

typedef struct report {
    vm_machine *m;
    const bc_code *code;
    const bc_inst *inst;
    const vm_slot *slots;
    const vm_task *launch;
} report;

static void tell_tapes(void (*record)(vm_recorder *r, const void *what), const report *what) {
    vm_tapes_record(what->m->vm, what->m->call, what->inst ? what->inst->loc : (bc_loc){0}, record, what);
}

static uint32_t on_tape(kvm_tape *tape, uint32_t node) {
    if (!node) return 0;
    if (node > INT32_MAX - tape->node_base) bc_throw(tape->arena, KVM_ERROR_MEMORY);
    if (tape->node_base + node >= tape->node_count) tape->node_count = tape->node_base + node + 1;
    return tape->node_base + node;
}

static uint64_t operand(const report *what, unsigned k) {
    return what->slots[what->inst->src[k]].bits;
}

static const vm_array *array_operand(const report *what, unsigned k) {
    return what->slots[what->inst->src[k]].array;
}

static double weight_of(const report *what, unsigned k) {
    uint64_t bits = operand(what, k + 1);
    return bc_scalar_of(what->code, what->inst->src[k + 1]) == KVM_F32 ? bc_f32(bits) : bc_f64(bits);
}

static bool is_term(const report *what, unsigned k) {
    return operand(what, k) && weight_of(what, k) != 0;
}

static void record_links(vm_recorder *r, const void *context) {
    const report *what = context;
    kvm_tape *tape = r->tape;
    for (unsigned k = 0; k < what->inst->src_count; k += 2) {
        if (!is_term(what, k)) continue;
        vm_tape_link link = {on_tape(tape, what->m->node_count), on_tape(tape, (uint32_t)operand(what, k)),
                             weight_of(what, k)};
        BC_PUSH(tape->arena, tape->links, link);
    }
}

/* A value that changes just as one operand does needs no node of its own. */
static uint32_t link_node(const report *what) {
    unsigned count = 0, last = 0;
    for (unsigned k = 0; k < what->inst->src_count; k += 2) {
        if (!is_term(what, k)) continue;
        count++;
        last = k;
    }
    if (!count) return 0;
    if (count == 1 && weight_of(what, last) == 1) return (uint32_t)operand(what, last);
    what->m->node_count++;
    tell_tapes(record_links, what);
    return what->m->node_count;
}

/* The values that tie share the adjoint equally, and the element stands for all that have tied so far. */
static void record_extreme(vm_recorder *r, const void *context) {
    const report *what = context;
    kvm_tape *tape = r->tape;
    const uint32_t shares[] = {operand(what, 1) ? vm_count_loaded_ties(tape) : 0, operand(what, 3) != 0};
    uint32_t to = on_tape(tape, what->m->node_count);
    tape->next_ties = shares[0] + shares[1];
    for (unsigned k = 0; k < 2; k++) {
        uint32_t from = on_tape(tape, (uint32_t)operand(what, 2 * k));
        if (from && shares[k])
            BC_PUSH(tape->arena, tape->links, (vm_tape_link){to, from, (double)shares[k] / tape->next_ties});
    }
}

static void record_refusal(vm_recorder *r, const void *context) {
    const report *what = context;
    kvm_tape *tape = r->tape;
    uint32_t to = on_tape(tape, what->m->node_count), from = on_tape(tape, (uint32_t)operand(what, 0));
    BC_PUSH(tape->arena, tape->links, (vm_tape_link){to, from, 1});
    BC_PUSH(tape->arena, tape->refusals,
            (vm_tape_refusal){to, r->loc, r->call->task->function, what->inst->text});
}

static uint32_t refuse_node(const report *what) {
    if (!operand(what, 0)) return 0;
    what->m->node_count++;
    tell_tapes(record_refusal, what);
    return what->m->node_count;
}

static void record_access(vm_recorder *r, const void *context) {
    const report *what = context;
    const vm_array *array = array_operand(what, 0);
    kvm_scalar scalar = array->type.scalar;
    uint64_t index = operand(what, 1) * array->type.components + operand(what, 2);
    bool stores = what->inst->aux == BC_HOOK_STORE;
    vm_tape_entry *entry = vm_add_access(r, stores ? VM_ENTRY_STORE : VM_ENTRY_LOAD, array->storage->buffer,
                                         array->offset + index * bc_scalar_size(scalar), scalar);
    entry->node = on_tape(r->tape, what->m->nodes[0]);
    if (stores) bc_store_scalar(scalar, &entry->bits, 0, operand(what, 3));
}

/* An `alloc` is a fill without values. */
static void record_fill(vm_recorder *r, const void *context) {
    const report *what = context;
    const vm_array *array = array_operand(what, 0);
    uint64_t size = vm_array_bytes(array->type, array->shape);
    if (!size) return;
    vm_tape_fill *fill = NULL;
    if (what->inst->src_count > 1) {
        fill = BC_NEW(r->tape->arena, vm_tape_fill, 1);
        fill->pattern_size = bc_element_size(array->type);
        fill->node_count = array->type.components;
    }
    for (unsigned k = 0; fill && k < fill->node_count; k++) {
        bc_store_scalar(array->type.scalar, fill->pattern, k, operand(what, 1 + k));
        fill->nodes[k] = on_tape(r->tape, what->m->nodes[1 + k]);
    }
    vm_tape_entry *entry = vm_add_entry(r, VM_ENTRY_FILL);
    entry->fill = fill;
    entry->scalar = array->type.scalar;
    vm_add_replacement(r, array->storage->buffer, array->offset, size);
}

static void record_copy(vm_recorder *r, const void *context) {
    const vm_array *to = array_operand(context, 0), *from = array_operand(context, 1);
    if (to->storage == from->storage && to->offset == from->offset) return;
    vm_record_transfer(r, &(vm_transfer){.kind = KVM_COMMAND_COPY,
                                         .to = to->storage->buffer,
                                         .from = from->storage->buffer,
                                         .to_offset = to->offset,
                                         .from_offset = from->offset,
                                         .size = vm_array_bytes(to->type, to->shape)});
}

void vm_trace_hook(vm_machine *m, const bc_code *code, const bc_inst *inst, vm_slot *slots) {
    report what = {.m = m, .code = code, .inst = inst, .slots = slots};
    switch ((bc_hook)inst->aux) {
    case BC_HOOK_PUT:
        for (unsigned k = 0; k < inst->src_count; k++) m->nodes[k] = (uint32_t)operand(&what, k);
        break;
    case BC_HOOK_GET:
        for (unsigned k = 0; k < inst->dst_count; k++) slots[inst->dst[k]].bits = m->nodes[k];
        break;
    case BC_HOOK_LINK: slots[inst->dst[0]].bits = link_node(&what); break;
    case BC_HOOK_EXTREME:
        m->node_count++;
        tell_tapes(record_extreme, &what);
        slots[inst->dst[0]].bits = m->node_count;
        break;
    case BC_HOOK_REFUSE: slots[inst->dst[0]].bits = refuse_node(&what); break;
    case BC_HOOK_LOAD:
        m->nodes[0] = array_operand(&what, 0)->storage->is_table ? 0 : ++m->node_count;
        if (m->nodes[0]) tell_tapes(record_access, &what);
        break;
    case BC_HOOK_STORE: tell_tapes(record_access, &what); break;
    case BC_HOOK_ALLOC:
    case BC_HOOK_FILL: tell_tapes(record_fill, &what); break;
    case BC_HOOK_COPY: tell_tapes(record_copy, &what); break;
    }
}

static void record_launch(vm_recorder *r, const void *context) {
    const report *what = context;
    vm_tape_launch *launch = vm_record_launch(r, what->launch);
    const bc_function *kernel = launch->kernel->code;
    const uint32_t *node = what->m->nodes;
    for (uint32_t p = 0; p < kernel->params.count; node += vm_slots_of(kernel->params.at[p++].type))
        for (unsigned k = 0; !kernel->params.at[p].type.rank && k < kernel->params.at[p].type.components; k++)
            launch->args[p].nodes[k] = on_tape(r->tape, node[k]);
}

void vm_trace_launch(vm_machine *m, const bc_inst *inst, const vm_task *launch) {
    if (launch->kind == VM_LAUNCH)
        tell_tapes(record_launch, &(report){.m = m, .inst = inst, .launch = launch});
}

void vm_trace_start(vm_machine *m) {
    const bc_function *host = m->call->task->function->code;
    m->node_count = vm_count_slots(host->params.at, host->params.count);
    for (uint32_t k = 0; k < m->node_count; k++) m->nodes[k] = k + 1;
}

static void record_end(vm_recorder *r, const void *context) {
    kvm_tape *tape = r->tape;
    const vm_machine *m = ((const report *)context)->m;
    const vm_task *task = m->call->task;
    const bc_function *host = task->function->code;
    uint32_t arg_count = vm_count_slots(host->params.at, host->params.count),
             result_count = vm_count_slots(host->results.at, host->results.count);
    uint32_t *nodes = BC_NEW(tape->arena, uint32_t, arg_count + result_count);
    for (uint32_t k = 0; k < arg_count + result_count; k++)
        nodes[k] = on_tape(tape, k < arg_count ? k + 1 : m->nodes[k - arg_count]);
    BC_PUSH(tape->arena, tape->calls, (vm_tape_call){task->id, task->function, nodes, nodes + arg_count});
}

void vm_trace_end(vm_machine *m) {
    tell_tapes(record_end, &(report){.m = m});
}
