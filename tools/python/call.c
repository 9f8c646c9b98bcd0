/* Calling a kernel or a host function: binding its arguments, waiting for it, and taking its results.
 *
 * Work on borrowed or shared memory never outlives its call, whatever ends that. A kernel on other
 * kvmrt.Arrays alone is queued. */
#include "tools/common/matrices.h"
#include "tools/python/core.h"
#include "vm/support/floats.h"

typedef struct function_object {
    PyObject base;
    vectorcallfunc call;
    module_object *module;
    const kvm_function *handle;
    kvm_function_info info; /* its counts are Python's, where a matrix is one */
    parameter *params;      /* and then the results */
    uint32_t argument_values, result_values;
} function_object;

/* A parameter's or a result's part in one call. */
typedef struct slot {
    PyObject *object; /* owned */
    bool is_adopted;  /* the object has taken the result's buffer */
    loan borrowed;
    marker marker;
} slot;

/* What a call needs for each of its values. */
enum { BYTES_PER_VALUE = sizeof(slot) + sizeof(kvm_value) + sizeof(loan *), VALUES_ON_STACK = 16 };

typedef struct call {
    const function_object *function;
    kvm_grid grid;
    bool has_grid, has_results;
    slot *slots;       /* the parameters, then the results */
    kvm_value *values; /* likewise, but a matrix has several */
    loan **loans;
    size_t loan_count;
    PyObject *adapted;     /* from kvmrt/_host.py: stand-ins for the arguments, and what follows the call */
    PyObject *first_array; /* the first kvmrt.Array, borrowed; or NULL */
    kvm_device *device;    /* that the module names, else the first that an array names; or NULL */
    uint64_t id;           /* of its event, if it had one */
    uint64_t *numbers;     /* of the arguments' scalars, if a tape is recording */
    size_t number_count;
    call_mode mode;
    kvm_error *error;
} call;

static const char *const grid_units[] = {
    [KVM_GRID_THREADS] = "threads", [KVM_GRID_BLOCKS] = "blocks", [KVM_GRID_COVER] = "cover"};

/* A NumPy array without axes is a sequence by its type, and yet a number. */
static bool has_axes(PyObject *size) {
    return PySequence_Check(size) && PySequence_Size(size) >= 0;
}

static bool read_grid(call *c, kvm_grid_unit unit, PyObject *size) {
    const char *name = c->function->info.name;
    if (size == Py_None) return true;
    if (c->has_grid) {
        PyErr_Format(PyExc_TypeError, "%s() takes only one of threads=, blocks= and cover=", name);
        return false;
    }
    int overflow;
    long plain = PyLong_CheckExact(size) ? PyLong_AsLongAndOverflow(size, &overflow) : -1;
    c->has_grid = true;
    c->grid = (kvm_grid){unit, (uint32_t)plain, 1, 1};
    if (plain >= 0 && plain <= INT32_MAX) return true; /* only to save time */
    PyObject *axes = has_axes(size)                  ? PySequence_Tuple(size)
                     : ignore_error(PyExc_TypeError) ? PyTuple_Pack(1, size)
                                                     : NULL;
    if (!axes) return false;
    Py_ssize_t count = PyTuple_GET_SIZE(axes);
    if (count < 1 || count > 3)
        PyErr_Format(PyExc_ValueError, "%s(): '%s' takes 1 to 3 axes, not %zd", name, grid_units[unit],
                     count);
    parameter axis = {name, {.name = grid_units[unit], .type = {.scalar = KVM_U32, .components = 1}}, 0};
    uint32_t sizes[3] = {1, 1, 1};
    for (Py_ssize_t d = 0; d < count && d < 3 && !PyErr_Occurred(); d++) {
        kvm_value value;
        if (read_value(&axis, PyTuple_GET_ITEM(axes, d), &value)) sizes[d] = value.as.u32[0];
    }
    Py_DECREF(axes);
    c->grid = (kvm_grid){unit, sizes[0], sizes[1], sizes[2]};
    return !PyErr_Occurred();
}

static bool bind_keyword(call *c, PyObject *key, PyObject *object) {
    const kvm_function_info *info = &c->function->info;
    if (!PyUnicode_Check(key)) return PyErr_BadArgument();
    for (int unit = 0; info->kind == KVM_KERNEL && unit <= KVM_GRID_COVER; unit++)
        if (!PyUnicode_CompareWithASCIIString(key, grid_units[unit])) return read_grid(c, unit, object);
    for (uint32_t i = 0; i < info->param_count; i++) {
        if (PyUnicode_CompareWithASCIIString(key, c->function->params[i].info.name)) continue;
        if (c->slots[i].object) {
            PyErr_Format(PyExc_TypeError, "%s() got two values for %R", info->name, key);
            return false;
        }
        c->slots[i].object = Py_NewRef(object);
        return true;
    }
    PyErr_Format(PyExc_TypeError, "%s() has no parameter %R", info->name, key);
    return false;
}

