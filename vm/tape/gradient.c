/* kvm_tape_gradient: checks what it is asked for, runs a sweep, and hands out the results. */
#include "vm/buffer/buffer.h"
#include "vm/support/floats.h"
#include "vm/tape/sweep.h"
#include "vm/values.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct question {
    vm_sweep sweep;
    const kvm_seed *seeds;
    const kvm_variable *inputs;
    size_t seed_count, input_count;
    bc_map strangers; /* the storages of buffers that the tape never met, plus one */
    uint64_t probe;
} question;

#define REFUSE(s, ...) bc_throw((s)->arena, bc_fail(&(s)->error, KVM_ERROR_ARGUMENT, __VA_ARGS__))

static void add_storage(vm_sweep *s, uint64_t size) {
    BC_PUSH(s->arena, s->storages,
            (vm_swept_storage){.size = size, .varied.size = size, .useful.size = size, .bases.size = size});
}

static void check_array(vm_sweep *s, const kvm_value *array, const char *what) {
    kvm_type type = array->type;
    if (type.scalar >= BC_SCALAR_LIMIT || !vm_holds_floats(type.scalar))
        REFUSE(s, "%s does not hold floats, so it has no gradient", what);
    vm_check(s, vm_check_array(s->vm, array, what, &s->error));
}

static vm_port port_of_array(question *q, const kvm_value *array, const char *what) {
    vm_sweep *s = &q->sweep;
    check_array(s, array, what);
    const kvm_view *view = &array->as.array;
    vm_port port = {.type = array->type,
                    .storage = vm_find_storage(s->tape, view->buffer),
                    .offset = view->offset,
                    .size = vm_array_bytes(array->type, view->shape)};
    if (port.storage != BC_NONE) {
        port.start = s->tape->storages.at[port.storage].start;
        return port;
    }
    uint32_t *number =
        bc_map_slot(s->arena, &q->strangers, &view->buffer->serial, sizeof view->buffer->serial);
    if (!*number) {
        add_storage(s, view->buffer->size);
        *number = s->storages.count;
    }
    port.storage = *number - 1;
    return port;
}

static vm_port port_of_number(vm_sweep *s, uint64_t number, bool is_input) {
    uint64_t place = number - s->tape->first_number;
    if (is_input) REFUSE(s, "an input is an array or an argument, and not a number");
    if (place >= s->tape->numbers.count) REFUSE(s, "an output is a number that the tape has not seen");
    return (vm_port){.type = {KVM_F64, 1, 0, 0}, .nodes = &s->tape->numbers.at[place]};
}

static vm_port port_of(question *q, const kvm_variable *variable, bool is_input, const char *what) {
    vm_sweep *s = &q->sweep;
    if (variable->array.type.rank) return port_of_array(q, &variable->array, what);
    if (variable->number) return port_of_number(s, variable->number, is_input);
    const vm_tape_call *call = vm_find_call(s->tape, variable->call);
    if (!call)
        REFUSE(s, "%s is no array, and the tape has no such call of a host function that succeeded", what);
    const bc_function *host = call->function->code;
    const uint32_t *nodes = vm_nodes_of_call(call, is_input, variable->index);
    if (!nodes)
        REFUSE(s, "%s %u of '%s' is not a float or a vector of floats", is_input ? "argument" : "result",
               variable->index, host->name);
    return (vm_port){.type = (is_input ? host->params.at : host->results.at)[variable->index].type,
                     .nodes = nodes};
}

static void check_loss(vm_sweep *s, const vm_port *loss) {
    uint64_t count = loss->nodes ? loss->type.components : loss->size / bc_scalar_size(loss->type.scalar);
    if (count != 1) {
        bc_fail(&s->error, KVM_ERROR_ARGUMENT, "the loss must be one float, and it has %" PRIu64, count);
        bc_hint(&s->error, "add them up in a kernel, or give a seed for them");
        vm_check(s, KVM_ERROR_ARGUMENT);
    }
    if (loss->nodes || loss->storage < s->tape->storages.count) return;
    bc_fail(&s->error, KVM_ERROR_ARGUMENT, "no work on the tape touches the loss");
    bc_hint(&s->error, "compute the loss before the tape ends");
    vm_check(s, KVM_ERROR_ARGUMENT);
}

static void check_seed(vm_sweep *s, const kvm_seed *seed, const vm_port *output) {
    const kvm_value *given = &seed->adjoint;
    if (!given->type.scalar && !given->type.rank) {
        check_loss(s, output);
        return;
    }
    kvm_type wanted = output->type;
    wanted.scalar = (uint8_t)bc_widened(wanted.scalar);
    if (!bc_same_shape(given->type, wanted))
        REFUSE(s, "a seed is %s, and its output needs %s", bc_type_name(given->type).text,
               bc_type_name(wanted).text);
    if (!wanted.rank) return;
    check_array(s, given, "a seed");
    if (memcmp(given->as.array.shape, seed->output.array.as.array.shape, wanted.rank * sizeof(uint32_t)) != 0)
        REFUSE(s, "a seed has another shape than its output");
}

static int by_start(const void *a, const void *b) {
    uint32_t first = (*(vm_port *const *)a)->start, second = (*(vm_port *const *)b)->start;
    return (first > second) - (first < second);
}

