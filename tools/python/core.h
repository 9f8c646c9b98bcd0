/* kvmrt._core: the part of the Python package that speaks to the C API. _core.pyi lists what it offers.
 *
 * A function that gives false or NULL has set a Python exception. All need the GIL unless they say otherwise.
 */
#ifndef TOOLS_PYTHON_CORE_H
#define TOOLS_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <kvmrt/kvm.h>
#include <stdatomic.h>

/* ---- timeline.c ---- */

/* What the VM has given since its timeline was last paused. Only then may it be read. */
typedef struct span_log {
    struct logged_span *first, *last;
    bool is_incomplete; /* memory has run out */
} span_log;

/* on_span, for a vm_object. Without the GIL. */
void log_span(void *user, const kvm_span *span);
void clear_spans(span_log *log);
PyObject *pause_timeline(PyObject *self, PyObject *unused);
PyObject *resume_timeline(PyObject *self, PyObject *unused);

/* ---- vm.c ---- */

typedef struct vm_object {
    PyObject base;
    kvm_vm *handle;
    /* What writing to sys.stdout raised, until a call raises it: one in `failed_thread`, if that is not 0. */
    PyObject *failure[3];
    unsigned long failed_thread;
    unsigned forks;                       /* those behind the process that made it */
    uint64_t queued;                      /* rises with all work that outlives its call */
    bool is_busy;                         /* no sync has followed some of that */
    _Atomic(kvm_device *) default_device; /* where arrays start; NULL until one has */
    span_log spans;
    unsigned tapes; /* that are recording */
} vm_object;

extern PyTypeObject vm_type;

/* These bracket work, so that the interpreter does not shut down around it. */
bool begin_call(void);
void end_call(void);
/* False if a signal's handler has raised, the output has failed, or the interpreter is exiting. */
bool may_go_on(vm_object *vm);
/* For a call that has given up: its work may have failed to print once more before it stopped. */
void forget_failure(vm_object *vm);
bool is_exiting(void);
/* Whether this is a daemon thread, and the interpreter is exiting. */
bool is_left_behind(void);
bool is_inherited(const vm_object *vm); /* from the process that forked this one */
/* Without the GIL. kvm_device_find, whose notices wait for take_notices. */
kvm_status find_device(vm_object *vm, const char *name, const kvm_module *module, kvm_device **device,
                       kvm_error *error);
PyObject *take_notices(PyObject *module, PyObject *unused);
PyObject *stop_calls(PyObject *module, PyObject *unused);
PyObject *forget_calls(PyObject *module, PyObject *unused);

/* ---- queue.c ---- */

/* A thread that waits without the GIL, and takes it now and then to ask may_go_on. */
typedef struct waiter {
    PyThreadState *state;
    bool cancels_all; /* it may be waiting behind queued work, which must then stop too */
    bool has_raised;
    uint64_t began_ns; /* 0 until it first takes the GIL */
} waiter;

/* Without the GIL. The second releases the event, once its work has ended. */
kvm_status await_room(vm_object *vm, uint64_t most_held_bytes, waiter *w, kvm_error *error);
kvm_status await_event(vm_object *vm, kvm_event *event, waiter *w, kvm_error *error);
/* Without the GIL. Runs signals' handlers, and shows the progress. */
bool keeps_waiting(vm_object *vm, waiter *w);
/* Takes the GIL back. */
bool end_wait(vm_object *vm, waiter *w);

/* Comes before any other text for the terminal. */
void erase_progress(void);

/* Comes before and after queueing work, since another thread's sync may come between. */
bool note_queued(vm_object *vm);
/* The innermost line that is not the package's own. */
void name_call_site(kvm_run_options *options);
PyObject *sync_vm(PyObject *self, PyObject *unused);
PyObject *list_busy_vms(PyObject *module, PyObject *only_abandoned);
void forget_busy_vms(void);

/* ---- buffer.c ---- */

enum { MAX_AXES = KVM_MAX_RANK + 2 }; /* with those of a matrix */

/* A contiguous array. `start` is NULL for a kvmrt.Array. */
typedef struct layout {
    char *start;
    unsigned code, bits; /* as in DLPack */
    int rank;
    int64_t shape[MAX_AXES];
    bool is_read_only, is_byte_swapped;
} layout;

typedef struct buffer_object {
    PyObject base;
    vm_object *vm;
    kvm_buffer *handle;
    kvm_device *device; /* NULL unless one was named */
    kvm_device *home;   /* where it started */
    PyObject *share;    /* from kvmrt/_sharing.py, while another library holds its memory; else NULL */
} buffer_object;