static PyObject *passed_object(const call *c, uint32_t index) {
    return c->adapted ? PyTuple_GET_ITEM(PyTuple_GET_ITEM(c->adapted, 0), index) : c->slots[index].object;
}

static bool bind_buffer(call *c, const parameter *param, PyObject *object, kvm_value *value) {
    const array_object *view = (array_object *)object;
    if (view->buffer->vm != c->function->module->vm) {
        refuse(PyExc_ValueError, param,
               "and the array belongs to another VM or process: make it with that VM's array()");
        return false;
    }
    value->as.array.buffer = view->buffer->handle;
    value->as.array.offset = view->offset;
    if (!c->first_array) c->first_array = object;
    if (!c->device) c->device = view->buffer->device;
    return true;
}

static bool convert(call *c, uint32_t index) {
    const parameter *param = &c->function->params[index];
    slot *given = &c->slots[index];
    kvm_value *value = &c->values[param->value];
    if (!given->object) {
        if (param->info.default_value)
            *value = *param->info.default_value;
        else
            refuse(PyExc_TypeError, param, "and no argument was given for it");
        return param->info.default_value;
    }
    if (param_is_matrix(&param->info)) return read_matrix(param, given->object, value);
    if (!param->info.type.rank) return read_value(param, given->object, value) && check_uniform(param, value);
    PyObject *object = passed_object(c, index);
    if (!borrow_array(param, object, value, &given->borrowed)) return false;
    if (is_our_array(object)) return bind_buffer(c, param, object, value);
    c->loans[c->loan_count++] = &given->borrowed;
    return true;
}

static bool are_arrays_plain(call *c) {
    bool are_plain = true;
    for (uint32_t i = 0; i < c->function->info.param_count; i++) {
        const parameter *param = &c->function->params[i];
        if (!param->info.type.rank || !c->slots[i].object) continue;
        if (is_plain_array(param, passed_object(c, i), &c->slots[i].borrowed)) continue;
        if (PyErr_Occurred()) return false;
        are_plain = false;
    }
    return are_plain;
}

static bool adapt_arrays(call *c) {
    uint32_t count = c->function->info.param_count;
    PyObject *given = PyTuple_New(count);
    for (uint32_t i = 0; given && i < count; i++) {
        return_array(&c->slots[i].borrowed);
        PyTuple_SET_ITEM(given, i, Py_NewRef(c->slots[i].object ? c->slots[i].object : Py_None));
    }
    PyObject *host = given ? PyImport_ImportModule("kvmrt._host") : NULL;
    if (host) c->adapted = PyObject_CallMethod(host, "adapt", "OO", c->function, given);
    Py_XDECREF(host);
    Py_XDECREF(given);
    /* What still is not plain has a fault that binding names. */
    return c->adapted && (are_arrays_plain(c) || !PyErr_Occurred());
}

static bool bind_arguments(call *c, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    const kvm_function_info *info = &c->function->info;
    if (count > info->param_count) {
        PyErr_Format(PyExc_TypeError, "%s() takes %u argument%s, not %zd", info->name, info->param_count,
                     info->param_count == 1 ? "" : "s", count);
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++) c->slots[i].object = Py_NewRef(args[i]);
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); i++)
        if (!bind_keyword(c, PyTuple_GET_ITEM(names, i), args[count + i])) return false;
    if (!are_arrays_plain(c) && (PyErr_Occurred() || !adapt_arrays(c))) return false;
    for (uint32_t i = 0; i < info->param_count; i++)
        if (!convert(c, i)) return false;
    if (!check_copied_blocks(info->name, c->loans, c->loan_count)) return false;
    if (c->has_grid || info->kind != KVM_KERNEL) return true;
    PyErr_Format(PyExc_TypeError, "%s() is a kernel, so it needs threads=, blocks= or cover=", info->name);
    return false;
}

/* The program may have chosen to flush subnormals, or to round another way. */
static bool bind_exactly(call *c, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    vm_floats floats;
    vm_floats_enter(&floats);
    bool is_bound = bind_arguments(c, args, count, names);
    vm_floats_leave(&floats);
    return is_bound;
}