static void read_ports(question *q) {
    vm_sweep *s = &q->sweep;
    BC_EACH (const vm_tape_storage, storage, s->tape->storages) add_storage(s, storage->size);
    for (size_t i = 0; i < q->seed_count; i++) {
        vm_port output = port_of(q, &q->seeds[i].output, false, "an output");
        check_seed(s, &q->seeds[i], &output);
        BC_PUSH(s->arena, s->outputs, output);
    }
    for (size_t i = 0; i < q->input_count; i++) {
        vm_port input = port_of(q, &q->inputs[i], true, "an input");
        if (!input.nodes) s->storages.at[input.storage].is_input = true;
        BC_PUSH(s->arena, s->inputs, input);
    }
    s->starts = BC_NEW(s->arena, vm_port *, q->input_count);
    for (size_t i = 0; i < q->input_count; i++) s->starts[i] = &s->inputs.at[i];
    qsort(s->starts, q->input_count, sizeof(vm_port *), by_start);
}

static void sow(question *q, const kvm_seed *seed, const vm_port *output) {
    vm_sweep *s = &q->sweep;
    const kvm_value *adjoint = &seed->adjoint;
    if (output->nodes) {
        for (unsigned k = 0; k < output->type.components; k++)
            s->adjoints[output->nodes[k]] += !adjoint->type.scalar             ? 1
                                             : adjoint->type.scalar == KVM_F32 ? adjoint->as.f32[k]
                                                                               : adjoint->as.f64[k];
        return;
    }
    /* If the work that led to it has failed, that error is the answer. */
    vm_read_bytes(s, (vm_bytes){seed->output.array.as.array.buffer, output->offset, output->size != 0},
                  &q->probe);
    vm_seed_array(s, output, adjoint);
}

static void answer(void *context) {
    question *q = context;
    vm_sweep *s = &q->sweep;
    read_ports(q);
    vm_find_activity(s);
    s->adjoints = BC_NEW(s->arena, double, s->tape->node_count);
    for (size_t i = 0; i < q->seed_count; i++) sow(q, &q->seeds[i], &s->outputs.at[i]);
    vm_sweep_back(s);
    BC_EACH (const vm_port, input, s->inputs)
        if (input->result) vm_check(s, vm_tapes_note_gradient(input->result, &s->error));
}

static kvm_value take_gradient(vm_sweep *s, const kvm_variable *variable, vm_port *input) {
    kvm_value value = {.type = input->type, .as.array = {0}};
    if (input->nodes) {
        for (unsigned k = 0; k < input->type.components; k++) {
            double adjoint = s->adjoints[input->nodes[k]];
            if (input->type.scalar == KVM_F32)
                value.as.f32[k] = (float)adjoint;
            else
                value.as.f64[k] = adjoint;
        }
        return value;
    }
    value.type.scalar = (uint8_t)bc_widened(input->type.scalar);
    value.as.array.buffer = input->result;
    memcpy(value.as.array.shape, variable->array.as.array.shape, sizeof value.as.array.shape);
    input->result = NULL;
    vm_lock(s->vm);
    s->vm->handles++;
    vm_unlock(s->vm);
    return value;
}

static void clean_up(vm_sweep *s) {
    vm_abandon_work(s);
    vm_drop_temporaries(s);
    vm_drop_recomputed(s);
    vm_give_buffer(s, &s->zeros);
    BC_EACH (vm_port, input, s->inputs) vm_give_buffer(s, &input->result);
    BC_EACH (vm_swept_storage, storage, s->storages) {
        vm_give_buffer(s, &storage->adjoint);
        vm_give_buffer(s, &storage->replayed);
    }
    vm_spares_clear(&s->spares);
    kvm_module_release(s->adders);
    bc_arena_free(s->arena);
}

static kvm_status check_tape(const kvm_tape *tape, kvm_error *error) {
    vm_lock(tape->vm);
    kvm_status status = vm_check_may_wait(tape->vm, error);
    vm_unlock(tape->vm);
    if (status) return status;
    if (tape->is_recording) {
        bc_fail(error, KVM_ERROR_STATE, "the tape is still recording");
        bc_hint(error, "end it first");
        return KVM_ERROR_STATE;
    }
    if (tape->error.status && error) *error = tape->error;
    return tape->error.status;
}

kvm_status kvm_tape_gradient(const kvm_tape *tape, const kvm_seed *seeds, size_t seed_count,
                             const kvm_variable *inputs, kvm_value *gradients, size_t input_count,
                             const kvm_gradient_options *options, kvm_error *error) {
    if (gradients) memset(gradients, 0, input_count * sizeof *gradients);
    kvm_status status = vm_check_handle(VM_OF(tape), "tape", error);
    if (status) return status;
    if ((seed_count && !seeds) || (input_count && (!inputs || !gradients)))
        return bc_fail(error, KVM_ERROR_ARGUMENT,
                       "the seeds, the inputs or the places for the gradients are NULL");
    question q = {.sweep = {.tape = tape, .vm = tape->vm, .spares.vm = tape->vm, .asked_ns = uv_hrtime()},
                  .seeds = seeds,
                  .inputs = inputs,
                  .seed_count = seed_count,
                  .input_count = input_count};
    vm_sweep *s = &q.sweep;
    status = vm_read_sized(&s->options, sizeof s->options, options, "kvm_gradient_options", error);
    if (!status) status = check_tape(tape, error);
    if (status) return status;

    s->arena = bc_arena_new(&s->vm->options.allocator);
    if (!s->arena) return bc_out_of_memory(error);
    vm_floats floats;
    vm_floats_enter(&floats);
    status = bc_try(s->arena, answer, &q);
    for (size_t i = 0; !status && i < input_count; i++)
        gradients[i] = take_gradient(s, &inputs[i], &s->inputs.at[i]);
    vm_floats_leave(&floats);
    if (status && s->error.status != status) bc_out_of_memory(&s->error);
    if (status) status = bc_restate_refusal(&s->error);
    if (status && error) *error = s->error;
    clean_up(s);
    return status;
}