typedef struct array_object {
    PyObject base;
    buffer_object *buffer;
    uint64_t offset;
    layout form;
} array_object;

extern PyTypeObject buffer_type, array_type;

/* kvmrt.Array derives from it directly, which is quicker to see than to search for. */
static inline bool is_our_array(PyObject *object) {
    return Py_TYPE(object)->tp_base == &array_type || PyObject_TypeCheck(object, &array_type);
}

/* Takes the handle, even if it fails. */
PyObject *adopt_buffer(vm_object *vm, kvm_device *device, kvm_device *home, kvm_buffer *handle);
/* Raises if the buffer is the parent's, in a forked child. */
bool check_process(const buffer_object *buffer);

/* ---- sharing.c ---- */

PyObject *import_buffer(PyObject *module, PyObject *args);
PyObject *export_buffer(PyObject *self, PyObject *args);
PyObject *acquire_buffer(PyObject *self, PyObject *args);
/* These two bracket work on a buffer, which must have ended by the second if the buffer is shared. */
bool take_back(buffer_object *buffer, bool is_written);
bool give_back(buffer_object *buffer);

/* ---- dlpack.c ---- */

PyObject *describe_tensor(PyObject *module, PyObject *args);
PyObject *make_tensor(PyObject *module, PyObject *args);

/* ---- module.c ---- */

typedef struct module_object {
    PyObject base;
    vm_object *vm;
    kvm_module *handle;
    kvm_device *device;
    bool names_device; /* else its arrays may choose one */
} module_object;

extern PyTypeObject module_type;

PyObject *describe_device(const kvm_device_info *info);

/* ---- mode.c ---- */

typedef struct call_mode {
    unsigned checks;    /* kvm_check bits */
    kvm_device *device; /* in place of the call's own; or NULL */
    PyObject *comparer; /* owned: it makes the call instead; or NULL */
} call_mode;

int add_call_mode(PyObject *module);
bool read_call_mode(vm_object *vm, call_mode *mode);

/* ---- call.c ---- */

extern PyTypeObject function_type;

/* A vectorcall that takes the reference to `callee`, which is NULL after an exception. */
PyObject *hand_over(PyObject *callee, PyObject *const *args, size_t count, PyObject *names);