/* Without the GIL. A NULL `event` queues the kernel. */
static kvm_status start(call *c, const kvm_run_options *options, kvm_event **event) {
    const function_object *function = c->function;
    uint32_t count = function->argument_values;
    kvm_status status = wrap_loans(function->module->vm->handle, c->loans, c->loan_count, c->error);
    for (uint32_t i = 0; !status && i < function->info.param_count; i++)
        if (function->params[i].info.type.access != KVM_OUT)
            status = note_read(&c->slots[i].marker, &c->values[function->params[i].value], options, c->error);
    if (status) return status;
    if (function->info.kind == KVM_KERNEL)
        return kvm_launch(function->handle, c->grid, c->values, count, options, event, c->error);
    return kvm_call(function->handle, c->values, count, c->values + count, function->result_values, options,
                    event, c->error);
}

/* Runs even after a failure, which may have written part of the arrays. */
static bool finish_adapted(const call *c) {
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    PyObject *none = PyObject_CallNoArgs(PyTuple_GET_ITEM(c->adapted, 1));
    Py_XDECREF(none);
    if (raised[0]) PyErr_Restore(raised[0], raised[1], raised[2]);
    return none;
}

static bool may_write(const call *c, uint32_t index) {
    return index >= c->function->info.param_count || c->function->params[index].info.type.access != KVM_IN;
}

static bool follow_arguments(call *c) {
    const function_object *function = c->function;
    vm_object *vm = function->module->vm;
    c->numbers = PyMem_Calloc(function->argument_values * (size_t)KVM_MAX_COMPONENTS + 1, sizeof *c->numbers);
    if (!c->numbers) return PyErr_NoMemory();
    for (uint32_t i = 0; i < function->info.param_count; i++) {
        const parameter *param = &function->params[i];
        slot *each = &c->slots[i];
        if (param->info.type.rank
                ? !find_marker(vm, param, each->object, param->info.type.access, &each->marker)
                : !find_numbers(vm, param, each->object, c->numbers + c->number_count))
            return false;
        c->number_count += count_scalars(param);
    }
    return true;
}

/* Without the GIL. */
static kvm_status note_writes(const call *c, uint32_t first, uint32_t end, const kvm_run_options *options) {
    kvm_status status = KVM_OK;
    for (uint32_t i = first; !status && i < end; i++)
        if (may_write(c, i))
            status = note_written(&c->slots[i].marker, &c->values[c->function->params[i].value], options,
                                  c->error);
    return status;
}

static bool run(call *c) {
    vm_object *vm = c->function->module->vm;
    bool is_queued = c->first_array && !c->loan_count && !c->adapted &&
                     c->function->info.kind == KVM_KERNEL && !is_exiting();
    kvm_run_options options = {.size = sizeof options,
                               .device = c->device ? c->device : c->function->module->device};
    options.checks = c->mode.checks;
    options.numbers = c->numbers;
    options.number_count = c->number_count;
    if (c->mode.device) options.device = c->mode.device;
    if (c->mode.checks || c->mode.device) is_queued = false;
    if (c->first_array || vm->tapes) name_call_site(&options);
    if (is_queued && !note_queued(vm)) return false;
    kvm_event *event;
    waiter w = {.state = PyEval_SaveThread(), .cancels_all = c->first_array};
    kvm_status status = await_room(vm, UINT64_MAX, &w, c->error);
    if (!status) status = start(c, &options, is_queued ? NULL : &event);
    if (!status && !is_queued) c->id = kvm_event_id(event);
    if (!status && !is_queued) status = await_event(vm, event, &w, c->error);
    c->has_results = !status;
    if (!status) status = note_writes(c, 0, c->function->info.param_count, &options);
    if (!status) status = fetch_loans(c->loans, c->loan_count, c->error);
    unwrap_loans(c->loans, c->loan_count);
    if (!end_wait(vm, &w) || (is_queued && !note_queued(vm))) return false;
    if (status) raise_run_error(c->error, c->first_array ? NULL : (PyObject *)c->function);
    return !status;
}

static bool is_same_array(const kvm_value *a, const kvm_value *b) {
    const kvm_view *x = &a->as.array, *y = &b->as.array;
    return a->type.rank == b->type.rank && a->type.scalar == b->type.scalar &&
           a->type.components == b->type.components && x->buffer == y->buffer && x->offset == y->offset &&
           !memcmp(x->shape, y->shape, a->type.rank * sizeof *x->shape);
}

/* The kvmrt.Array, among the arguments and earlier results, that has this buffer. Borrowed, or NULL. */
static PyObject *find_whole(const call *c, uint32_t count, const kvm_buffer *buffer) {
    for (uint32_t i = 0; i < count; i++) {
        PyObject *object = i < c->function->info.param_count ? passed_object(c, i) : c->slots[i].object;
        if (object && is_our_array(object) && ((array_object *)object)->buffer->handle == buffer)
            return object;
    }
    return NULL;
}

/* Whether the result is a row of this host array. Arguments that overlap have one buffer. */
static bool is_within(const kvm_value *result, const loan *borrowed) {
    if (!borrowed->view.obj) return false;
    const kvm_view *part = &result->as.array, *whole = &borrowed->value->as.array;
    uint64_t size = kvm_scalar_size(result->type.scalar) * result->type.components;
    for (int d = 0; d < result->type.rank; d++) size *= part->shape[d];
    return part->buffer == whole->buffer && part->offset >= whole->offset &&
           part->offset + size <= whole->offset + borrowed->size;
}

/* A row of an argument is a view of it, and results in one buffer share its one map. */
static PyObject *make_host_result(call *c, uint32_t index) {
    const parameter *all = c->function->params;
    const kvm_value *value = &c->values[all[index].value];
    uint32_t rows = all[index].info.rows;
    for (uint32_t i = 0; i < index; i++) {
        const slot *other = &c->slots[i];
        const kvm_view *whole = &c->values[all[i].value].as.array;
        if (is_within(value, &other->borrowed))
            return view_memory(value, rows, passed_object(c, i), value->as.array.offset - whole->offset);
        if (!other->is_adopted || whole->buffer != value->as.array.buffer) continue;
        PyObject *memory = PyObject_GetAttrString(other->object, "base");
        PyObject *made = memory ? view_memory(value, rows, memory, value->as.array.offset) : NULL;
        Py_XDECREF(memory);
        return made;
    }
    return adopt_array(value, rows, &c->slots[index].is_adopted);
}

/* An array that is an argument, or an earlier result, is that object again. */
static PyObject *make_result(call *c, uint32_t index) {
    const parameter *all = c->function->params, *result = &all[index];
    kvm_value *value = &c->values[result->value];
    uint32_t rows = result->info.rows;
    if (!value->type.rank) return rows ? make_matrix(result, value) : make_value(value);
    for (uint32_t i = 0; i < index; i++)
        if (is_same_array(value, &c->values[all[i].value])) return Py_NewRef(c->slots[i].object);
    PyObject *whole = find_whole(c, index, value->as.array.buffer);
    if (whole) return view_buffer(value, rows, whole, &((array_object *)whole)->buffer->base);
    if (!c->first_array || c->loan_count) return make_host_result(c, index);
    c->slots[index].is_adopted = true;
    const module_object *module = c->function->module;
    PyObject *buffer =
        adopt_buffer(module->vm, c->device, c->device ? c->device : module->device, value->as.array.buffer);
    PyObject *made = buffer ? view_buffer(value, rows, c->first_array, buffer) : NULL;
    Py_XDECREF(buffer);
    return made;
}

/* Floats and NumPy arrays may come back in a later call. */
static bool follow_results(call *c) {
    const function_object *function = c->function;
    vm_object *vm = function->module->vm;
    uint32_t first = function->info.param_count, end = first + function->info.result_count;
    for (uint32_t i = first; i < end; i++) {
        const parameter *result = &function->params[i];
        slot *each = &c->slots[i];
        if (result->info.type.rank && !find_marker(vm, result, each->object, KVM_OUT, &each->marker))
            return false;
        if (result->info.type.rank && !each->is_adopted) continue;
        Py_SETREF(each->object,
                  follow_result(vm, result, c->id, result->value - function->argument_values, each->object));
        if (!each->object) return false;
    }
    PyThreadState *state = PyEval_SaveThread();
    kvm_status status = note_writes(c, first, end, NULL);
    PyEval_RestoreThread(state);
    return !status || raise_error(c->error, NULL);
}

static PyObject *take_results(call *c) {
    uint32_t first = c->function->info.param_count, count = c->function->info.result_count;
    if (!count) Py_RETURN_NONE;
    for (uint32_t i = first; i < first + count; i++) {
        c->slots[i].object = make_result(c, i);
        if (!c->slots[i].object) return NULL;
    }
    if (c->function->module->vm->tapes && !follow_results(c)) return NULL;
    if (count == 1) return Py_NewRef(c->slots[first].object);
    PyObject *all = PyTuple_New(count);
    for (uint32_t i = 0; all && i < count; i++)
        PyTuple_SET_ITEM(all, i, Py_NewRef(c->slots[first + i].object));
    return all;
}