/* Before Python 3.12, the calls of a subclass would first be packed into a tuple and a dict. */
static inline void inherit_vectorcall(PyTypeObject *type) {
    if (type->tp_call == PyVectorcall_Call) type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

/* ---- kernel.c ---- */

extern PyTypeObject kernel_type;

bool prepare_kernel_type(void);

/* ---- signals.c ---- */

/* Runs the handlers. False if one has raised, now or in shielded code. */
bool check_signals(void);
/* A method that runs again if a handler cuts it short. The handler's exception comes afterwards. */
PyObject *shield(PyObject *module, PyObject *function);
/* The same for a weak reference's callback. Its own failure is dropped. */
PyObject *run_finalizer(PyObject *module, PyObject *args);

/* ---- errors.c ---- */

/* A parameter, as messages name it. */
typedef struct parameter {
    const char *function;
    kvm_param_info info;
    uint32_t value; /* its first in a call: a matrix has one for each row */
} parameter;

PyObject *decode_text(const char *text);
/* `diagnostics` may be NULL. */
PyObject *raise_error(const kvm_error *error, PyObject *diagnostics);
/* `called` is the Function whose own work has failed, or NULL if it may be any queued work. */
PyObject *raise_run_error(const kvm_error *error, PyObject *called);
/* Clears an error of that class. False if another stands, which may be a signal handler's. */
bool ignore_error(PyObject *expected);
/* Raises "f(): 'x' is f32[], " and the rest, which is a format of PyUnicode_FromFormat. */
void refuse(PyObject *exception, const parameter *param, const char *format, ...);

/* ---- scalars.c ---- */

/* NumPy's name for the type. */
const char *dtype_name(kvm_scalar type);
/* A scalar or a vector, in each direction. */
bool read_value(const parameter *param, PyObject *object, kvm_value *value);
PyObject *make_value(const kvm_value *value);
/* A matrix, as a value for each row. */
bool read_matrix(const parameter *param, PyObject *object, kvm_value *rows);
PyObject *make_matrix(const parameter *param, const kvm_value *rows);

/* ---- arrays.c ---- */

/* An array's memory, borrowed for a call. */
typedef struct loan {
    Py_buffer view;
    char *start;
    size_t size;
    kvm_value *value;
    struct staged_block *staged; /* for a parameter of a shader */
} loan;

/* Comes first. False if the object needs kvmrt/_host.py, or with an exception that must stand. */
bool is_plain_array(const parameter *param, PyObject *object, loan *borrowed);
/* Fills in all of `value` but its buffer. A zeroed loan, and one that failed, may be returned too. */
bool borrow_array(const parameter *param, PyObject *object, kvm_value *value, loan *borrowed);
void return_array(loan *borrowed);

/* Without the GIL. Gives each loan's value a buffer; those that overlap share one. Reorders the loans. */
kvm_status wrap_loans(kvm_vm *vm, loan **loans, size_t count, kvm_error *error);
/* Brings what a device wrote into the arrays. Unwrapping does too, but cannot say that it failed. */
kvm_status fetch_loans(loan *const *loans, size_t count, kvm_error *error);
void unwrap_loans(loan *const *loans, size_t count);

/* ---- blocks.c ---- */

/* A contiguous array. */
typedef struct held_array {
    kvm_scalar scalar; /* KVM_NO_TYPE unless it holds plain numbers */
    uint32_t axes;
    uint64_t shape[KVM_MAX_RANK + 1];
    char *start;
    size_t size;
    bool is_structured, is_byte_swapped;
} held_array;

/* As borrow_array. Leaves the loan without a value if the array is to be passed as any other is. */
bool borrow_block(const parameter *param, PyObject *object, const held_array *given, kvm_value *value,
                  loan *borrowed);
/* The library cannot see that a block which was copied overlaps another argument. */
bool check_copied_blocks(const char *function, loan *const *loans, size_t count);
void return_block(loan *borrowed);
/* Whether the parameter is a block in its declared layout, whose type says nothing of its members. */
bool holds_words(const parameter *param);
bool check_uniform(const parameter *param, const kvm_value *value);

PyObject *describe_binding(const kvm_binding *binding);

/* ---- tape.c ---- */

extern PyTypeObject tape_type;

/* A converter for "O&", from (buffer, offset, dtype, rows, columns) to a kvm_value. None leaves it as it is.
 */
int read_floats(PyObject *object, void *to);

/* ---- notes.c: all but the first five are for a call that a tape records ---- */

PyObject *note_detour(PyObject *module, PyObject *args);
PyObject *note_load(PyObject *module, PyObject *args);
PyObject *note_result(PyObject *module, PyObject *args);
PyObject *note_sum(PyObject *module, PyObject *args);
PyObject *note_store(PyObject *module, PyObject *args);

/* What stands for another library's array between calls; see kvmrt/_detours.py. All zeros for none. */
typedef struct marker {
    PyObject *held; /* owned */
    kvm_value array;
} marker;

bool find_marker(vm_object *vm, const parameter *param, PyObject *object, kvm_access access, marker *found);
/* Without the GIL. */
kvm_status note_read(const marker *from, const kvm_value *array, const kvm_run_options *options,
                     kvm_error *error);
kvm_status note_written(const marker *to, const kvm_value *array, const kvm_run_options *options,
                        kvm_error *error);

/* As kvm_run_options.numbers counts them. */
static inline uint32_t count_scalars(const parameter *param) {
    return param->info.type.rank ? 1
                                 : param->info.type.components * (param->info.rows ? param->info.rows : 1);
}

/* For an argument that is no array. */
bool find_numbers(vm_object *vm, const parameter *param, PyObject *object, uint64_t *numbers);
/* The result, as the program is to get it. */
PyObject *follow_result(vm_object *vm, const parameter *param, uint64_t call, uint32_t index,
                        PyObject *result);

/* ---- results.c ---- */

extern PyTypeObject memory_type;

/* A NumPy array over an array result's own memory. It may take the buffer even if it fails. */
PyObject *adopt_array(const kvm_value *value, uint32_t rows, bool *took_buffer);
/* One over part of the memory that `whole` lends, which it keeps alive. */
PyObject *view_memory(const kvm_value *value, uint32_t rows, PyObject *whole, uint64_t offset);
/* A kvmrt.Array over `buffer`, in the VM of `like`, which is one. */
PyObject *view_buffer(const kvm_value *value, uint32_t rows, PyObject *like, PyObject *buffer);

#endif