/* A result may be a second handle on an argument's memory, so the loans end last. */
static bool clean_up(call *c) {
    uint32_t first = c->function->info.param_count, count = first + c->function->info.result_count;
    for (uint32_t i = first; c->has_results && i < count; i++) {
        const kvm_value *value = &c->values[c->function->params[i].value];
        if (value->type.rank && !c->slots[i].is_adopted) kvm_buffer_release(value->as.array.buffer);
    }
    for (uint32_t i = 0; i < count; i++) {
        return_array(&c->slots[i].borrowed);
        Py_XDECREF(c->slots[i].object);
        Py_XDECREF(c->slots[i].marker.held);
    }
    PyMem_Free(c->numbers);
    bool is_finished = !c->adapted || finish_adapted(c);
    Py_XDECREF(c->adapted);
    return is_finished;
}

PyObject *hand_over(PyObject *callee, PyObject *const *args, size_t count, PyObject *names) {
    PyObject *results = callee ? PyObject_Vectorcall(callee, args, count, names) : NULL;
    Py_XDECREF(callee);
    return results;
}

static PyObject *call_function(PyObject *self, PyObject *const *args, size_t arg_count, PyObject *names) {
    const module_object *module = ((function_object *)self)->module;
    if (is_inherited(module->vm))
        return hand_over(PyObject_CallMethod(self, "_in_child", NULL), args, arg_count, names);
    kvm_error error;
    call c = {.function = (function_object *)self,
              .device = module->names_device ? module->device : NULL,
              .error = &error};
    if (!read_call_mode(module->vm, &c.mode)) return NULL;
    if (c.mode.comparer) {
        Py_SETREF(c.mode.comparer, PyMethod_New(c.mode.comparer, self));
        return hand_over(c.mode.comparer, args, arg_count, names);
    }
    size_t count = (size_t)c.function->argument_values + c.function->result_values;
    slot on_stack[(size_t)VALUES_ON_STACK * BYTES_PER_VALUE / sizeof(slot) + 1];
    c.slots = count <= VALUES_ON_STACK ? memset(on_stack, 0, count * BYTES_PER_VALUE)
                                       : PyMem_Calloc(count, BYTES_PER_VALUE);
    if (!c.slots) return PyErr_NoMemory();
    c.values = (kvm_value *)(c.slots + count);
    c.loans = (loan **)(c.values + count);
    PyObject *results = NULL;
    if (bind_exactly(&c, args, PyVectorcall_NARGS(arg_count), names) && begin_call()) {
        if ((!module->vm->tapes || follow_arguments(&c)) && run(&c)) results = take_results(&c);
        end_call();
    }
    if (!clean_up(&c)) Py_CLEAR(results);
    if (c.slots != on_stack) PyMem_Free(c.slots);
    return results;
}

static bool describe(function_object *function) {
    kvm_error error;
    function->info.size = sizeof function->info;
    if (kvm_function_describe(function->handle, &function->info, &error)) return raise_error(&error, NULL);
    kvm_function_info *info = &function->info;
    uint32_t first = function->argument_values = info->param_count, count = first + info->result_count;
    function->result_values = info->result_count;
    info->param_count = info->result_count = 0;
    parameter *param = function->params = PyMem_Calloc(count + 1, sizeof *function->params);
    if (!param) return PyErr_NoMemory();
    for (uint32_t i = 0; i < count; i += param_width(&param++->info)) {
        *param = (parameter){info->name, {.size = sizeof param->info}, i};
        if (i < first ? kvm_function_param(function->handle, i, &param->info, &error)
                      : kvm_function_result(function->handle, i - first, &param->info, &error))
            return raise_error(&error, NULL);
        ++*(i < first ? &info->param_count : &info->result_count);
    }
    return true;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    (void)keywords;
    PyObject *module;
    uint32_t index;
    if (!PyArg_ParseTuple(args, "O!I", &module_type, &module, &index)) return NULL;
    function_object *function = (function_object *)type->tp_alloc(type, 0);
    if (!function) return NULL;
    inherit_vectorcall(type);
    function->call = call_function;
    function->module = (module_object *)Py_NewRef(module);
    function->handle = kvm_module_function(function->module->handle, index);
    if (!describe(function)) Py_CLEAR(function);
    return (PyObject *)function;
}

static void destroy(PyObject *self) {
    function_object *function = (function_object *)self;
    PyMem_Free(function->params);
    Py_DECREF(function->module);
    Py_TYPE(self)->tp_free(self);
}

PyTypeObject function_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "kvmrt._core.Function",
    .tp_basicsize = sizeof(function_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = create,
    .tp_dealloc = destroy,
    .tp_vectorcall_offset = offsetof(function_object, call),
    .tp_call = PyVectorcall_Call,
};
